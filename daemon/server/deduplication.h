#pragma once

#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include <absl/container/flat_hash_set.h>

namespace armada {

// Held by whoever changes which ended jobs there are, or logs an event that refers to one.
inline constexpr std::size_t kHistoryClaim = 0;

// Makes "look a key up, then store it" one step. A submit claims its de-duplication keys from
// before it reads the views until its commit is over; one that shares a key waits, and then finds
// it stored. Submits with no key in common still share a commit. Thread-safe.
class Claims {
 public:
  // Keys are hashes: a collision only makes one submit wait for another. Released with the result.
  std::shared_ptr<void> Claim(std::vector<std::size_t> keys);

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  absl::flat_hash_set<std::size_t> held_;
};

}  // namespace armada
