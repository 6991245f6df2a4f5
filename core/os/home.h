#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "core/base/status.h"

namespace armada {

// Of the daemon's configuration, in a file or from a URL.
inline constexpr std::size_t kMaxConfigBytes = std::size_t{4} << 20U;

// The state folder, and the names of what lives in it.
class Home {
 public:
  // `folder` if given; else $ARMADA_HOME, $XDG_STATE_HOME/armada or ~/.local/state/armada.
  static StatusOr<Home> Locate(const std::string& folder = "");

  // Creates the folder if need be, and checks that it is ours, private and on a local disk.
  Status Prepare() const;
  // That none of the files which a daemon writes is read-only.
  Status CheckWritable() const;

  const std::string& folder() const { return folder_; }

  std::string config() const { return folder_ + "/config.yaml"; }
  // A daemon that stops cleanly removes it, so one that nobody listens on tells of a crash.
  std::string socket() const { return folder_ + "/armadad.sock"; }
  std::string daemon_log() const { return folder_ + "/armadad.log"; }
  std::string daemon_lock() const { return folder_ + "/armadad.lock"; }
  std::string start_lock() const { return folder_ + "/start.lock"; }
  // The last daemon's flags, each ended by a NUL, until `armadactl daemon stop`.
  std::string daemon_flags() const { return folder_ + "/armadad.flags"; }

  std::string remotes() const { return folder_ + "/remotes"; }
  // Where logins are cached.
  std::string tokens() const { return folder_ + "/tokens"; }

  std::string event_log() const { return folder_ + "/log.db"; }
  std::string views() const { return folder_ + "/views.db"; }
  std::string blobs() const { return folder_ + "/blobs"; }
  std::string scratch() const { return folder_ + "/scratch"; }

  std::string supervisor_socket() const { return folder_ + "/supervisor.sock"; }
  std::string supervisor_lock() const { return folder_ + "/supervisor.lock"; }
  std::string supervisor_records() const { return folder_ + "/supervisor.records"; }

 private:
  explicit Home(std::string folder) : folder_(std::move(folder)) {}

  std::string folder_;  // Absolute.
};

}  // namespace armada
