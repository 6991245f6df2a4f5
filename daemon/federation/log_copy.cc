#include "daemon/federation/log_copy.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_replace.h>
#include <google/protobuf/util/time_util.h>

#include "core/api/proto/armada/binoculars.pb.h"
#include "core/api/proto/armadad/control.pb.h"
#include "core/base/text.h"
#include "daemon/blobs/keys.h"

namespace armada {
namespace {

using google::protobuf::util::TimeUtil;

constexpr auto kPollInterval = std::chrono::seconds(1);
// Binoculars gives 2,000,000 bytes, less a line that is cut within its time stamp.
constexpr std::size_t kNearlyFullPage = 1'999'900;

// A cluster's name is the remote's text, and the address gets our credentials.
bool IsHostLabel(std::string_view text) {
  return !text.empty() && Lower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") ==
                              std::string::npos;
}

}  // namespace

// It sorts before the attempt's other blobs, and so is the first to be pruned.
std::string WholeCopyKey(JobNumber job, Id id, std::uint32_t attempt) {
  return fmt::format("logs/{}/{}.{}.-whole", JobBlobFolder(job), id.Ulid(), attempt);
}

LogCopy::LogCopy(std::shared_ptr<RemoteClient> client, BlobStore& blobs, Source source, Waker waker,
                 std::shared_ptr<void> permit)
    : client_(std::move(client)),
      blobs_(&blobs),
      source_(std::move(source)),
      waker_(std::move(waker)),
      permit_(std::move(permit)),
      cursors_(source_.containers.size()),
      ended_(source_.ended),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

LogCopy::Progress LogCopy::progress() const {
  const std::scoped_lock lock(mutex_);
  return progress_;
}

void LogCopy::AwaitDone(Duration at_most) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, at_most, [&] { return progress_.done; });
}

void LogCopy::OnRunEnded() {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

bool LogCopy::RunHasEnded() const {
  const std::scoped_lock lock(mutex_);
  return ended_;
}

void LogCopy::Run(const std::stop_token& stop) {
  for (bool by_lines = false; !stop.stop_requested();) {
    const bool ended = RunHasEnded();  // First: what a run wrote before it ended is then read.
    Status status = by_lines ? CopyLines(stop) : CopyBytes(stop);
    if (absl::IsUnimplemented(status) && !std::exchange(by_lines, true)) continue;
    if (stop.stop_requested()) return;

    const bool whole = status.ok() && (ended || (source_.follow && !by_lines));
    if (whole) {
      const std::string key = WholeCopyKey(source_.job, source_.job_id, source_.attempt);
      blobs_->Append(key, 0, "").IgnoreError();
    }
    const bool done = whole || ended || !source_.follow || absl::IsUnimplemented(status);
    // A container that has yet to start has no log.
    const bool early = !done && by_lines && !absl::IsUnavailable(status) &&
                       !absl::IsUnauthenticated(status) && !absl::IsPermissionDenied(status);
    Report(done, early ? OkStatus() : status);
    if (done) return;
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, stop, kPollInterval, [&] { return ended_; });
  }
}

void LogCopy::Report(bool done, const Status& status) {
  {
    const std::scoped_lock lock(mutex_);
    progress_ = {.done = done, .unreachable = absl::IsUnavailable(status)};
    if (!status.ok()) {
      progress_.problem = fmt::format("{} remote {}: {}",
                                      done ? "output may be missing, as it cannot be read from"
                                           : "the output will go on when it can be read from",
                                      source_.place.name(), Message(status));
    }
  }
  changed_.notify_all();
  if (waker_) waker_();
}

Status LogCopy::CopyBytes(const std::stop_token& stop) {
  v1::ReadLogsRequest request;
  request.set_id(source_.place.job_id());
  request.set_attempt(source_.place.attempt());
  request.set_follow(source_.follow);
  for (std::size_t i = 0; i < source_.containers.size(); ++i) {
    for (const bool standard_error : {false, true}) {
      ASSIGN_OR_RETURN(const std::uint64_t size, blobs_->LengthOf(KeyOf(i, standard_error)));
      v1::LogPosition& had = *request.add_resume();
      had.set_attempt(source_.place.attempt());
      had.set_container(source_.containers[i]);
      had.set_standard_error(standard_error);
      had.set_offset(size);
    }
  }

  std::string warning;
  v1::LogChunk chunk;
  const auto keep = [&](std::string_view bytes) -> Status {
    if (!chunk.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      return absl::InternalError("its reply cannot be read");
    }
    if (!chunk.warning().empty()) warning = Excerpt(chunk.warning(), 1000);
    const v1::LogPosition& at = chunk.position();
    const auto container = std::ranges::find(source_.containers, at.container());
    if (chunk.data().empty() || container == source_.containers.end()) return OkStatus();
    warning.clear();
    return Extend(container - source_.containers.begin(), at.standard_error(), at.offset(),
                  chunk.data());
  };
  RETURN_IF_ERROR(client_->Stream("/armadad.v1.Batch/ReadLogs", request, keep, stop));
  return warning.empty() ? OkStatus() : FailedPrecondition("{}", warning);
}

