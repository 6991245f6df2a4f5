#include "core/os/service.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {

std::string UnitPlace::Command(std::string_view verb) const {
  return fmt::format("{} {} {}", of_user ? "systemctl --user" : "sudo systemctl", verb,
                     ShellQuote(unit));
}

UnitPlace UnitOf(pid_t pid) {
  const std::string cgroups = ReadFile(fmt::format("/proc/{}/cgroup", pid)).value_or("");
  UnitPlace place;
  // Lines are "<id>:<controllers>:<path>". systemd's tree is its own, or else version 2's.
  for (const std::string_view line : Split(cgroups, '\n')) {
    if (!line.starts_with("0::") && line.find(":name=systemd:") == std::string_view::npos) continue;
    for (const std::string_view part : Split(line, '/')) {
      if (!part.ends_with(".service") && !part.ends_with(".scope")) continue;
      place.of_user = place.of_user || part.starts_with("user@");
      place.unit = part;
    }
    if (!place.unit.empty()) break;
  }
  return place;
}

bool IsMainProcess(pid_t pid) { return VariableOf(pid, "SYSTEMD_EXEC_PID") == std::to_string(pid); }

std::string VariableOf(pid_t pid, std::string_view name) {
  constexpr std::size_t kMaxBytes = std::size_t{16} << 20U;
  const std::string all = ReadFile(fmt::format("/proc/{}/environ", pid), kMaxBytes).value_or("");
  for (const std::string_view entry : Split(all, '\0')) {
    if (entry.starts_with(name) && entry.substr(name.size()).starts_with('=')) {
      return std::string(entry.substr(name.size() + 1));
    }
  }
  return "";
}

std::string TakeNotifySocket() {
  std::string socket = GetEnv("NOTIFY_SOCKET");
  unsetenv("NOTIFY_SOCKET");
  return socket;
}

Status NotifyReady(const std::string& socket) {
  if (socket.empty()) return OkStatus();
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket.size() >= sizeof address.sun_path) return InvalidArgument("NOTIFY_SOCKET is too long");
  socket.copy(address.sun_path, socket.size());
  if (socket.front() == '@') address.sun_path[0] = '\0';  // The abstract namespace.
  constexpr std::string_view kReady = "READY=1";
  const Fd fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (sendto(fd.get(), kReady.data(), kReady.size(), MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + socket.size()) >= 0) {
    return OkStatus();
  }
  return SystemError(errno, "cannot tell systemd that the daemon is ready");
}

}  // namespace armada
