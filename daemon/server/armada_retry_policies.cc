// api.RetryPolicyService. It shows the policies of the configuration too, but cannot change them.

#include <utility>

#include "core/base/text.h"
#include "core/engine/retries.h"
#include "daemon/server/backend.h"
#include "daemon/server/retry_policy_forms.h"

namespace armada {
namespace {

using google::protobuf::Empty;

// So that a list of them all fits the 4Mi that gRPC's clients take.
constexpr std::size_t kMaxStoredBytes = std::size_t{3} << 20U;
constexpr std::size_t kMaxPolicies = 10'000;

Status ChangePolicies(const Backend& backend, absl::FunctionRef<Status(Engine&)> command) {
  Status status;
  RETURN_IF_ERROR(backend.engine.Execute([&](Engine& engine) { status = command(engine); }));
  return status;
}

Status RequireName(const std::string& name) {
  return name.empty() ? InvalidArgument("the request names no retry policy; name one") : OkStatus();
}

Status UnknownPolicy(const Engine& engine, const std::string& name) {
  const std::optional<std::string> near =
      Closest(name, RetryPolicyNames(engine.policy().retries, engine.db()));
  return NotFound("could not find retry policy '{}'; {}", Excerpt(name),
                  near ? fmt::format("did you mean '{}'?", *near)
                       : "`armadactl get retry-policies` lists them");
}

Status RequireUnconfigured(const Engine& engine, const std::string& name) {
  if (!engine.policy().retries.policies.contains(name)) return OkStatus();
  return FailedPrecondition(
      "retry policy {} is defined in the daemon's config.yaml, under scheduling.retryPolicies; "
      "change it there",
      name);
}

Status RequireRoom(const JobDb& db, const logv1::RetryPolicyUpserted& policy) {
  std::size_t count = 1;
  std::size_t bytes = policy.definition().size();
  for (const auto& [name, other] : db.retry_policies()) {
    if (name == policy.name()) continue;
    ++count;
    bytes += other.definition().size();
  }
  if (count <= kMaxPolicies && bytes <= kMaxStoredBytes) return OkStatus();
  return Error(StatusCode::kResourceExhausted,
               "there can be {} retry policies, of {} in all; delete some", kMaxPolicies,
               HumanBytes(kMaxStoredBytes));
}

// Creating replaces a policy that exists.
StatusOr<Empty> UpsertPolicy(const Backend& backend, bool create, const Caller&,
                             const api::RetryPolicy& request) {
  ASSIGN_OR_RETURN(logv1::RetryPolicyUpserted policy, ToLogPolicy(request));
  RETURN_IF_ERROR(ChangePolicies(backend, [&](Engine& engine) {
    RETURN_IF_ERROR(RequireUnconfigured(engine, request.name()));
    if (!create && !engine.db().retry_policies().contains(request.name())) {
      return UnknownPolicy(engine, request.name());
    }
    RETURN_IF_ERROR(RequireRoom(engine.db(), policy));
    engine.UpsertRetryPolicy(std::move(policy));
    return OkStatus();
  }));
  return Empty();
}

StatusOr<Empty> DeletePolicy(const Backend& backend, const Caller&,
                             const api::RetryPolicyDeleteRequest& request) {
  RETURN_IF_ERROR(RequireName(request.name()));
  RETURN_IF_ERROR(ChangePolicies(backend, [&](Engine& engine) {
    // One that the configuration hides can still be deleted.
    if (!engine.db().retry_policies().contains(request.name())) {
      RETURN_IF_ERROR(RequireUnconfigured(engine, request.name()));
    }
    engine.DeleteRetryPolicy(request.name());
    return OkStatus();
  }));
  return Empty();
}

// The one in force.
Status ReadPolicy(const Engine& engine, const std::string& name, api::RetryPolicy& policy) {
  const auto& configured = engine.policy().retries.policies;
  if (const auto found = configured.find(name); found != configured.end()) {
    policy = ToApiPolicy(name, found->second);
    return OkStatus();
  }
  const auto stored = engine.db().retry_policies().find(name);
  if (stored == engine.db().retry_policies().end()) return UnknownPolicy(engine, name);
  if (policy.ParseFromString(stored->second.definition())) return OkStatus();
  return Error(StatusCode::kDataLoss, "retry policy {} cannot be read; create it again", name);
}

StatusOr<api::RetryPolicy> GetPolicy(const Backend& backend, const Caller&,
                                     const api::RetryPolicyGetRequest& request) {
  RETURN_IF_ERROR(RequireName(request.name()));
  api::RetryPolicy policy;
  RETURN_IF_ERROR(ChangePolicies(
      backend, [&](Engine& engine) { return ReadPolicy(engine, request.name(), policy); }));
  return policy;
}

StatusOr<api::RetryPolicyList> GetPolicies(const Backend& backend, const Caller&,
                                           const api::RetryPolicyListRequest&) {
  api::RetryPolicyList list;
  RETURN_IF_ERROR(ChangePolicies(backend, [&](Engine& engine) {
    for (const std::string& name : RetryPolicyNames(engine.policy().retries, engine.db())) {
      RETURN_IF_ERROR(ReadPolicy(engine, name, *list.add_retry_policies()));
    }
    return OkStatus();
  }));
  return list;
}

}  // namespace

void AddArmadaRetryPolicies(Router& router, const Backend& backend) {
  using std::bind_front;
  const std::string service = "/api.RetryPolicyService/";
  router.AddUnary<api::RetryPolicy>(service + "CreateRetryPolicy",
                                    bind_front(UpsertPolicy, backend, true));
  router.AddUnary<api::RetryPolicy>(service + "UpdateRetryPolicy",
                                    bind_front(UpsertPolicy, backend, false));
  router.AddUnary<api::RetryPolicyDeleteRequest>(service + "DeleteRetryPolicy",
                                                 bind_front(DeletePolicy, backend));
  router.AddUnary<api::RetryPolicyGetRequest>(service + "GetRetryPolicy",
                                              bind_front(GetPolicy, backend));
  router.AddUnary<api::RetryPolicyListRequest>(service + "GetRetryPolicies",
                                               bind_front(GetPolicies, backend));
}

}  // namespace armada