Status LogCopy::CopyLines(const std::stop_token& stop) {
  if (source_.superseded) return NotFound("Binoculars has only a job's last run");
  Status first_fault;
  for (std::size_t container = 0; container < cursors_.size(); ++container) {
    StatusOr<bool> more = true;
    while (more.value_or(false)) more = CopyPage(container, stop);
    first_fault.Update(more.status());
    if (absl::IsUnavailable(first_fault) || absl::IsUnimplemented(first_fault)) break;
  }
  if (!absl::IsUnimplemented(first_fault)) return first_fault;
  return Error(first_fault.code(), "Armada serves logs from Binoculars; set binocularsUrl in {}",
               client_->config().source);
}

StatusOr<bool> LogCopy::CopyPage(std::size_t container, const std::stop_token& stop) {
  const std::string& pattern = client_->config().binoculars_url;
  const std::string address =
      absl::StrReplaceAll(pattern, {{"{CLUSTER_ID}", source_.place.cluster()}});
  if (address != pattern && !IsHostLabel(source_.place.cluster())) {
    return NotFound("the cluster's name, '{}', cannot be part of an address",
                    Excerpt(source_.place.cluster()));
  }
  LineCursor& cursor = cursors_[container];
  binoculars::LogRequest request;
  request.set_job_id(source_.place.job_id());
  request.set_pod_namespace(source_.place.namespace_());
  request.set_since_time(cursor.timestamp);
  request.mutable_log_options()->set_container(source_.containers[container]);
  binoculars::LogResponse response;
  RETURN_IF_ERROR(client_->Call("/binoculars.Binoculars/Logs", request, response, stop, address));

  std::size_t sent_bytes = 0;
  for (const binoculars::LogLine& line : response.log())
    sent_bytes += line.timestamp().size() + line.line().size() + 2;
  // Its last line may then be cut short, and the next reply has it whole.
  const bool full = sent_bytes >= kNearlyFullPage && response.log_size() > 1;
  if (full) response.mutable_log()->RemoveLast();

  // A reply begins at or before the last line that we have.
  const LineCursor had = cursor;
  std::size_t repeats = 0;
  std::string text;
  for (const binoculars::LogLine& line : response.log()) {
    google::protobuf::Timestamp time;
    if (!TimeUtil::FromString(line.timestamp(), &time)) continue;
    const std::int64_t time_ns = TimeUtil::TimestampToNanoseconds(time);
    if (text.empty() &&
        (time_ns < had.time_ns || (time_ns == had.time_ns && repeats++ < had.lines_then))) {
      continue;
    }
    text.append(line.line()).push_back('\n');
    if (time_ns < cursor.time_ns) continue;
    cursor.lines_then = time_ns == cursor.time_ns ? cursor.lines_then + 1 : 1;
    cursor.time_ns = time_ns;
    cursor.timestamp = line.timestamp();
  }
  if (full && text.empty()) {
    return FailedPrecondition(
        "Binoculars cannot page through more than 2 MB written in one second");
  }
  cursor.offset += text.size();
  RETURN_IF_ERROR(Extend(container, /*standard_error=*/false, had.offset, text));
  return !text.empty();
}

std::string LogCopy::KeyOf(std::size_t container, bool standard_error) const {
  return JobLogKey(source_.job, source_.job_id, source_.attempt, container, standard_error);
}

// Another reader may be copying the same run, so what the file has already stays as it is.
Status LogCopy::Extend(std::size_t container, bool standard_error, std::uint64_t offset,
                       std::string_view data) const {
  if (offset + data.size() > kMaxLogStreamBytes) {
    return FailedPrecondition("at most {} of a stream is copied", HumanBytes(kMaxLogStreamBytes));
  }
  Status status = blobs_->Append(KeyOf(container, standard_error), offset, data);
  if (!absl::IsOutOfRange(status)) return status;
  return FailedPrecondition("its copy here was pruned meanwhile; read it again");
}

}  // namespace armada
