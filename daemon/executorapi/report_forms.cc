#include "daemon/executorapi/report_forms.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

using Event = armadaevents::EventSequence::Event;

// The executor's own subcategories for a pod whose end it did not see.
constexpr auto kLosses = std::to_array<std::string_view>(
    {"externally-deleted", "issue-handler-error", "pod-missing", "stuck-terminating"});

// A container's last words can be any bytes, and the log takes only UTF-8.
std::string Text(const std::string& bytes) { return IsUtf8(bytes) ? bytes : Printable(bytes); }

std::int64_t TimeOf(const Event& event, Time now) {
  constexpr std::int64_t kLastSecond = 253'402'300'799;  // Of the year 9999.
  const google::protobuf::Timestamp& created = event.created();
  if (created.seconds() <= 0 || created.seconds() > kLastSecond) return ToMicros(now);
  return (created.seconds() * 1'000'000) + (created.nanos() / 1000);
}

v1::RunDetail& DetailOf(RunReport& report) {
  return report.detail ? *report.detail : report.detail.emplace();
}

v1::Outcome& End(v1::Cause cause, RunReport& report) {
  v1::Outcome& outcome = report.outcome.emplace();
  outcome.set_cause(cause);
  outcome.set_logs(v1::Outcome::LOGS_NOT_SENT);
  return outcome;
}

void NotePod(const armadaevents::ObjectMeta& pod, RunReport& report) {
  if (!pod.kubernetes_id().empty()) DetailOf(report).set_pod_uid(Text(pod.kubernetes_id()));
}

void NotePods(const auto& event, RunReport& report) {
  for (const armadaevents::KubernetesResourceInfo& info : event.resourceinfos()) {
    NotePod(info.objectmeta(), report);
  }
}

v1::Cause CauseOf(const armadaevents::Error& error, bool a_container_failed) {
  switch (error.poderror().kubernetes_reason()) {
    case armadaevents::Evicted:
      return v1::CAUSE_EVICTED;
    case armadaevents::OOM:
      return v1::CAUSE_OUT_OF_MEMORY;
    case armadaevents::DeadlineExceeded:
      return v1::CAUSE_DEADLINE_EXCEEDED;
    case armadaevents::AppError:
      break;
  }
  if (error.failure_category() == "internal" &&
      std::ranges::count(kLosses, error.failure_subcategory()) > 0) {
    return v1::CAUSE_LOST;
  }
  return a_container_failed ? v1::CAUSE_EXITED : v1::CAUSE_FAILED_TO_START;
}

void ReadPodError(const armadaevents::Error& error, RunReport& report) {
  const armadaevents::PodError& pod = error.poderror();
  const auto failed = std::ranges::find_if(
      pod.containererrors(), [](const auto& container) { return container.exit_code() != 0; });
  const bool a_container_failed = failed != pod.containererrors().end();
  NotePod(pod.objectmeta(), report);
  v1::Outcome& outcome = End(CauseOf(error, a_container_failed), report);
  outcome.set_message(Text(pod.message()));
  if (a_container_failed) outcome.set_exit_code(failed->exit_code());
  for (const armadaevents::ContainerError& given : pod.containererrors()) {
    v1::ContainerOutcome& container = *outcome.add_containers();
    container.set_name(Text(given.objectmeta().name()));
    container.set_cause(given.kubernetes_reason() == armadaevents::OOM ? v1::CAUSE_OUT_OF_MEMORY
                                                                       : v1::CAUSE_EXITED);
    container.set_exit_code(given.exit_code());
    container.set_message(Text(given.message()));
    container.set_reason(Text(given.reason()));
  }
}

// Every run of a job has the same pod name, and the executor keeps a failed pod until it is in the
// way. That is no fault of the node, which a retry might otherwise have to avoid.
bool FoundEarlierPod(std::string_view message) {
  return message.find("pods \"armada-") != std::string_view::npos &&
         message.ends_with("already exists");
}

