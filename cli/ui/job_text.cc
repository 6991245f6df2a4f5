#include "cli/ui/job_text.h"

#include <array>
#include <ctime>

#include "cli/ui/cause_name.h"
#include "core/api/codec/emit.h"
#include "core/base/names.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::int64_t kMicrosPerSecond = 1'000'000;

std::string FormatTime(std::int64_t micros, const char* format,
                       std::tm* (*split)(const std::time_t*, std::tm*)) {
  const std::time_t seconds = micros / kMicrosPerSecond;
  std::tm parts{};
  std::array<char, 64> text{};
  if (split(&seconds, &parts) != nullptr) std::strftime(text.data(), text.size(), format, &parts);
  return text.data();
}

std::string_view SkipName(v1::Skip skip) {
  if (skip == v1::SKIP_PARENT_FAILED) return "ParentFailed";
  if (skip == v1::SKIP_PARENT_CANCELLED) return "ParentCancelled";
  return skip == v1::SKIP_NOT_NEEDED ? "NotNeeded" : "";
}

void AddOutcome(const v1::Outcome& outcome, JsonObject& json) {
  const bool measured = outcome.peak_memory_bytes() > 0;
  json.Value("exitCode", outcome.exit_code(), outcome.has_exit_code())
      .Value("signal", outcome.signal(), outcome.signal() != 0)
      .TextOrNull("cause", CauseName(outcome.cause()))
      .Value("leaseExpired", outcome.lease_expired())
      .TextOrNull("category", outcome.category())
      .TextOrNull("subcategory", outcome.subcategory())
      .TextOrNull("preemptedBy", outcome.preempting_job_id())
      .Value("peakMemoryBytes", outcome.peak_memory_bytes(), measured)
      .Value("cpuSeconds", static_cast<double>(outcome.cpu_time_us()) / kMicrosPerSecond, measured);
}

std::string Because(const std::string& what, const std::string& reason) {
  return reason.empty() ? what : what + ": " + Printable(reason);
}

// A reason may itself begin with the word.
std::string Was(const std::string& word, const std::string& reason) {
  return "was " + (reason.starts_with(word) ? Printable(reason) : Because(word, reason));
}

}  // namespace

JsonObject& JsonObject::Text(std::string_view key, std::string_view value) {
  return Raw(key, JsonString(value));
}

JsonObject& JsonObject::TextOrNull(std::string_view key, std::string_view value) {
  return value.empty() ? Raw(key, "null") : Text(key, value);
}

JsonObject& JsonObject::Timestamp(std::string_view key, std::int64_t micros) {
  if (micros == 0) return Raw(key, "null");
  return Text(key, fmt::format("{}.{:06}Z", FormatUtc(micros, "%FT%T"), micros % kMicrosPerSecond));
}

JsonObject& JsonObject::Amount(std::string_view key, std::string_view resource,
                               std::int64_t amount) {
  return resource == "cpu" ? Value(key, static_cast<double>(amount) / 1000) : Value(key, amount);
}

JsonObject& JsonObject::Raw(std::string_view key, std::string_view json) {
  if (!members_.empty()) members_ += ',';
  members_.append(JsonString(key)).append(":").append(json);
  return *this;
}

void JsonArrayPrinter::Add(const JsonObject& item) {
  Print(std::exchange(empty_, false) ? "[\n" : ",\n");
  Print(item.str());
}

void JsonArrayPrinter::Close() const { Print(empty_ ? "[]\n" : "\n]\n"); }

JsonObject JobJson(const v1::JobSummary& job) {
  JsonObject json;
  json.Text("id", job.id())
      .Text("queue", job.queue())
      .Text("jobSet", job.job_set())
      .Text("name", job.name())
      .Text("state", StateName(job.state()))
      .Value("priority", job.priority())
      .Value("attempts", job.attempts())
      .TextOrNull("reason", job.reason())
      .TextOrNull("skipped", SkipName(job.skip()))
      .Value("arrayIndex", job.array_index(), job.has_array_index())
      .TextOrNull("arrayItem", job.array_item())
      .TextOrNull("supersedes", job.supersedes())
      .TextOrNull("supersededBy", job.superseded_by())
      .TextOrNull("executor", job.executor())
      .TextOrNull("node", job.node())
      .TextOrNull("remote", job.remote())
      .TextOrNull("remoteId", job.remote_id())
      .TextOrNull("podWaiting", job.waiting())
      .Timestamp("submitted", job.submitted_us())
      .Timestamp("started", job.started_us())
      .Timestamp("ended", job.ended_us());
  AddOutcome(job.outcome(), json);
  return json;
}

