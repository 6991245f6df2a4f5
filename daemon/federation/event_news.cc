#include "daemon/federation/event_news.h"

#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "core/spec/job_spec.h"

namespace armada {
namespace {

using Event = api::EventMessage;
using Kind = RemoteNews::Kind;

constexpr std::size_t kMaxWordBytes = 253;
constexpr std::size_t kMaxMessageBytes = 4096;
constexpr int kMostEntries = 64;

std::string Word(const std::string& text) { return Excerpt(text, kMaxWordBytes); }
std::string Sentence(const std::string& text) { return Excerpt(Trim(text), kMaxMessageBytes); }

RemoteNews NewsAt(Kind kind, const auto& event) {
  constexpr std::int64_t kLatestSecond = std::int64_t{1} << 40U;
  const std::int64_t seconds =
      std::clamp<std::int64_t>(event.created().seconds(), 0, kLatestSecond);
  return {.kind = kind, .time_us = (seconds * 1'000'000) + (event.created().nanos() / 1000)};
}

RemoteNews RunNews(Kind kind, const auto& event) {
  RemoteNews news = NewsAt(kind, event);
  v1::RunDetail::Remote& place = *news.detail.mutable_remote();
  place.set_cluster(Word(event.cluster_id()));
  if constexpr (requires { event.pool(); }) place.set_pool(Word(event.pool()));
  if constexpr (requires { event.node_name(); }) place.set_node(Word(event.node_name()));
  if constexpr (requires { event.pod_namespace(); }) {
    place.set_namespace_(Word(event.pod_namespace()));
    news.detail.set_pod_uid(Word(event.kubernetes_id()));
  }
  return news;
}

RemoteNews IngressNews(const api::JobIngressInfoEvent& event) {
  RemoteNews news = NewsAt(Kind::kProgressed, event);
  const auto& given = event.ingress_addresses();
  for (const auto& [port, address] : std::map(given.begin(), given.end())) {
    if (news.detail.ingress_size() == kMostEntries) break;
    v1::RunDetail::Address& entry = *news.detail.add_ingress();
    entry.set_port(port);
    entry.set_address(Word(address));
  }
  return news;
}

RemoteNews UsageNews(const api::JobUtilisationEvent& event) {
  RemoteNews news = NewsAt(Kind::kProgressed, event);
  const auto copy = [](const auto& given, auto& list) {
    for (const auto& [resource, quantity] : std::map(given.begin(), given.end())) {
      if (list.size() == kMostEntries) break;
      v1::RunDetail::Quantity& entry = *list.Add();
      entry.set_resource(Word(resource));
      entry.set_quantity(Word(quantity.string()));
    }
  };
  v1::RunDetail::Usage& usage = *news.detail.mutable_usage();
  copy(event.maxresourcesforperiod(), *usage.mutable_most());
  copy(event.avgresourcesforperiod(), *usage.mutable_mean());
  copy(event.total_cumulative_usage(), *usage.mutable_total());
  return news;
}

v1::Cause CauseOf(api::Cause cause, bool exited) {
  switch (cause) {
    case api::OOM:
      return v1::CAUSE_OUT_OF_MEMORY;
    case api::Evicted:
      return v1::CAUSE_EVICTED;
    case api::DeadlineExceeded:
      return v1::CAUSE_DEADLINE_EXCEEDED;
    default:
      return exited ? v1::CAUSE_EXITED : v1::CAUSE_FAILED_TO_START;
  }
}

v1::Outcome OutcomeOf(const api::JobFailedEvent& event, const v1::Outcome* prelude) {
  v1::Outcome outcome = prelude != nullptr ? *prelude : v1::Outcome();
  bool exited = false;
  for (const api::ContainerStatus& status : event.container_statuses()) {
    if (outcome.containers_size() == kMostEntries) break;
    v1::ContainerOutcome& container = *outcome.add_containers();
    container.set_name(Word(status.name()));
    container.set_cause(CauseOf(status.cause(), status.reason() != "StartError"));
    container.set_exit_code(status.exitcode());
    container.set_message(Sentence(status.message()));
    container.set_reason(Word(status.reason()));
    if (status.exitcode() == 0 || outcome.has_exit_code()) continue;
    outcome.set_exit_code(status.exitcode());
    exited = container.cause() != v1::CAUSE_FAILED_TO_START;
  }
  outcome.set_category(Word(event.failure_category()));
  outcome.set_subcategory(Word(event.failure_subcategory()));
  if (outcome.message().empty()) outcome.set_message(Sentence(event.reason()));
  if (outcome.message().empty()) outcome.set_message("the remote gave no reason");
  if (prelude != nullptr) return outcome;
  outcome.set_cause(outcome.subcategory() == "lease-expired" ? v1::CAUSE_LOST
                                                             : CauseOf(event.cause(), exited));
  return outcome;
}

RemoteNews FailureNews(const api::JobFailedEvent& event, const v1::Outcome* prelude) {
  RemoteNews news = RunNews(event.retryable() ? Kind::kRequeued : Kind::kEnded, event);
  news.detail.clear_pod_uid();
  news.outcome = OutcomeOf(event, prelude);
  news.text = news.outcome.message();
  news.state = news.outcome.cause() == v1::CAUSE_PREEMPTED ? api::PREEMPTED : api::FAILED;
  if (event.cause() == api::Rejected) news.state = api::REJECTED;
  return news;
}

RemoteNews ReturnNews(const api::JobLeaseReturnedEvent& event) {
  RemoteNews news = NewsAt(Kind::kRequeued, event);
  news.outcome.set_cause(v1::CAUSE_RETURNED);
  news.outcome.set_message(Sentence(event.reason()));
  news.outcome.set_attempted(event.run_attempted());
  return news;
}

RemoteNews PriorityNews(Kind kind, const auto& event) {
  RemoteNews news = NewsAt(kind, event);
  news.priority = NormalizePriority(event.new_priority());
  news.requestor = Word(event.requestor());
  return news;
}

void Succeed(RemoteNews& news) {
  news.state = api::SUCCEEDED;
  news.outcome.set_cause(v1::CAUSE_EXITED);
  news.outcome.set_exit_code(0);
}

}  // namespace

const std::string& JobIdOf(const Event& event) {
  switch (event.events_case()) {
    case Event::kSubmitted:
      return event.submitted().job_id();
    case Event::kLeased:
      return event.leased().job_id();
    case Event::kLeaseReturned:
      return event.lease_returned().job_id();
    case Event::kLeaseExpired:
      return event.lease_expired().job_id();
    case Event::kPending:
      return event.pending().job_id();
    case Event::kRunning:
      return event.running().job_id();
    case Event::kFailed:
      return event.failed().job_id();
    case Event::kSucceeded:
      return event.succeeded().job_id();
    case Event::kReprioritizing:
      return event.reprioritizing().job_id();
    case Event::kReprioritized:
      return event.reprioritized().job_id();
    case Event::kCancelled:
      return event.cancelled().job_id();
    case Event::kUtilisation:
      return event.utilisation().job_id();
    case Event::kIngressInfo:
      return event.ingress_info().job_id();
    default:
      return event.preempted().job_id();
  }
}

bool IsPrelude(const Event& event) { return event.has_preempted() || event.has_lease_expired(); }

v1::Outcome PreludeOf(const Event& event) {
  v1::Outcome outcome;
  outcome.set_cause(event.has_preempted() ? v1::CAUSE_PREEMPTED : v1::CAUSE_LOST);
  outcome.set_lease_expired(event.has_lease_expired());
  outcome.set_message(Sentence(event.preempted().reason()));
  outcome.set_preempting_job_id(Word(event.preempted().preempting_job_id()));
  return outcome;
}

std::optional<RemoteNews> NewsOf(const Event& event, const v1::Outcome* prelude) {
  switch (event.events_case()) {
    case Event::kLeased:
      return RunNews(Kind::kLeased, event.leased());
    case Event::kPending:
      return RunNews(Kind::kProgressed, event.pending());
    case Event::kRunning:
      return RunNews(Kind::kStarted, event.running());
    case Event::kIngressInfo:
      return IngressNews(event.ingress_info());
    case Event::kUtilisation:
      return UsageNews(event.utilisation());
    case Event::kLeaseReturned:
      return ReturnNews(event.lease_returned());
    case Event::kFailed:
      return FailureNews(event.failed(), prelude);
    case Event::kReprioritizing:
      return PriorityNews(Kind::kHasPriority, event.reprioritizing());
    case Event::kReprioritized:
      return PriorityNews(Kind::kNewPriority, event.reprioritized());
    case Event::kSucceeded: {
      RemoteNews news = NewsAt(Kind::kEnded, event.succeeded());
      Succeed(news);
      return news;
    }
    case Event::kCancelled: {
      RemoteNews news = NewsAt(Kind::kEnded, event.cancelled());
      news.state = api::CANCELLED;
      news.text = Sentence(event.cancelled().reason());
      news.requestor = Word(event.cancelled().requestor());
      return news;
    }
    default:
      return std::nullopt;
  }
}

RemoteNews NewsOfState(api::JobState state, const std::string& remote) {
  if (state == api::UNKNOWN) {
    return {.kind = Kind::kLost,
            .text = fmt::format("lost: remote {} no longer knows the job, so whether it ran is not "
                                "known; `armadactl rerun` runs it again",
                                remote)};
  }
  RemoteNews news{.kind = Kind::kEnded, .state = state};
  if (state == api::SUCCEEDED) Succeed(news);
  if (state == api::SUCCEEDED || state == api::CANCELLED) return news;
  news.text = fmt::format("the events that say why are gone from remote {}", remote);
  news.outcome.set_cause(state == api::PREEMPTED ? v1::CAUSE_PREEMPTED : v1::CAUSE_LOST);
  news.outcome.set_message(news.text);
  return news;
}

}  // namespace armada
