#pragma once

// What `armadactl doctor` looks at. No check starts a daemon, or waits for a person.

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "cli/client/target.h"
#include "core/os/home.h"
#include "core/rpc/connection.h"

namespace armada {

inline constexpr auto kAnswerTimeout = std::chrono::seconds(10);

struct Finding {
  enum class Level : std::uint8_t {
    kOk,
    kNote,     // A feature is not to be had, or something could not be checked.
    kWarning,  // Jobs run, but may be lost or misbehave.
    kError,    // Commands will fail.
  };

  std::string check;  // A promise to scripts, such as "state-folder".
  Level level = Level::kOk;
  std::string message;
  std::string fix;
};

// Adds to the findings of one check.
class Check {
 public:
  Check(std::vector<Finding>& findings, std::string name)
      : findings_(findings), name_(std::move(name)) {}

  void Ok(std::string message) const { Add(Finding::Level::kOk, std::move(message), ""); }
  void Note(std::string message, std::string fix = "") const {
    Add(Finding::Level::kNote, std::move(message), std::move(fix));
  }
  void Warn(std::string message, std::string fix) const {
    Add(Finding::Level::kWarning, std::move(message), std::move(fix));
  }
  void Fail(std::string message, std::string fix) const {
    Add(Finding::Level::kError, std::move(message), std::move(fix));
  }

 private:
  void Add(Finding::Level level, std::string message, std::string fix) const {
    findings_.push_back({name_, level, std::move(message), std::move(fix)});
  }

  std::vector<Finding>& findings_;
  std::string name_;
};

// The server that commands go to, and the login. Returns whether that is another machine's.
bool CheckServer(const TargetFlags& flags, std::vector<Finding>& findings);

void CheckStateFolder(const Home& home, const Check& check);

// Its program, version, configuration, memory limits and lifetime, whether or not it runs. Returns
// false if it is known to run no jobs itself.
bool CheckDaemon(const Home& home, std::vector<Finding>& findings);

// Says nothing of a daemon that stands alone. Returns as CheckDaemon does.
bool CheckExecutors(const Connection& connection, const std::string& authorization,
                    const Check& check);

// What would end the daemon or its supervisor. 0 for a daemon that we would start.
void CheckLifetime(pid_t daemon, pid_t supervisor, const Check& check);

// The configuration file that the daemon has, or would start with.
std::string DaemonConfigPath(const Home& home);

void CheckContainerEngine(const Home& home, const Check& check);
void CheckGit(const Check& check);

}  // namespace armada
