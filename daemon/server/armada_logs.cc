// binoculars.Binoculars/Logs

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include <google/protobuf/util/time_util.h>

#include "core/api/proto/armada/binoculars.pb.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/blobs/keys.h"
#include "daemon/federation/federation.h"
#include "daemon/server/armada_forms.h"
#include "daemon/server/kept_logs.h"
#include "daemon/server/log_lines.h"
#include "daemon/server/remote_logs.h"
#include "daemon/server/selection.h"

namespace armada {
namespace {

using google::protobuf::util::TimeUtil;
using k8s::PodLogOptions;

// As Kubernetes would send the lines: each with its time, a space and a newline.
constexpr std::int64_t kMaxReplyBytes = 2'000'000;
constexpr std::size_t kBytesBesideLine = 32;

constexpr std::int64_t kNanosPerSecond = 1'000'000'000;
constexpr std::int64_t kLatestSecond = 9'000'000'000;  // Its nanoseconds still fit in 64 bits.

std::int64_t ToNanos(std::int64_t seconds, std::int64_t nanos = 0) {
  return (std::clamp<std::int64_t>(seconds, 0, kLatestSecond) * kNanosPerSecond) + nanos;
}

// Always with nine decimals, since clients compare times as text.
std::string FormatTime(std::int64_t time_ns) {
  std::string whole = TimeUtil::ToString(TimeUtil::SecondsToTimestamp(time_ns / kNanosPerSecond));
  whole.pop_back();
  return fmt::format("{}.{:09}Z", whole, time_ns % kNanosPerSecond);
}

// A protobuf string must be UTF-8, or clients drop the whole reply.
std::string ReplaceStrayBytes(std::string_view line) {
  constexpr std::size_t kLongestCharacter = 4;
  if (IsUtf8(line)) return std::string(line);
  std::string text;
  while (!line.empty()) {
    std::size_t size = 1;
    while (size <= kLongestCharacter && !IsUtf8(line.substr(0, size))) ++size;
    const bool stray = size > kLongestCharacter;
    text += stray ? "\uFFFD" : line.substr(0, size);
    line.remove_prefix(stray ? 1 : size);
  }
  return text;
}

// As in Armada, a sinceTime that is not a time is ignored.
StatusOr<std::optional<std::int64_t>> SinceOf(const binoculars::LogRequest& request) {
  const PodLogOptions& options = request.log_options();
  std::optional<std::int64_t> since_ns;
  if (google::protobuf::Timestamp time; TimeUtil::FromString(request.since_time(), &time)) {
    since_ns = ToNanos(time.seconds(), time.nanos());
  } else if (options.has_sincetime()) {
    since_ns = ToNanos(options.sincetime().seconds(), options.sincetime().nanos());
  }
  if (!options.has_sinceseconds()) return since_ns;
  if (since_ns) return InvalidArgument("give either sinceTime or sinceSeconds, and not both");
  if (options.sinceseconds() < 1) return InvalidArgument("sinceSeconds must be 1 or more");
  return std::chrono::nanoseconds(Now().time_since_epoch()).count() -
         ToNanos(options.sinceseconds());
}

StatusOr<LineQuery> QueryOf(const binoculars::LogRequest& request, const JobRow& job) {
  const PodLogOptions& options = request.log_options();
  ASSIGN_OR_RETURN(const std::optional<std::int64_t> since_ns, SinceOf(request));
  LineQuery query{.since_ns = since_ns.value_or(0)};
  if (options.has_taillines()) {
    if (options.taillines() < 0) return InvalidArgument("tailLines must be 0 or more");
    query.tail = options.taillines();
  }
  const std::string& stream = options.stream();
  if (!stream.empty() && stream != "All") query.streams = {stream == "Stdout", stream == "Stderr"};
  if (!query.streams[0] && !query.streams[1]) {
    return InvalidArgument("'{}' is not a stream; write All, Stdout or Stderr", Excerpt(stream));
  }

  if (job.attempts == 0) {
    return NotFound("job {} has no output, because it has not started", job.id.Ulid());
  }
  if (options.previous() && job.attempts == 1) {
    return NotFound("job {} has had only one attempt, so there is no previous one", job.id.Ulid());
  }
  query.last_attempt = job.attempts - (options.previous() ? 1 : 0);
  // A client that polls must get the end of one attempt though the next has begun.
  query.first_attempt = since_ns && !options.previous() ? 1 : query.last_attempt;
  return query;
}

// Counts through init containers and then the others. The default is the first of the others.
StatusOr<std::size_t> FindContainer(ViewReader& views, const JobRow& job, const std::string& name) {
  ASSIGN_OR_RETURN(const api::JobSubmitRequestItem item, ReadSpec(views, job.spec));
  if (name.empty()) return item.pod_spec().initcontainers().size();
  std::vector<std::string> names;
  for (const auto* list : {&item.pod_spec().initcontainers(), &item.pod_spec().containers()}) {
    for (const auto& container : *list) {
      if (container.name() == name) return names.size();
      names.push_back(Printable(container.name()));
    }
  }
  return NotFound("job {} has no container '{}'; it has {}", job.id.Ulid(), Excerpt(name),
                  Join(names, ", "));
}

// They lie beside the output, under the name that an attempt 0 would have.
StatusOr<LogMarks> OpenMarks(BlobStore& blobs, const JobRow& job, std::size_t container) {
  const auto output_key = [number = job.number, id = job.id, container](std::uint32_t attempt,
                                                                        std::uint32_t stream) {
    return JobLogKey(number, id, attempt, container, /*standard_error=*/stream == 1);
  };
  return LogMarks::Open(blobs, output_key(0, 0) + ".marks", output_key);
}

// A reply has no room for a warning, so a caller hears only of logs that are missing altogether.
Status AskExecutor(const Backend& backend, RemoteLogs& remote, const JobRow& job) {
  const bool live = RunsElsewhere(job, job.attempts);
  if (!live && !(job.outcome && job.outcome->logs() == v1::Outcome::LOGS_NOT_SENT)) {
    return OkStatus();
  }
  RunRow run;
  RETURN_IF_ERROR(backend.views.Peek([&](ViewReader& views) {
    ASSIGN_OR_RETURN(run, views.Run(job.number, job.attempts));
    return OkStatus();
  }));
  if (live) {
    if (remote.Refresh(run) != RemoteLogs::State::kNeverSent) return OkStatus();
    return NotFound("{}", WhyNeverSent(run));
  }
  const std::optional<std::string> why = WhyLogsAreMissing(run);
  if (!why) return OkStatus();
  ASSIGN_OR_RETURN(const bool has_some,
                   backend.blobs.Has(JobLogKey(job.number, job.id, job.attempts, 0, false)));
  return has_some ? OkStatus() : NotFound("{}", *why);
}

// What has not come within a moment is left for the caller's next poll.
Status AskRemote(const Backend& backend, const JobRow& job) {
  constexpr auto kLongestBlock = std::chrono::seconds(2);
  std::unique_ptr<LogCopy> copy;
  RETURN_IF_ERROR(backend.views.Peek([&](ViewReader& views) {
    ASSIGN_OR_RETURN(const RunRow run, views.Run(job.number, job.attempts));
    ASSIGN_OR_RETURN(copy, backend.federation.CopyLogs(views, job, run, /*follow=*/false, nullptr));
    return OkStatus();
  }));
  if (copy != nullptr) copy->AwaitDone(kLongestBlock);
  return OkStatus();
}

StatusOr<binoculars::LogResponse> Logs(const Backend& backend,
                                       const std::shared_ptr<RemoteLogs>& remote, const Caller&,
                                       const binoculars::LogRequest& request) {
  // The state first: what a run wrote before it ended is then sure to be read.
  JobRow job;
  std::size_t container = 0;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(job, RequireJob(views, request.job_id()));
    ASSIGN_OR_RETURN(container, FindContainer(views, job, request.log_options().container()));
    return RequireKeptLogs(views, backend.blobs, job, job.attempts);
  }));
  if (request.pod_number() != 0) {
    return NotFound("job {} has no pod {}; its only pod is 0", job.id.Ulid(), request.pod_number());
  }
  ASSIGN_OR_RETURN(const LineQuery query, QueryOf(request, job));
  if (query.last_attempt == job.attempts) RETURN_IF_ERROR(AskExecutor(backend, *remote, job));
  bool ended = job.requeued || job.outcome.has_value();
  if (!job.remote.empty()) {
    RETURN_IF_ERROR(AskRemote(backend, job));
    ASSIGN_OR_RETURN(const bool whole,
                     backend.blobs.Has(WholeCopyKey(job.number, job.id, job.attempts)));
    ended = ended && whole;
  }
  ASSIGN_OR_RETURN(LogMarks marks, OpenMarks(backend.blobs, job, container));
  RETURN_IF_ERROR(marks.CatchUp(job.attempts, ended));

  const std::int64_t limit = request.log_options().limitbytes();
  std::size_t room = limit > 0 ? std::min(limit, kMaxReplyBytes) : kMaxReplyBytes;
  binoculars::LogResponse response;
  RETURN_IF_ERROR(VisitLines(marks, query, [&](std::int64_t time_ns, std::string_view bytes) {
    std::string line = ReplaceStrayBytes(bytes);
    const bool fits = line.size() + kBytesBesideLine <= room;
    if (fits) {
      room -= line.size() + kBytesBesideLine;
    } else if (response.log().empty() && room > kBytesBesideLine) {
      std::size_t size = room - kBytesBesideLine;
      while (ContinuesCharacter(line[size])) --size;
      line.resize(size);
    } else {
      return false;
    }
    binoculars::LogLine& added = *response.add_log();
    added.set_timestamp(FormatTime(time_ns));
    added.set_line(std::move(line));
    return fits;
  }));
  return response;
}

}  // namespace

void AddArmadaLogs(Router& router, const Backend& backend, std::shared_ptr<RemoteLogs> remote) {
  router.AddUnary<binoculars::LogRequest>("/binoculars.Binoculars/Logs",
                                          std::bind_front(Logs, backend, std::move(remote)));
}

}  // namespace armada
