#include "daemon/blobs/folder_watcher.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "daemon/blobs/keys.h"

namespace armada {
namespace {

// How often watchers look when the system has no inotify watch to spare.
constexpr int kFallbackPollMs = 100;

}  // namespace

FolderWatcher::FolderWatcher()
    : inotify_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

FolderWatcher::~FolderWatcher() {
  thread_.request_stop();
  doorbell_.Ring();
}

Subscription FolderWatcher::Watch(const std::string& folder, const std::string& owner,
                                  Waker waker) {
  const std::scoped_lock lock(mutex_);
  // Watching a folder twice gives the same descriptor, and failing gives -1.
  const int watch = inotify_add_watch(inotify_.get(), folder.c_str(), IN_MODIFY);
  ++watchers_[watch];
  if (watch < 0) doorbell_.Ring();
  return {this, [this, watch, inner = notifier_.Subscribe(owner, std::move(waker))](void*) {
            const std::scoped_lock relock(mutex_);
            if (--watchers_[watch] > 0) return;
            watchers_.erase(watch);
            inotify_rm_watch(inotify_.get(), watch);
          }};
}

void FolderWatcher::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::array<pollfd, 2> fds = {{{inotify_.get(), POLLIN, 0}, {doorbell_.fd(), POLLIN, 0}}};
    const bool polling = HasUnwatchedFolder();
    poll(fds.data(), fds.size(), polling ? kFallbackPollMs : -1);
    if (fds[0].revents != 0) ReadEvents();
    if (fds[1].revents != 0) doorbell_.Clear();
    if (polling) notifier_.NotifyAll();
  }
}

bool FolderWatcher::HasUnwatchedFolder() {
  const std::scoped_lock lock(mutex_);
  return watchers_.contains(-1);
}

void FolderWatcher::ReadEvents() {
  std::array<char, 16384> buffer;
  const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
  for (ssize_t at = 0; at < size;) {
    inotify_event event{};
    std::memcpy(&event, buffer.data() + at, sizeof event);
    at += sizeof event;
    if ((event.mask & IN_Q_OVERFLOW) != 0) notifier_.NotifyAll();
    if (event.len > 0) notifier_.Notify(OwnerOfBlob(buffer.data() + at));
    at += event.len;
  }
}

}  // namespace armada
