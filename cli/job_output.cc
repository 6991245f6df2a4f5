#include "cli/job_output.h"

#include <unistd.h>

#include <algorithm>

#include "cli/tally.h"
#include "cli/ui/display.h"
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
        if (!chunk.job().waiting().empty() && TerminalWidth(STDERR_FILENO)) {
          Note(fmt::format("pending on {}: {}", job.node(), job.waiting()));
        }
        if (!chunk.warning().empty()) Warn(chunk.warning());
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
std::string LabelOf(v1::JobSummary job, const std::string& container) {
  constexpr std::size_t kIdTail = 6;
  constexpr std::size_t kLongestName = 24;
  job.mutable_name()->resize(std::min(job.name().size(), job.name().find(' ')));
  return fmt::format("[{} {}{}]", JobTitle(job, kLongestName, kLongestName),
                     job.id().substr(job.id().size() - std::min(job.id().size(), kIdTail)),
                     job.outcome().containers_size() > 1 ? " " + Excerpt(container) : "");
}

// Puts a label before each line of one stream. It hands out whole lines, so that what else we print
// falls between them, unless one is too long to hold.
class Labeller {
 public:
  Labeller(int fd, const std::string& label)
      : fd_(fd),
        on_terminal_(isatty(fd) != 0),
        colours_(ShowsColour(fd)),
        label_(Paint(label, Colour::kCyan, fd) + ' ') {}

  int fd() const { return fd_; }

  std::string Feed(std::string_view data) {
    constexpr std::size_t kLongestHeld = std::size_t{64} << 10U;
    std::string out;
    for (std::size_t end = data.find('\n'); end != std::string_view::npos; end = data.find('\n')) {
      held_ += data.substr(0, end);
      data.remove_prefix(end + 1);
      Release(out, /*end_line=*/true);
    }
    held_ += data;
    if (held_.size() > kLongestHeld) Release(out, /*end_line=*/on_terminal_);
    return out;
  }

  std::string Finish() {
    std::string out;
    if (mid_line_ || !held_.empty()) Release(out, /*end_line=*/true);
    return out;
  }

 private:
  void Release(std::string& out, bool end_line) {
    if (!mid_line_) out += label_;
    if (on_terminal_) held_ = TameLine(held_, colours_);
    out += held_;
    if (end_line) out += '\n';
    mid_line_ = !end_line;
    held_.clear();
  }

  int fd_;
  bool on_terminal_;
  bool colours_;
  std::string label_;
  std::string held_;
  bool mid_line_ = false;
};

}  // namespace

StatusOr<v1::JobSummary> CopyOutput(Client& client, v1::ReadLogsRequest request) {
  return ReadOutput(client, request, [](const v1::LogPosition& position, std::string_view data) {
    return Write(FdOf(position), data);
  });
}

Status CopyLabelledOutput(Client& client, const v1::JobSummary& job, bool all_to_standard_error,
                          absl::FunctionRef<Status(absl::FunctionRef<Status()>)> around) {
  v1::LogPosition stream;
  std::optional<Labeller> labeller;
  const auto emit = [&](const std::string& text) {
    return text.empty() ? OkStatus() : around([&] { return Write(labeller->fd(), text); });
  };
  const auto finish = [&] { return labeller ? emit(labeller->Finish()) : OkStatus(); };
  const auto copy = [&](const v1::LogPosition& position, std::string_view data) {
    if (!labeller || !SameStream(stream, position)) {
      RETURN_IF_ERROR(finish());
      stream = position;
      labeller.emplace(all_to_standard_error ? STDERR_FILENO : FdOf(stream),
                       LabelOf(job, position.container()));
    }
    return emit(labeller->Feed(data));
  };

  v1::ReadLogsRequest request;
  request.set_id(job.id());
  Status read = ReadOutput(client, request, copy).status();
  if (!read.ok() && !absl::IsNotFound(read)) return read;
  RETURN_IF_ERROR(finish());
  if (read.ok()) return read;
  // The logs were pruned, which does not change how the job ended.
  return around([&] {
    Note(Message(read));
    return OkStatus();
  });
}

}  // namespace armada
