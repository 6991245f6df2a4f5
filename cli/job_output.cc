#include "cli/job_output.h"

#include <unistd.h>

#include <algorithm>

#include "core/base/text.h"

namespace armada {
namespace {

using Sink = absl::FunctionRef<Status(const v1::LogPosition&, std::string_view)>;

bool SameStream(const v1::LogPosition& a, const v1::LogPosition& b) {
  return a.attempt() == b.attempt() && a.container() == b.container() &&
         a.standard_error() == b.standard_error();
}

int FdOf(const v1::LogPosition& position) {
  return position.standard_error() ? STDERR_FILENO : STDOUT_FILENO;
}

Status Write(int fd, std::string_view data) {
  const Status status = WriteAll(fd, data);
  return status.ok() ? status : Error(StatusCode::kAborted, "{}", Message(status));
}

StatusOr<v1::JobSummary> ReadOutput(Client& client, v1::ReadLogsRequest& request, Sink sink) {
  RETURN_IF_ERROR(FlushOutput());
  v1::JobSummary job;
  RETURN_IF_ERROR(client.Stream<v1::LogChunk>(
      "/armadad.v1.Batch/ReadLogs", request, [&](const v1::LogChunk& chunk) {
        if (chunk.has_job()) job = chunk.job();
        // For a person only: in a script, standard error is the job's own.
        if (!chunk.waiting_reason().empty() && TerminalWidth(STDERR_FILENO)) {
          Note("queued: " + chunk.waiting_reason());
        }
        auto& resume = *request.mutable_resume();
        if (chunk.has_retry()) {
          Note(fmt::format("attempt {} {}; the job is queued again", chunk.retry().attempt(),
                           DescribeOutcome(chunk.retry().outcome())));
          resume.Clear();
          resume.Add()->set_attempt(chunk.retry().attempt() + 1);
        }
        if (chunk.data().empty()) return OkStatus();

        const auto known = std::ranges::find_if(
            resume, [&](const auto& had) { return SameStream(had, chunk.position()); });
        v1::LogPosition& position = known != resume.end() ? *known : *resume.Add();
        position = chunk.position();
        position.set_offset(position.offset() + chunk.data().size());
        return sink(position, chunk.data());
      }));
  return job;
}

// Ids of one submit differ at their ends.
std::string LabelOf(const v1::JobSummary& job, const std::string& container) {
  constexpr std::size_t kIdTail = 6;
  constexpr std::size_t kLongestName = 24;
  const std::string_view name = std::string_view(job.name()).substr(0, job.name().find(' '));
  return fmt::format("[{} {}{}] ", Excerpt(name, kLongestName),
                     job.id().substr(job.id().size() - std::min(job.id().size(), kIdTail)),
                     job.outcome().containers_size() > 1 ? " " + Excerpt(container) : "");
}

}  // namespace

StatusOr<v1::JobSummary> CopyOutput(Client& client, v1::ReadLogsRequest request) {
  return ReadOutput(client, request, [](const v1::LogPosition& position, std::string_view data) {
    return Write(FdOf(position), data);
  });
}

Status CopyLabelledOutput(Client& client, const v1::JobSummary& job, bool all_to_standard_error) {
  v1::LogPosition stream;
  bool mid_line = false;
  const auto fd = [&] { return all_to_standard_error ? STDERR_FILENO : FdOf(stream); };
  const auto end_line = [&] {
    return std::exchange(mid_line, false) ? Write(fd(), "\n") : OkStatus();
  };
  const auto copy = [&](const v1::LogPosition& position, std::string_view data) {
    if (!SameStream(stream, position)) RETURN_IF_ERROR(end_line());
    stream = position;
    const std::string label = LabelOf(job, position.container());
    std::string labelled;
    for (const char byte : data) {
      if (!mid_line) labelled += label;
      labelled += byte;
      mid_line = byte != '\n';
    }
    return Write(fd(), labelled);
  };

  v1::ReadLogsRequest request;
  request.set_id(job.id());
  RETURN_IF_ERROR(ReadOutput(client, request, copy).status());
  return end_line();
}

}  // namespace armada
