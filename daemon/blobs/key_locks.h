#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <string>

namespace armada {

// A mutex for every key. Thread-safe; must outlive its locks.
class KeyLocks {
 public:
  using Lock = std::shared_ptr<void>;

  [[nodiscard]] Lock Take(const std::string& key);

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> held_;
};

}  // namespace armada
