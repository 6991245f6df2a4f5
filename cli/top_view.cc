#include "cli/top_view.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "cli/ui/display.h"
#include "cli/ui/progress.h"
#include "cli/ui/table.h"
#include "core/base/amounts.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Lines = std::vector<std::string>;
using Width = std::optional<std::size_t>;

constexpr std::size_t kGaugeWidth = 20;
constexpr std::size_t kWhole = 1000;

struct Totals {
  std::uint64_t running = 0;
  std::uint64_t queued = 0;
  std::uint64_t blocked = 0;
  std::uint64_t remote = 0;
};

Totals TotalsOf(const v1::Overview& overview) {
  Totals totals;
  for (const v1::Overview::Queue& queue : overview.queues()) {
    totals.running += queue.running();
    totals.queued += queue.queued();
    totals.blocked += queue.blocked();
    totals.remote += queue.remote();
  }
  return totals;
}

std::string Fitted(std::string_view text, Width width) {
  return Shorten(Displayable(text), width.value_or(kWhole));
}

// A name in a column that is not the last, which must leave room for the others.
std::string Name(std::string_view name, Width width) {
  return Fitted(name, width ? Width(std::max<std::size_t>(*width / 5, 10)) : width);
}

std::string Number(std::string_view resource, std::int64_t amount) {
  const std::string text = HumanAmount(resource, amount);
  return text.substr(0, text.find(' '));
}

std::string Headline(const v1::Overview& overview, const std::string& server, Width width) {
  const Totals totals = TotalsOf(overview);
  std::string counts = fmt::format("{} running, {} queued", totals.running, totals.queued);
  if (totals.blocked > 0) counts += fmt::format(", {} blocked", totals.blocked);
  if (totals.remote > 0) counts += fmt::format(", {} remote", totals.remote);
  if (const std::uint32_t away = overview.executors() - overview.connected_executors(); away > 0) {
    counts += fmt::format("; {} of {} away", away, Count(overview.executors(), "executor"));
  }
  const std::string whole =
      fmt::format("{}  {}  {}", Displayable(server), FormatLocal(overview.time_us()), counts);
  return Fitted(DisplayWidth(whole) <= width.value_or(kWhole) ? whole : counts, width);
}

Lines PoolLines(const v1::Overview& overview, Width width) {
  Table table({{"POOL", overview.pools_size() == 1 ? 2 : 0},
               {"NODES", 3, true},
               {"RESOURCE"},
               {"USED", 0, true},
               {"TOTAL", 0, true},
               {"LOAD", 1}});
  for (const v1::Overview::Pool& pool : overview.pools()) {
    const bool all_ready = pool.unready_nodes() == 0;
    const Table::Cell nodes = {
        all_ready ? std::to_string(pool.nodes())
                  : fmt::format("{}/{}", pool.nodes() - pool.unready_nodes(), pool.nodes()),
        all_ready ? Colour::kNone : Colour::kYellow};
    for (const v1::DaemonStatus::Resource& use : pool.resources()) {
      const double fraction = static_cast<double>(use.used()) /
                              static_cast<double>(std::max<std::int64_t>(use.capacity(), 1));
      table.AddRow({{Name(pool.name(), width)},
                    nodes,
                    {use.name()},
                    {Number(use.name(), use.used())},
                    {Number(use.name(), use.capacity())},
                    {Gauge(fraction, width.value_or(kWhole) < 70 ? kGaugeWidth / 2 : kGaugeWidth),
                     Colour::kCyan}});
    }
  }
  return table.Lines(width);
}

// With several pools, a figure for each.
std::string Shares(const v1::Overview::Queue& queue, double (v1::Overview::Share::*part)() const) {
  std::vector<std::string> figures;
  figures.reserve(queue.shares_size());
  for (const v1::Overview::Share& share : queue.shares()) {
    figures.push_back(fmt::format("{}{:.0f}%", queue.shares_size() > 1 ? share.pool() + ":" : "",
                                  (share.*part)() * 100));
  }
  return Join(figures, " ");
}

Lines QueueLines(const v1::Overview& overview, std::size_t most, Width width) {
  Table table({{"QUEUE"},
               {"FACTOR", 5, true},
               {"SHARE", 1, true},
               {"FAIR", 2, true},
               {"RUNNING", 0, true},
               {"QUEUED", 0, true},
               {"BLOCKED", TotalsOf(overview).blocked > 0 ? 3 : 6, true},
               {"NEXT JOB WAITS BECAUSE", 4}});
  for (int i = 0; i < overview.queues_size() && std::cmp_less(i, most); ++i) {
    const v1::Overview::Queue& queue = overview.queues(i);
    const Colour colour = queue.cordoned() ? Colour::kYellow : Colour::kNone;
    const bool only_cordon = queue.cordoned() && queue.waiting_reason().empty();
    table.AddRow({{Name(queue.name(), width), colour},
                  {fmt::format("{:g}", queue.priority_factor())},
                  {Shares(queue, &v1::Overview::Share::held)},
                  {Shares(queue, &v1::Overview::Share::fair)},
                  {std::to_string(queue.running())},
                  {std::to_string(queue.queued())},
                  {std::to_string(queue.blocked())},
                  {only_cordon ? "the queue is cordoned" : queue.waiting_reason(), colour}});
  }
  Lines lines = table.Lines(width);
  if (std::cmp_greater(overview.queues_size(), most)) {
    lines.push_back(Fitted("...and " + Count(overview.queues_size() - most, "more queue"), width));
  }
  return lines;
}

