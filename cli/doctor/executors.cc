#include <algorithm>
#include <array>

#include "cli/client/client.h"
#include "cli/doctor/checks.h"
#include "core/api/proto/armadad/fleet.pb.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

namespace v1 = ::armadad::v1;
using Executor = v1::ExecutorSummary;

constexpr std::size_t kMostNamed = 5;

// Those for which `holds`, as in "east, west and 3 more". Empty if there are none.
std::string Named(const std::vector<Executor>& executors, const auto& holds) {
  std::vector<std::string> names;
  for (const Executor& executor : executors) {
    if (holds(executor)) names.push_back(executor.name());
  }
  const std::size_t more = names.size() - std::min(names.size(), kMostNamed);
  names.resize(names.size() - more);
  return Join(names, ", ") + (more == 0 ? "" : fmt::format(" and {} more", more));
}

void Judge(const std::vector<Executor>& joined, const Check& check) {
  const auto in_state = [&](Executor::State state) {
    return Named(joined, [&](const Executor& executor) { return executor.state() == state; });
  };
  const std::string away = in_state(Executor::AWAY);
  const std::string expired = in_state(Executor::EXPIRED);
  const std::string idle = Named(joined, [](const Executor& executor) {
    return executor.state() == Executor::CONNECTED && executor.ready_nodes() == 0;
  });
  const std::string other_version = Named(joined, [](const Executor& executor) {
    return !executor.polls() && !executor.version().empty() && executor.version() != Version();
  });

  if (away.empty() && expired.empty()) {
    check.Ok(fmt::format("{} connected", Count(joined.size(), "executor")));
  }
  if (!away.empty()) {
    check.Warn("away, and any jobs there are lost when the lease ends: " + away,
               "run `armadad executor status` there; `armadactl get executors` shows the leases");
  }
  if (!expired.empty()) {
    check.Warn("away for longer than the lease: " + expired,
               "start it again with `armadad executor`, or run `armadactl delete executor NAME`");
  }
  if (!idle.empty()) check.Note("no node is ready: " + idle, "`armadactl get nodes` says why");
  if (!other_version.empty()) {
    check.Note(fmt::format("not version {}: {}", Version(), other_version),
               "upgrade the control plane first, and then its executors");
  }
}

}  // namespace

bool CheckExecutors(const Connection& connection, const std::string& authorization,
                    const Check& check) {
  std::vector<Executor> joined;
  bool runs_jobs = false;
  const auto take = [&](std::string_view bytes) {
    v1::ExecutorPage page;
    RETURN_IF_ERROR(Client::Parse(bytes, page));
    for (const Executor& executor : page.executors()) {
      if (executor.kind() == Executor::LOCAL) {
        runs_jobs = true;
      } else if (executor.state() != Executor::ABSENT) {
        joined.push_back(executor);
      }
    }
    return OkStatus();
  };
  const Status status =
      connection.Call("/armadad.v1.Cluster/ListExecutors", std::array{std::string()},
                      std::chrono::steady_clock::now() + kAnswerTimeout, take, authorization);
  if (!status.ok()) return true;  // It has no executors, or they are none of this user's business.
  if (!joined.empty()) {
    Judge(joined, check);
  } else if (!runs_jobs) {
    check.Warn("none has joined and the control plane runs no jobs itself, so jobs wait",
               "`armadactl cluster join-command` says how to add one");
  }
  return runs_jobs;
}

}  // namespace armada
