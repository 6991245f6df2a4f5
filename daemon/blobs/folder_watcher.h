#pragma once

#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "core/base/files.h"
#include "daemon/notify/doorbell.h"
#include "daemon/notify/notifier.h"

namespace armada {

// Tells of writes that this machine makes to blobs' files. Thread-safe; must outlive its
// subscriptions.
class FolderWatcher {
 public:
  FolderWatcher();
  ~FolderWatcher();

  Subscription Watch(const std::string& folder, const std::string& owner, Waker waker);

 private:
  void Run(const std::stop_token& stop);
  bool HasUnwatchedFolder();
  void ReadEvents();

  const Fd inotify_;
  Doorbell doorbell_;
  Notifier notifier_;
  std::mutex mutex_;
  std::map<int, int> watchers_;  // How many subscriptions use each watch descriptor.
  std::jthread thread_;
};

}  // namespace armada
