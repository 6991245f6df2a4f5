#pragma once

// Calls podman or docker. For a child of the supervisor, which has every signal blocked.

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// Asks a process that waits in an EngineClient to kill its container. SIGTERM asks it gently.
inline constexpr int kKillContainerSignal = SIGUSR1;

// The line of an engine's error output that says what went wrong, fit to be shown.
std::string EngineComplaint(std::string_view errors);

class EngineClient {
 public:
  using Clock = std::chrono::steady_clock;
  using Words = std::vector<std::string>;

  // The most that a signal has asked of this process so far.
  enum class Demand : std::uint8_t { kNone, kTerminate, kKill };

  struct Request {
    Words words;
    std::string input;
    std::string environment;  // Beside the engine's own, in the same form.
    // It may take any time, until there is a demand. It then has `patience` left.
    bool slow = false;
    std::chrono::seconds patience{30};
  };

  struct Reply {
    bool ok = false;
    std::string output;  // Trimmed.
    std::string errors;
  };

  // `engine` must outlive this.
  explicit EngineClient(const supervisor::Engine& engine) : engine_(engine) {}

  bool podman() const { return engine_.podman(); }
  Demand demand() const { return demand_; }

  Reply Call(const Request& request);

  // Starts a call that writes to these files. -1 if there can be no new process.
  pid_t Start(const Words& words, int input, int output, int error,
              std::string_view environment = {}) const;
  // The child's wait status. Nothing if `timeout` passes or the demand grows first.
  std::optional<int> Await(pid_t child, Clock::duration timeout);
  static void Abandon(pid_t child);

  // Kills and removes the container, if there is one. A failure is written to the daemon's log.
  void Remove(const std::string& name);

 private:
  const supervisor::Engine& engine_;
  Demand demand_ = Demand::kNone;
};

// Deletes what containers left in `folder` under user ids that are not ours.
void RemoveForeignFiles(const supervisor::RunRecord& run, const std::string& folder);

}  // namespace armada
