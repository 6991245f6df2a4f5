#include "cli/junit.h"

#include <algorithm>
#include <array>

#include "cli/attempts.h"
#include "cli/report_file.h"
#include "cli/ui/cause_name.h"
#include "cli/ui/display.h"
#include "cli/ui/job_text.h"
#include "core/base/files.h"
#include "core/base/text.h"

namespace armada {
namespace {

using enum Verdict;

// GitLab reads no report over 30 MB, and libxml2 no text over 10 MB.
constexpr std::size_t kOutputBudget = std::size_t{16} << 20U;
constexpr std::size_t kLongestTail = std::size_t{64} << 10U;
constexpr std::size_t kShortestTail = std::size_t{2} << 10U;
constexpr std::size_t kJobsWithOutput = 10'000;
constexpr std::size_t kAttemptsWithOutput = 5;
constexpr std::size_t kJobsPerCall = 50;
constexpr std::size_t kLinesInFailure = 20;
constexpr std::size_t kBufferBytes = std::size_t{1} << 20U;

// Text or an attribute's value. XML cannot carry control characters, stray bytes, U+FFFE or U+FFFF
// even as references, so they become escapes such as \x00.
std::string Xml(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"\r\n\t";
  constexpr std::array kWritten = {"&amp;", "&lt;", "&gt;", "&quot;", "&#13;", "\n", "\t"};
  std::string out;
  while (true) {
    const std::size_t at = text.find_first_of(kSpecial);
    out += Printable(text.substr(0, at));
    if (at == std::string_view::npos) break;
    out += kWritten.at(kSpecial.find(text[at]));
    text.remove_prefix(at + 1);
  }
  std::string whole;
  std::string_view rest = out;
  for (std::size_t at = 0; (at = rest.find("\xef\xbf")) != std::string_view::npos;) {
    const std::string_view character = rest.substr(at, 3);
    whole += rest.substr(0, at);
    whole += character == "\uFFFE" ? "\\ufffe" : character == "\uFFFF" ? "\\uffff" : character;
    rest.remove_prefix(at + character.size());
  }
  return whole.append(rest);
}

std::string Seconds(std::int64_t micros) {
  return fmt::format("{}.{:03}", micros / 1'000'000, micros / 1000 % 1000);
}

// A failure is the program's own. An error kept it from a result.
bool IsFailure(v1::Cause cause) {
  return cause == v1::CAUSE_EXITED || cause == v1::CAUSE_SIGNAL ||
         cause == v1::CAUSE_OUT_OF_MEMORY || cause == v1::CAUSE_DEADLINE_EXCEEDED;
}

// The element that gives the job's result. Empty if it succeeded.
std::string_view ResultOf(const v1::JobSummary& job) {
  const Verdict verdict = VerdictOn(job);
  if (verdict == kSucceeded || verdict == kFlaky) return "";
  if (verdict == kSkipped || verdict == kNotNeeded) return "skipped";
  return verdict == kFailed && IsFailure(job.outcome().cause()) ? "failure" : "error";
}

std::string TypeOf(const v1::JobSummary& job) {
  const Verdict verdict = VerdictOn(job);
  if (verdict == kFailed && !CauseName(job.outcome().cause()).empty()) {
    return std::string(CauseName(job.outcome().cause()));
  }
  std::string name(VerdictName(verdict));
  name.front() = static_cast<char>(name.front() - 'a' + 'A');
  return name;
}

std::string StreamElement(const v1::AttemptEnding& attempt, bool standard_error) {
  std::string text;
  for (const v1::AttemptEnding::Tail& tail : attempt.tails()) {
    if (tail.standard_error() != standard_error) continue;
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    if (!tail.container().empty()) text += fmt::format("[container {}]\n", tail.container());
    if (tail.offset() > 0) {
      text += fmt::format(
          "[only the end; `armadactl logs --attempt {} {}` has all {}]\n", attempt.attempt(),
          attempt.id(), HumanBytes(static_cast<std::int64_t>(tail.offset() + tail.data().size())));
    }
    text += WithoutEscapes(WholeLines(tail));
  }
  if (text.empty()) return text;
  return fmt::format("      <{0}>{1}</{0}>\n", standard_error ? "system-err" : "system-out",
                     Xml(text));
}

// What is known of a job from its attempts, as XML.
struct Evidence {
  std::string last_lines;  // Some CI systems show the text of a failure and nothing else.
  std::string elements;
};

std::string EarlierAttempt(const v1::AttemptEnding& attempt, bool flaky) {
  const v1::Outcome& outcome = attempt.outcome();
  const std::string message =
      Xml(fmt::format("attempt {} {}", attempt.attempt(), DescribeOutcome(outcome)));
  return fmt::format(
      "      <{0}{1} type=\"{2}\" message=\"{3}\">\n      <stackTrace>{3}</stackTrace>\n{4}{5}"
      "      </{0}{1}>\n",
      flaky ? "flaky" : "rerun", IsFailure(outcome.cause()) ? "Failure" : "Error",
      CauseName(outcome.cause()), message, StreamElement(attempt, false),
      StreamElement(attempt, true));
}

Evidence EvidenceOf(const v1::JobSummary& job, std::span<const v1::AttemptEnding> attempts) {
  Evidence evidence;
  for (const v1::AttemptEnding& attempt : attempts) {
    if (attempt.attempt() < job.attempts()) {
      evidence.elements += EarlierAttempt(attempt, VerdictOn(job) == kFlaky);
    } else if (attempt.attempt() == job.attempts()) {
      evidence.elements += StreamElement(attempt, false) + StreamElement(attempt, true);
      if (ResultOf(job).empty()) continue;
      evidence.last_lines = Xml(Join(LastLines(attempt, kLinesInFailure), "\n"));
    }
  }
  return evidence;
}

// Failures have first call on the room for output, and plain successes the last.
Status Gather(Client& client, const Tally& tally, std::map<Id, Evidence>& evidence) {
  std::size_t spent = 0;
  std::size_t served = 0;
  for (const Verdict verdict : {kFailed, kFlaky, kUnfinished, kPreempted, kCancelled, kSucceeded}) {
    std::vector<Id> ids = tally.Kept(verdict);
    std::erase_if(ids, [&](Id id) { return tally.Job(id).attempts() == 0; });
    const std::size_t share =
        (kOutputBudget - std::min(spent, kOutputBudget)) / 4 / std::max<std::size_t>(ids.size(), 1);
    for (std::size_t next = 0; next < ids.size(); next += kJobsPerCall) {
      const bool room = spent < kOutputBudget && served < kJobsWithOutput;
      const std::size_t end = std::min(ids.size(), next + kJobsPerCall);
      std::vector<Id> batch;
      for (std::size_t i = next; i < end; ++i) {
        if (room || tally.Job(ids[i]).attempts() > 1) batch.push_back(ids[i]);
      }
      served += batch.size();
      const std::size_t bytes = room ? std::clamp(share, kShortestTail, kLongestTail) : 0;
      ASSIGN_OR_RETURN(Attempts attempts, ReadAttempts(client, batch, bytes, kAttemptsWithOutput));
      for (const Id id : batch) {
        std::vector<v1::AttemptEnding>& own = attempts[id];
        if (spent >= kOutputBudget) {
          for (v1::AttemptEnding& attempt : own) attempt.clear_tails();
        }
        const Evidence& added = evidence[id] = EvidenceOf(tally.Job(id), own);
        spent += added.last_lines.size() + added.elements.size();
      }
    }
  }
  return OkStatus();
}

std::string Case(const v1::JobSummary& job, const std::string& name, const Evidence& evidence) {
  std::string inside;
  const std::string_view result = ResultOf(job);
  if (result == "skipped") {
    inside = fmt::format("      <skipped message=\"{}\"/>\n", Xml(Printable(job.reason())));
  } else if (!result.empty()) {
    const bool ended = VerdictOn(job) != kUnfinished;
    const std::string message =
        ended ? Printable(job.reason()) : "still " + Lower(StateName(job.state()));
    inside = fmt::format(
        "      <{0} type=\"{1}\" message=\"{2}\">{3}{4}{5}</{0}>\n", result, TypeOf(job),
        Xml(message),
        Xml(ended ? DescribeEnd(job)
                  : fmt::format("Job {} was {} when armadactl stopped waiting", job.id(), message)),
        evidence.last_lines.empty() ? "" : "\n\n", evidence.last_lines);
  }
  inside += evidence.elements;
  // Not the job set: its name often changes with each run, and CI compares a case with its past.
  return fmt::format("    <testcase name=\"{}\" classname=\"{}\" time=\"{}\"{}\n", Xml(name),
                     Xml(Printable(job.queue())), Seconds(RunTimeMicros(job)),
                     inside.empty() ? "/>" : ">\n" + inside + "    </testcase>");
}

struct Suite {
  std::vector<Id> jobs;
  std::uint64_t tests = 0;
  std::uint64_t failures = 0;
  std::uint64_t errors = 0;
  std::uint64_t skipped = 0;
  std::int64_t micros = 0;
  std::int64_t submitted_us = 0;

