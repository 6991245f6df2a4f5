#include "core/os/launch.h"

#include <sys/stat.h>

#include <cstdio>

#include "core/os/sockets.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr off_t kMaxLogBytes = 8 << 20;
constexpr std::size_t kMaxAnnouncementBytes = 65536;

}  // namespace

Status Launch(const std::string& program, std::span<const std::string> argv, const std::string& log,
              std::string_view if_silent) {
  if (struct stat info{}; stat(log.c_str(), &info) == 0 && info.st_size > kMaxLogBytes) {
    rename(log.c_str(), (log + ".old").c_str());
  }
  ASSIGN_OR_RETURN(auto ends, SocketPair());
  RETURN_IF_ERROR(SpawnDetached(program, argv, log, ends.second.get()));
  ends.second.Close();
  ASSIGN_OR_RETURN(const std::string answer,
                   ReadAll(ends.first.get(), "the daemon's answer", kMaxAnnouncementBytes));
  if (answer.empty()) return Unavailable("{}", if_silent);
  return {static_cast<StatusCode>(answer.front()), answer.substr(1)};
}

// The status code as one byte, then its message.
void Announce(Fd& starter, const Status& status) {
  if (!starter) return;
  WriteAll(starter.get(), static_cast<char>(status.code()) + std::string(Message(status)))
      .IgnoreError();
  starter.Close();
}

}  // namespace armada
