#include "daemon/agent/join.h"

#include <thread>
#include <utility>

#include "core/api/proto/armadad/join.pb.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

namespace v1 = ::armadad::v1;

constexpr Duration kJoinPatience = std::chrono::seconds(30);
constexpr Duration kJoinLookInterval = std::chrono::milliseconds(200);
// Twice the time in which a control plane drops a silent executor, by default.
constexpr Duration kLongestWaitForName = std::chrono::minutes(1);

StatusOr<v1::JoinCheckReply> Check(ControlPlane& plane, const v1::JoinCheckRequest& request) {
  v1::JoinCheckReply reply;
  RETURN_IF_ERROR(plane.CallAny("/armadad.v1.Joining/Check", request.SerializeAsString(),
                                kJoinPatience,
                                [&](std::string_view bytes) { return ParseReply(bytes, reply); }));
  return reply;
}

// Whoever takes a name and knows nothing of its runs makes them lost, and so free to be retried.
StatusOr<JoinFlags> UnlessRunsAreAnothers(JoinFlags flags, const JoinFlags& kept,
                                          std::uint32_t runs) {
  // A cluster's runs are found in the cluster, from any folder.
  const bool same =
      kept.name == flags.name ? kept.kubernetes == flags.kubernetes : flags.kubernetes;
  if (runs == 0 || same) return flags;
  return Error(StatusCode::kAlreadyExists,
               "executor {0} is away with {1}, which may be running still; start it as it was, "
               "choose another name, or give those up with `armadactl delete executor {0}`",
               flags.name, Count(runs, "job"));
}

}  // namespace

StatusOr<JoinFlags> AskToJoin(JoinFlags flags, const JoinFlags& kept, const AgentSettings& settings,
                              const std::function<void(std::string_view)>& notify) {
  ControlPlane plane(settings.control_plane);
  v1::JoinCheckRequest request;
  request.set_executor(settings.name);
  // A cluster's executor must keep its name wherever it runs.
  if (!settings.kubernetes) request.set_default_executor(Printable(HostName()));
  ASSIGN_OR_RETURN(const v1::JoinCheckReply first, Check(plane, request));

  flags.name = Printable(first.executor());
  if (settings.pool.empty()) {
    flags.pool = Printable(first.pool());
  } else if (!first.pool().empty() && first.pool() != settings.pool) {
    return Error(StatusCode::kPermissionDenied,
                 "this join token is for the pool {}, not {}; use that pool, or another token",
                 Excerpt(first.pool()), settings.pool);
  }
  if (!first.has_holder()) return UnlessRunsAreAnothers(std::move(flags), kept, first.runs());

  // That may be this very executor, before it lost its machine. Then it is never heard again.
  const std::string holder = Excerpt(first.holder().address());
  notify(
      fmt::format("{} was connected from {}; waiting to see if it still is", flags.name, holder));
  for (Duration waited{}; waited < kLongestWaitForName; waited += kJoinLookInterval) {
    std::this_thread::sleep_for(kJoinLookInterval);
    ASSIGN_OR_RETURN(const v1::JoinCheckReply later, Check(plane, request));
    if (!later.has_holder()) return UnlessRunsAreAnothers(std::move(flags), kept, later.runs());
    if (later.holder().last_heard_us() != first.holder().last_heard_us()) break;
  }
  return Error(
      StatusCode::kAlreadyExists,
      "an executor named {} is already connected, from {}; stop it, or choose another name",
      flags.name, holder);
}

}  // namespace armada
