#include "cli/wait_summary.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>

#include "cli/attempts.h"
#include "cli/ui/display.h"
#include "core/base/text.h"

namespace armada {
namespace {

using enum Verdict;

constexpr std::size_t kNameWidth = 40;
constexpr std::size_t kItemWidth = 40;
constexpr std::size_t kTailBytes = 8192;
constexpr std::size_t kTailLines = 10;

struct Part {
  Verdict verdict;
  std::size_t most_jobs;
  bool with_output;
};

// The worst comes last, where it stays on the screen.
constexpr auto kSections = std::to_array<Part>({
    {kNotNeeded, 5, false},
    {kFlaky, 50, false},
    {kSkipped, 10, false},
    {kCancelled, 10, false},
    {kRejected, 10, false},
    {kPreempted, 10, false},
    {kFailed, 50, true},
    {kUnfinished, 10, true},
});

Colour ColourOf(Verdict verdict) {
  if (verdict == kSucceeded || verdict == kNotNeeded) return Colour::kNone;
  return verdict == kFailed || verdict == kRejected ? Colour::kRed : Colour::kYellow;
}

// The reason, less a first word that the verdict has already said.
std::string ReasonOf(const v1::JobSummary& job, Verdict verdict) {
  const std::string said = fmt::format("{}: ", VerdictName(verdict));
  return Displayable(job.reason().substr(job.reason().starts_with(said) ? said.size() : 0));
}

std::string Explain(const v1::JobSummary& job, Verdict verdict) {
  if (verdict == kFlaky) return fmt::format("succeeded on attempt {}", job.attempts());
  std::string text =
      verdict == kUnfinished ? Lower(StateName(job.state())) : ReasonOf(job, verdict);
  if (!job.waiting().empty()) text += ": " + Displayable(job.waiting());
  std::vector<std::string> details;
  if (job.started_us() != 0) details.push_back(RunTime(job));
  if (job.attempts() > 1) details.push_back(fmt::format("attempt {}", job.attempts()));
  if (IsElsewhere(job.executor())) details.push_back("on " + Displayable(job.node()));
  return details.empty() ? text : fmt::format("{} ({})", text, Join(details, ", "));
}

// Of unfinished jobs, those that run say more than those that wait.
std::vector<Id> Listed(const Tally& tally, const Part& section) {
  std::vector<Id> ids = tally.Kept(section.verdict);
  if (section.verdict == kUnfinished) {
    std::ranges::stable_partition(ids, [&](Id id) { return tally.Job(id).state() != api::QUEUED; });
  }
  ids.resize(std::min(ids.size(), section.most_jobs));
  return ids;
}

std::string Details(const std::vector<v1::AttemptEnding>& attempts, const Part& section) {
  std::string text;
  if (section.verdict == kFlaky && attempts.size() > 1) {
    const v1::AttemptEnding& before = attempts[attempts.size() - 2];
    text = fmt::format("; attempt {} {}", before.attempt(),
                       Displayable(DescribeOutcome(before.outcome())));
  }
  if (!section.with_output) return text;
  for (const std::string& line : LastLines(attempts.back(), kTailLines)) {
    text += line.empty() ? "\n  |" : "\n  | " + line;
  }
  return text;
}

}  // namespace

std::string VerdictLine(const v1::JobSummary& job, int fd) {
  const Verdict verdict = VerdictOn(job);
  std::string name(VerdictName(verdict));
  absl::AsciiStrToUpper(&name);
  return fmt::format("{}  {}  {}  {}", Paint(name, ColourOf(verdict), fd),
                     JobTitle(job, kNameWidth, kItemWidth), Printable(job.id()),
                     Explain(job, verdict));
}

std::string ClosingSummary(Client* client, const Tally& tally, int fd) {
  std::string text;
  for (const Part& section : kSections) {
    const std::vector<Id> ids = Listed(tally, section);
    Attempts attempts;
    if (client != nullptr && (section.with_output || section.verdict == kFlaky)) {
      StatusOr<Attempts> read = ReadAttempts(*client, ids, kTailBytes, section.with_output ? 1 : 0);
      if (read.ok()) {
        attempts = *std::move(read);
      } else {
        Warn(fmt::format("the summary lacks the jobs' output: {}", Message(read.status())));
        client = nullptr;
      }
    }
    for (const Id id : ids) {
      text += VerdictLine(tally.Job(id), fd);
      if (const auto found = attempts.find(id); found != attempts.end()) {
        text += Details(found->second, section);
      }
      text += '\n';
    }
    if (const std::uint64_t more = tally.count(section.verdict) - ids.size(); more > 0) {
      text += fmt::format("...and {} more {}; `armadactl get jobs` lists them\n", more,
                          VerdictName(section.verdict));
    }
  }
  return text + Paint(tally.Summary(), tally.AllSucceeded() ? Colour::kGreen : Colour::kRed, fd) +
         '\n';
}

}  // namespace armada
