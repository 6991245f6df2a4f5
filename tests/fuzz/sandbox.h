#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "core/base/status.h"

namespace armada {

// For readers whose input names files, accounts and programs. It is a temporary folder, and a
// thread that the kernel lets read files there only, write none, make no socket and run no program.
// It can still learn whether a path exists. Other threads are free, so libFuzzer keeps its corpus
// as usual.
//
// libFuzzer cannot save an input that fails on that thread. It is left in the folder instead.
class Sandbox {
 public:
  // Where the kernel has no Landlock, the process exits with the code that skips a test.
  Sandbox();
  ~Sandbox();

  // It has the files `ca.pem`, `secret` and `url`, for an input to name.
  const std::string& folder() const { return folder_; }

  // Writes `input` to `path`, which is in the folder, and then calls `read` on the thread.
  Status Run(const std::string& path, std::string_view input, const std::function<Status()>& read);

 private:
  void Serve();

  std::string root_;  // Holds the folder, and beside it a file that must be out of reach.
  std::string folder_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<Status()>* task_ = nullptr;
  Status result_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace armada