JsonObject AttemptJson(int number, const v1::JobDescription::Attempt& attempt) {
  JsonObject ingress;
  for (const v1::RunDetail::Address& entry : attempt.detail().ingress()) {
    ingress.Text(std::to_string(entry.port()), entry.address());
  }
  JsonObject json;
  json.Value("attempt", number)
      .Text("runId", attempt.run_id())
      .TextOrNull("executor", attempt.executor())
      .Text("node", attempt.node())
      .TextOrNull("remote", attempt.detail().remote().name())
      .TextOrNull("remoteId", attempt.detail().remote().job_id())
      .TextOrNull("podUid", attempt.detail().pod_uid())
      .Raw("ingress", ingress.str())
      .TextOrNull("reason", attempt.outcome().message())
      .Timestamp("started", attempt.started_us())
      .Timestamp("ended", attempt.outcome().ended_us());
  AddOutcome(attempt.outcome(), json);
  return json;
}

// Not the generated JobState_Name, which would first build descriptors, on every command.
std::string StateName(api::JobState state) {
  constexpr std::array kNames = {"QUEUED",    "PENDING",   "RUNNING",   "SUCCEEDED",
                                 "FAILED",    "UNKNOWN",   "SUBMITTED", "LEASED",
                                 "PREEMPTED", "CANCELLED", "REJECTED"};
  static_assert(kNames.size() == api::JobState_ARRAYSIZE);
  return kNames.at(api::JobState_IsValid(state) ? state : api::UNKNOWN);
}

Colour StateColour(api::JobState state) {
  switch (state) {
    case api::SUCCEEDED:
      return Colour::kGreen;
    case api::FAILED:
    case api::REJECTED:
      return Colour::kRed;
    case api::CANCELLED:
    case api::PREEMPTED:
      return Colour::kYellow;
    case api::RUNNING:
      return Colour::kCyan;
    default:
      return Colour::kNone;
  }
}

bool CountsAsSuccess(const v1::JobSummary& job) {
  return job.state() == api::SUCCEEDED || job.skip() == v1::SKIP_NOT_NEEDED;
}

std::string ListedName(const v1::JobSummary& job) {
  if (!job.has_array_index()) return job.name();
  return fmt::format(
      "[{}] {}",
      job.array_item().empty() ? std::to_string(job.array_index()) : Excerpt(job.array_item()),
      job.name());
}

std::string PlaceText(const std::string& executor, const std::string& node) {
  if (node.empty()) return executor;
  return IsElsewhere(executor) && executor != node ? node + " of " + executor : node;
}

bool IsElsewhere(const std::string& executor) {
  return !executor.empty() && executor != kLocalExecutor;
}

std::int64_t RunTimeMicros(const v1::JobSummary& job) {
  if (job.started_us() == 0) return 0;
  const std::int64_t end = job.ended_us() != 0 ? job.ended_us() : ToMicros(Now());
  return std::max<std::int64_t>(end - job.started_us(), 0);
}

std::string RunTime(const v1::JobSummary& job) {
  return job.started_us() == 0 ? "" : HumanDuration(Duration(RunTimeMicros(job)));
}

std::string DescribeEnd(const v1::JobSummary& job) {
  if (job.state() == api::CANCELLED) {
    return fmt::format("Job {} was {}", job.id(), Printable(job.reason()));
  }
  if (job.state() == api::PREEMPTED) {
    return fmt::format("Job {} {}", job.id(), Was("preempted", job.reason()));
  }
  if (const v1::Cause cause = job.outcome().cause();
      job.state() == api::FAILED && (cause == v1::CAUSE_RETURNED || cause == v1::CAUSE_EVICTED)) {
    return fmt::format("Job {} failed, as it {} {}: {}", job.id(),
                       cause == v1::CAUSE_RETURNED ? "could not start on" : "was evicted from",
                       Printable(PlaceText(job.executor(), job.node())), Printable(job.reason()));
  }
  return fmt::format("Job {} {}{}{}{}", job.id(), job.state() == api::REJECTED ? "was " : "",
                     Lower(StateName(job.state())), job.reason().empty() ? "" : ": ",
                     Printable(job.reason()));
}

std::string DescribeOutcome(const v1::Outcome& outcome) {
  if (outcome.cause() == v1::CAUSE_PREEMPTED) return Was("preempted", outcome.message());
  if (outcome.cause() == v1::CAUSE_STOPPED) return "was stopped";
  if (outcome.cause() == v1::CAUSE_RETURNED) return Because("was given back", outcome.message());
  if (outcome.cause() == v1::CAUSE_EVICTED) return Was("evicted", outcome.message());
  if (outcome.lease_expired()) return Was("lost", outcome.message());
  if (outcome.cause() == v1::CAUSE_EXITED && outcome.exit_code() == 0) return "succeeded";
  return "failed: " + Printable(outcome.message());
}

std::string CategoryText(const v1::Outcome& outcome) {
  return outcome.category() + (outcome.subcategory().empty() ? "" : "/" + outcome.subcategory());
}

std::string FormatUtc(std::int64_t micros, const char* format) {
  return FormatTime(micros, format, gmtime_r);
}

std::string FormatLocal(std::int64_t micros) {
  return micros == 0 ? "" : FormatTime(micros, "%F %T %Z", localtime_r);
}

}  // namespace armada