  void Count(const v1::JobSummary& job) {
    const std::string_view result = ResultOf(job);
    if (tests++ == 0) submitted_us = job.submitted_us();
    if (!result.empty()) ++(result == "failure" ? failures : result == "error" ? errors : skipped);
    micros += RunTimeMicros(job);
  }

  std::string Attributes(std::string_view name) const {
    return fmt::format(R"(name="{}" tests="{}" failures="{}" errors="{}" time="{}")",
                       Xml(Printable(name)), tests, failures, errors, Seconds(micros));
  }
};

Status WriteDocument(int fd, const Tally& tally, const std::map<Id, Evidence>& evidence,
                     const std::string& problem) {
  Suite all;
  std::map<std::string, Suite> suites;
  for (const Id id : tally.Kept()) {
    const v1::JobSummary job = tally.Job(id);
    Suite& suite = suites[job.job_set()];
    suite.jobs.push_back(id);
    suite.Count(job);
    all.Count(job);
  }
  if (!problem.empty()) {
    ++all.tests;
    ++all.errors;
  }

  std::string text = fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n",
                                 all.Attributes("armadactl"));
  // GitLab shows only one of the cases that share a name.
  absl::flat_hash_map<std::string, std::uint64_t> uses;
  for (const auto& [job_set, suite] : suites) {
    text +=
        fmt::format("  <testsuite {} skipped=\"{}\" timestamp=\"{}\">\n", suite.Attributes(job_set),
                    suite.skipped, FormatUtc(suite.submitted_us, "%FT%T"));
    for (const Id id : suite.jobs) {
      const v1::JobSummary job = tally.Job(id);
      const std::string title = JobTitle(job);
      std::string name = title;
      while (!uses.try_emplace(name, 1).second) name = fmt::format("{} ({})", title, ++uses[title]);
      const auto found = evidence.find(id);
      text += Case(job, name, found != evidence.end() ? found->second : Evidence());
      if (text.size() >= kBufferBytes) RETURN_IF_ERROR(WriteAll(fd, std::exchange(text, "")));
    }
    text += "  </testsuite>\n";
  }
  if (!problem.empty()) {
    text += fmt::format(
        "  <testsuite {0} skipped=\"0\">\n"
        "    <testcase name=\"wait\" classname=\"armadactl\" time=\"0.000\">\n"
        "      <error type=\"Incomplete\" message=\"{1}\">This report may lack jobs: {1}</error>\n"
        "    </testcase>\n  </testsuite>\n",
        Suite{.tests = 1, .errors = 1}.Attributes("armadactl"), Xml(Printable(problem)));
  }
  return WriteAll(fd, text + "</testsuites>\n");
}

}  // namespace

Status WriteJunit(const std::string& path, Client* client, const Tally& tally,
                  const std::string& problem) {
  std::map<Id, Evidence> evidence;
  if (const Status gathered = client != nullptr ? Gather(*client, tally, evidence) : OkStatus();
      !gathered.ok()) {
    Warn(fmt::format("the report lacks some output and attempts: {}", Message(gathered)));
  }
  const Status status =
      ReplaceReport(path, [&](int fd) { return WriteDocument(fd, tally, evidence, problem); });
  if (status.ok()) return OkStatus();
  return FailedPrecondition("--junit {}: {}", Printable(path), Message(status));
}

}  // namespace armada