void ReadErrors(const armadaevents::JobRunErrors& errors, RunReport& report) {
  const auto error = std::ranges::find_if(errors.errors(), &armadaevents::Error::terminal);
  if (error == errors.errors().end()) return;
  if (error->has_poderror()) {
    ReadPodError(*error, report);
  } else if (error->has_podleasereturned()) {
    const armadaevents::PodLeaseReturned& returned = error->podleasereturned();
    NotePod(returned.objectmeta(), report);
    v1::Outcome& outcome = End(v1::CAUSE_RETURNED, report);
    outcome.set_message(Text(returned.message()));
    outcome.set_attempted(returned.run_attempted() && !FoundEarlierPod(returned.message()));
  } else {
    End(v1::CAUSE_LOST, report)
        .set_message("lost: its executor reported a kind of error that this version does not know");
  }
  report.outcome->set_category(Text(error->failure_category()));
  report.outcome->set_subcategory(Text(error->failure_subcategory()));
}

// A map has no order, and the same news in another order would count as a change.
template <typename Key, typename Value>
std::map<Key, Value> Sorted(const google::protobuf::Map<Key, Value>& map) {
  return {map.begin(), map.end()};
}

void ReadAddresses(const armadaevents::StandaloneIngressInfo& info, RunReport& report) {
  for (const auto& [port, address] : Sorted(info.ingress_addresses())) {
    v1::RunDetail::Address& entry = *DetailOf(report).add_ingress();
    entry.set_port(port);
    entry.set_address(Text(address));
  }
}

void ReadUsage(const armadaevents::ResourceUtilisation& given, RunReport& report) {
  const auto copy = [](const auto& quantities, auto& list) {
    for (const auto& [resource, quantity] : Sorted(quantities)) {
      v1::RunDetail::Quantity& entry = *list.Add();
      entry.set_resource(Text(resource));
      entry.set_quantity(Text(quantity.string()));
    }
  };
  v1::RunDetail::Usage& usage = *DetailOf(report).mutable_usage();
  copy(given.max_resources_for_period(), *usage.mutable_most());
  copy(given.avg_resources_for_period(), *usage.mutable_mean());
  copy(given.total_cumulative_usage(), *usage.mutable_total());
}

// Returns the run's id.
std::string_view ReadEvent(const Event& event, Time now, RunReport& report) {
  switch (event.event_case()) {
    case Event::kJobRunAssigned:
      NotePods(event.jobrunassigned(), report);
      return event.jobrunassigned().run_id();
    case Event::kJobRunRunning:
      NotePods(event.jobrunrunning(), report);
      report.started_us = TimeOf(event, now);
      return event.jobrunrunning().run_id();
    case Event::kJobRunSucceeded:
      NotePods(event.jobrunsucceeded(), report);
      End(v1::CAUSE_EXITED, report).set_exit_code(0);
      return event.jobrunsucceeded().run_id();
    case Event::kJobRunErrors:
      ReadErrors(event.jobrunerrors(), report);
      return event.jobrunerrors().run_id();
    case Event::kStandaloneIngressInfo:
      ReadAddresses(event.standaloneingressinfo(), report);
      return event.standaloneingressinfo().run_id();
    case Event::kResourceUtilisation:
      ReadUsage(event.resourceutilisation(), report);
      return event.resourceutilisation().run_id();
    case Event::EVENT_NOT_SET:
      break;
  }
  return {};
}

}  // namespace

std::vector<RunReport> ReadEvents(const executorapi::EventList& list, Time now) {
  std::vector<RunReport> reports;
  for (const armadaevents::EventSequence& sequence : list.events()) {
    for (const Event& event : sequence.events()) {
      RunReport report;
      const std::optional<Id> run = Id::FromUuid(ReadEvent(event, now, report));
      if (!run || (report.started_us == 0 && !report.detail && !report.outcome)) continue;
      report.run = *run;
      if (report.outcome) report.outcome->set_ended_us(TimeOf(event, now));
      reports.push_back(std::move(report));
    }
  }
  return reports;
}

RunReport InferredEnd(Id run, v1::Cause cause, const std::string& message) {
  RunReport report{.run = run};
  End(cause, report).set_message(message);
  return report;
}

}  // namespace armada
