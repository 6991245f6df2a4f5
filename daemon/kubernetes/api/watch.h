#pragma once

// Keeps its owner up to date with a set of objects, through any outage. It lists them in pages,
// then watches from the list's version, resumes from the last version seen, and lists again only
// when the server no longer has that version.

#include <functional>
#include <string>
#include <thread>
#include <utility>

#include "daemon/kubernetes/api/client.h"

namespace armada {

// Called one at a time on the watch's own thread. While one runs, nothing more is read.
template <typename Object>
struct KubeWatcher {
  // A list begins, perhaps anew before it has ended. Each of its objects comes as `changed`.
  std::function<void()> list_begins;
  // What has not come since the last list_begins no longer exists.
  std::function<void()> list_ends;
  std::function<void(Object)> changed;
  std::function<void(Object)> deleted;  // Or no longer selected. With its last state.
  // Optional. A failure, which has been logged and will be tried again; then OK once it is over.
  std::function<void(const Status&)> health;
};

class KubeWatch {
 public:
  // The objects come serialized.
  KubeWatch(KubeClient& client, KubeSelection selection, KubeWatcher<std::string> watcher);

  template <typename Object>
  KubeWatch(KubeClient& client, KubeSelection selection, KubeWatcher<Object> watcher)
      : KubeWatch(client, std::move(selection),
                  KubeWatcher<std::string>{
                      std::move(watcher.list_begins), std::move(watcher.list_ends),
                      Parsing(std::move(watcher.changed)), Parsing(std::move(watcher.deleted)),
                      std::move(watcher.health)}) {}

 private:
  static void WarnOfMalformed(const std::string& type);

  template <typename Object>
  static std::function<void(std::string)> Parsing(std::function<void(Object)> take) {
    return [take = std::move(take)](const std::string& bytes) {
      Object object;
      if (!object.ParseFromString(bytes)) return WarnOfMalformed(object.GetTypeName());
      take(std::move(object));
    };
  }

  std::jthread thread_;  // Destruction waits for a call in progress.
};

}  // namespace armada