Lines JobLines(const v1::Overview& overview, std::size_t first, std::size_t most, Width width) {
  Table table({{"ID", 3},
               {"QUEUE", 2},
               {"JOB SET", 4},
               {"STATE"},
               {"TIME", 1, true},
               {"CPU", 5, true},
               {"MEMORY", 6, true},
               {"NODE", 7},
               {"NAME"}});
  const std::size_t end = std::min<std::size_t>(overview.jobs_size(), first + most);
  for (std::size_t i = first; i < end; ++i) {
    const v1::Overview::Job& row = overview.jobs(static_cast<int>(i));
    const v1::JobSummary& job = row.summary();
    const std::int64_t since = job.started_us() != 0 ? job.started_us() : job.submitted_us();
    table.AddRow({{job.id()},
                  {Name(job.queue(), width)},
                  {Name(job.job_set(), width)},
                  {StateName(job.state()), StateColour(job.state())},
                  {since == 0 ? "" : WholeDuration(Duration(overview.time_us() - since))},
                  {Number("cpu", row.millicpus())},
                  {row.memory_bytes() > 0 ? HumanBytes(row.memory_bytes()) : ""},
                  {Name(row.node(), width)},
                  {ListedName(job)}});
  }
  return table.Lines(width);
}

void AddSection(Lines& lines, Lines section) {
  if (section.size() < 2) return;  // Titles alone.
  lines.emplace_back();
  if (ShowsColour(STDOUT_FILENO)) section.front() = "\x1b[1m" + section.front() + "\x1b[0m";
  lines.insert(lines.end(), section.begin(), section.end());
}

std::uint64_t JobsInAll(const v1::Overview& overview) {
  const Totals totals = TotalsOf(overview);
  return std::max<std::uint64_t>(totals.running + totals.queued + totals.blocked + totals.remote,
                                 overview.jobs_size());
}

}  // namespace

std::vector<std::string> WholeOverview(const v1::Overview& overview, const std::string& server,
                                       std::optional<std::size_t> width) {
  Lines lines = {Headline(overview, server, width)};
  AddSection(lines, PoolLines(overview, width));
  AddSection(lines, QueueLines(overview, overview.queues_size(), width));
  AddSection(lines, JobLines(overview, 0, overview.jobs_size(), width));
  if (const std::uint64_t more = JobsInAll(overview) - overview.jobs_size(); more > 0) {
    lines.push_back(Fitted(
        fmt::format("...and {}; `armadactl get jobs` lists them", Count(more, "more job")), width));
  }
  return lines;
}

TopFrame OverviewOnScreen(const v1::Overview& overview, const std::string& server,
                          Screen::Size size, std::size_t first_job, const std::string& warning) {
  TopFrame frame{.lines = {Headline(overview, server, size.columns)}};
  Lines& lines = frame.lines;
  // Pools get up to a quarter of the rows, queues a third, and jobs the rest.
  Lines pools = PoolLines(overview, size.columns);
  pools.resize(std::min(pools.size(), size.rows < 16 ? 0 : size.rows / 4));
  AddSection(lines, std::move(pools));
  const std::size_t queue_rows = std::max<std::size_t>(size.rows / 3, 3) - 1;
  const bool all_queues = std::cmp_less_equal(overview.queues_size(), queue_rows);
  AddSection(lines, QueueLines(overview, queue_rows - (all_queues ? 0 : 1), size.columns));

  constexpr std::size_t kBesideJobs = 3;  // A gap, the titles and the legend.
  const std::size_t jobs = overview.jobs_size();
  frame.job_rows = size.rows - std::min(size.rows, lines.size() + kBesideJobs);
  frame.first_job = std::min(first_job, jobs - std::min(jobs, frame.job_rows));
  AddSection(lines, JobLines(overview, frame.first_job, frame.job_rows, size.columns));

  lines.resize(std::max<std::size_t>(size.rows, 2) - 1);
  if (lines.size() == size.rows) return frame;
  std::string legend = "q quits";
  if (const std::size_t shown = std::min(jobs - frame.first_job, frame.job_rows); shown > 0) {
    legend += fmt::format("  jobs {}-{} of {}", frame.first_job + 1, frame.first_job + shown,
                          JobsInAll(overview));
    const std::string keys = "  up, down, PgUp, PgDn scroll";
    const bool more = frame.first_job > 0 || shown < jobs;
    if (more && legend.size() + keys.size() <= size.columns) legend += keys;
  }
  lines.push_back(Paint(Fitted(warning.empty() ? legend : warning, size.columns),
                        warning.empty() ? Colour::kNone : Colour::kYellow, STDOUT_FILENO));
  return frame;
}

}  // namespace armada
