#include "daemon/log/pulsar/policies.h"

#include <string>
#include <utility>
#include <vector>

#include "core/base/text.h"
#include "daemon/logging/logging.h"

namespace armada::pulsar {
namespace {

// The policies in force on a topic, whether they are the broker's, the namespace's or its own.
class Inspection {
 public:
  // `group` and `subject` are those of the pulsar-admin commands that would change them.
  Inspection(const Admin& admin, std::string topic, std::string_view group, std::string subject)
      : admin_(admin), topic_(std::move(topic)), group_(group), subject_(std::move(subject)) {}

  Status Run() {
    RETURN_IF_ERROR(CheckTimeToLive());
    RETURN_IF_ERROR(CheckQuotas());
    RETURN_IF_ERROR(CheckInactivity());
    RETURN_IF_ERROR(CheckCopies());
    return CheckRetention();
  }

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  StatusOr<JsonValue> Policy(std::string_view name) const {
    StatusOr<JsonValue> policy =
        admin_.CallTopic("GET", topic_, fmt::format("/{}?applied=true", name));
    if (!absl::IsFailedPrecondition(policy.status())) return policy;
    return FailedPrecondition("{}; set topicLevelPoliciesEnabled=true on the brokers",
                              Message(policy.status()));
  }

  std::string Finding(std::string_view what, std::string_view command) const {
    return fmt::format("in {}, Pulsar {}; run: pulsar-admin {} {} {}", subject_, what, group_,
                       command, subject_);
  }

  Status Refuse(std::string_view what, std::string_view command) const {
    return FailedPrecondition("{}", Finding(what, command));
  }

  Status CheckTimeToLive() const {
    ASSIGN_OR_RETURN(const JsonValue ttl, Policy("messageTTL"));
    const double seconds = ttl.Number().value_or(0);
    if (seconds <= 0) return OkStatus();
    return Refuse(
        fmt::format("would drop the event log's messages after {:.0f}s", seconds),
        group_ == "namespaces" ? "set-message-ttl --messageTTL 0" : "set-message-ttl --ttl 0");
  }

  Status CheckQuotas() {
    ASSIGN_OR_RETURN(const JsonValue quotas, Policy("backlogQuotaMap"));
    for (const std::string& type : quotas.Keys()) {
      const JsonValue quota = quotas[type];
      const bool by_age = type == "message_age";
      if (quota[by_age ? "limitTime" : "limitSize"].Number().value_or(-1) < 0) continue;
      const std::string command =
          fmt::format("set-backlog-quota --type {} {} --policy producer_request_hold", type,
                      by_age ? "--limitTime=-1" : "--limit=-1");
      if (quota["policy"].Text() == "consumer_backlog_eviction") {
        return Refuse("would drop the event log's oldest messages at a backlog quota", command);
      }
      warnings_.push_back(Finding("will stop the event log at a backlog quota", command));
    }
    return OkStatus();
  }

  Status CheckInactivity() const {
    ASSIGN_OR_RETURN(const JsonValue policy, Policy("inactiveTopicPolicies"));
    if (!policy["deleteWhileInactive"].is_true() ||
        policy["inactiveTopicDeleteMode"].Text() == "delete_when_no_subscriptions") {
      return OkStatus();
    }
    return Refuse("may delete an idle topic of the event log in spite of its subscription",
                  "set-inactive-topic-policies --disable-delete-while-inactive "
                  "--max-inactive-duration 1h --delete-mode delete_when_no_subscriptions");
  }

  Status CheckCopies() {
    ASSIGN_OR_RETURN(const JsonValue policy, Policy("persistence"));
    if (policy["bookkeeperAckQuorum"].Number().value_or(0) >= 2) return OkStatus();
    const double copies = policy["bookkeeperWriteQuorum"].Number().value_or(1);
    const std::string command = fmt::format(
        "set-persistence --bookkeeper-ensemble {:.0f} --bookkeeper-write-quorum {:.0f} "
        "--bookkeeper-ack-quorum 2 --ml-mark-delete-max-rate 1",
        std::max(2.0, policy["bookkeeperEnsemble"].Number().value_or(0)), std::max(2.0, copies));
    if (copies > 1) {
      return Refuse("would acknowledge a write to the event log that only one bookie has", command);
    }
    // A standalone broker can do no better.
    warnings_.push_back(Finding("keeps one copy of the event log", command));
    return OkStatus();
  }

  // It applies only to what the subscription has let go of, so it cannot drop the log.
  Status CheckRetention() {
    ASSIGN_OR_RETURN(const JsonValue policy, Policy("retention"));
    if (policy["retentionTimeInMinutes"].Number().value_or(0) < 0 &&
        policy["retentionSizeInMB"].Number().value_or(0) < 0) {
      warnings_.push_back(Finding("will keep heartbeats and pruned records for ever",
                                  "set-retention --time 0 --size 0"));
    }
    return OkStatus();
  }

  const Admin& admin_;
  const std::string topic_;
  const std::string_view group_;
  const std::string subject_;
  std::vector<std::string> warnings_;
};

Status CheckSubscriptionExpiry(const Admin& admin) {
  const std::string fix = fmt::format(
      "run: pulsar-admin namespaces set-subscription-expiration-time --time 0 {}", admin.space());
  ASSIGN_OR_RETURN(
      const JsonValue own,
      admin.Call("GET", fmt::format("namespaces/{}/subscriptionExpirationTime", admin.space())));
  std::optional<double> minutes = own.Number();
  if (!minutes) {
    // Only a superuser may see the brokers' default.
    const StatusOr<JsonValue> brokers = admin.Call("GET", "brokers/configuration/runtime");
    if (absl::IsUnavailable(brokers.status())) return brokers.status();
    minutes = ParseInt(brokers.value_or(JsonValue())["subscriptionExpirationTimeMinutes"].Text());
  }
  if (!minutes) {
    return FailedPrecondition(
        "cannot tell whether, in {}, Pulsar would delete the subscription that keeps the event "
        "log; {}",
        admin.space(), fix);
  }
  if (*minutes <= 0) return OkStatus();
  return FailedPrecondition(
      "in {}, Pulsar would delete the subscription that keeps the event log after {:.0f} minutes; "
      "{}",
      admin.space(), *minutes, fix);
}

}  // namespace

Status CheckPolicies(const Admin& admin) {
  RETURN_IF_ERROR(CheckSubscriptionExpiry(admin));
  // The topics of snapshots and bases come and go, and so have the namespace's policies, as that of
  // the heartbeats has.
  Inspection space(admin, admin.pulse_topic(), "namespaces", admin.space());
  RETURN_IF_ERROR(space.Run());
  Inspection own(admin, admin.log_topic(), "topicPolicies", admin.FullName(admin.log_topic()));
  RETURN_IF_ERROR(own.Run());
  const Inspection& shown = own.warnings().size() > space.warnings().size() ? own : space;
  for (const std::string& warning : shown.warnings()) LogWarning("{}", warning);
  return OkStatus();
}

}  // namespace armada::pulsar
