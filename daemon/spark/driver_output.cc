#include "daemon/spark/driver_output.h"

#include <algorithm>
#include <vector>

#include "core/base/text.h"
#include "core/spec/job_spec.h"
#include "daemon/blobs/keys.h"
#include "daemon/server/kept_logs.h"

namespace armada {
namespace {

constexpr std::size_t kMaxSummaryBytes = 1000;
constexpr std::size_t kMaxTraceLines = 100;
constexpr std::size_t kLastLines = 20;

using Lines = std::vector<std::string_view>;

std::string AsUtf8(std::string_view text) {
  if (IsUtf8(text)) return std::string(text);
  std::vector<std::string> lines;
  for (const std::string_view line : Split(text, '\n')) {
    lines.push_back(IsUtf8(line) ? std::string(line) : Printable(line));
  }
  return Join(lines, "\n");
}

std::string TraceOf(Lines::const_iterator first, Lines::const_iterator end) {
  std::vector<std::string> lines;
  for (; first != end && lines.size() < kMaxTraceLines; ++first) {
    lines.push_back(first->size() > kMaxSummaryBytes ? Excerpt(*first, kMaxSummaryBytes)
                                                     : std::string(*first));
  }
  return std::string(Trim(Join(lines, "\n")));
}

// Or the end.
Lines::const_iterator LastStartingWith(const Lines& lines, std::string_view start) {
  const auto found = std::find_if(lines.rbegin(), lines.rend(),
                                  [&](std::string_view line) { return line.starts_with(start); });
  return found == lines.rend() ? lines.end() : std::prev(found.base());
}

bool IsIndented(std::string_view line) { return line.starts_with(' ') || line.starts_with('\t'); }

std::optional<DriverError> FindPythonException(const Lines& lines) {
  static constexpr std::string_view kHead = "Traceback (most recent call last):";
  const auto head = LastStartingWith(lines, kHead);
  if (head == lines.end()) return std::nullopt;
  // One of an executor is quoted within the driver's.
  const auto innermost = std::find_if(lines.rbegin(), std::make_reverse_iterator(head + 1),
                                      [](std::string_view line) { return line.ends_with(kHead); });
  const auto raised = std::find_if_not(innermost.base(), lines.end(), IsIndented);
  if (raised == lines.end()) return std::nullopt;
  std::string summary(*raised);
  // Py4J puts the cause in Java on a line of its own.
  if (raised + 1 != lines.end() && raised[1].starts_with(": ")) summary += raised[1];
  summary = Excerpt(summary, kMaxSummaryBytes);
  // It may have been caught and only printed. A trace of Java's would end in an indented line.
  const auto last = std::find_if(lines.rbegin(), lines.rend(),
                                 [](std::string_view line) { return !Trim(line).empty(); });
  if (last.base() > raised + 1 && !IsIndented(*last) && !last->starts_with(": ")) {
    summary += "; its last output was: " + Excerpt(*last, kMaxSummaryBytes);
  }
  return DriverError{summary, TraceOf(head, lines.end())};
}

std::optional<DriverError> FindJavaException(const Lines& lines) {
  constexpr std::string_view kUncaught = "Exception in thread \"main\" ";
  constexpr std::string_view kCause = "Caused by: ";
  auto head = LastStartingWith(lines, kUncaught);
  if (head == lines.end()) {
    head = LastStartingWith(lines, "Error: ");  // As spark-submit gives up.
    if (head == lines.end()) return std::nullopt;
    return DriverError{Excerpt(*head, kMaxSummaryBytes), TraceOf(head, lines.end())};
  }
  std::string_view summary = head->substr(kUncaught.size());
  const auto cause = std::find_if(head, lines.end(),
                                  [&](std::string_view line) { return line.starts_with(kCause); });
  if (summary.starts_with("java.lang.reflect.InvocationTargetException") && cause != lines.end()) {
    head = cause;
    summary = cause->substr(kCause.size());
  }
  return DriverError{Excerpt(summary, kMaxSummaryBytes), TraceOf(head, lines.end())};
}

}  // namespace

StatusOr<OutputTail> ReadOutputTail(const Backend& backend, JobNumber job, bool standard_error,
                                    std::size_t max_bytes) {
  std::string key;
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(const JobRow row, views.Job(job));
    RETURN_IF_ERROR(RequireKeptLogs(views, backend.blobs, row, row.attempts));
    api::JobSubmitRequestItem spec;
    RETURN_IF_ERROR(views.Spec(row.spec, spec));
    key =
        JobLogKey(job, row.id, row.attempts, spec.pod_spec().initcontainers_size(), standard_error);
    return OkStatus();
  }));
  ASSIGN_OR_RETURN(const std::uint64_t length, backend.blobs.LengthOf(key));
  const std::uint64_t skipped = length - std::min<std::uint64_t>(length, max_bytes);
  ASSIGN_OR_RETURN(const std::string text, backend.blobs.Read(key, skipped, max_bytes));
  const std::size_t line_end = skipped > 0 ? text.find('\n') : std::string::npos;
  const std::size_t start =
      line_end != std::string::npos && line_end + 1 < text.size() ? line_end + 1 : 0;
  return OutputTail{AsUtf8(std::string_view(text).substr(start)), skipped > 0};
}

std::optional<DriverError> FindException(std::string_view output, std::string_view errors) {
  // Spark sends both of Python's streams to the driver's standard output.
  if (auto python = FindPythonException(Split(output, '\n'))) return python;
  return FindJavaException(Split(errors, '\n'));
}

DriverError LastWords(std::string_view text) {
  const Lines lines = Split(Trim(text), '\n');
  const auto shown = static_cast<std::ptrdiff_t>(std::min(lines.size(), kLastLines));
  return {Excerpt(Trim(lines.back()), kMaxSummaryBytes), TraceOf(lines.end() - shown, lines.end())};
}

}  // namespace armada
