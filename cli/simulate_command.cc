// armadactl simulate

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "cli/cli.h"
#include "cli/ui/table.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/simulator/chart.h"
#include "core/simulator/export.h"
#include "core/simulator/read.h"
#include "core/simulator/sampler.h"
#include "core/simulator/simulation.h"

namespace armada {
namespace {

struct SimulateFlags {
  std::string clusters;
  std::string workloads;
  std::string config;
  std::string output = "text";
  std::string csv;
  std::string svg;
  std::string cycle = "10s";
  std::string until;
  std::string until_minutes;
  std::string seed;
};

// A file that cannot be opened is the user's to mend, whatever the system calls it.
Status AsBadInput(const Status& status, std::string_view flag) {
  return status.ok() ? status : InvalidArgument("{}: {}", flag, Message(status));
}

template <typename Part>
StatusOr<Part> ReadPart(std::string_view flag, const std::string& path,
                        StatusOr<Part> (*read)(const YamlNode&, Diagnostics&)) {
  const StatusOr<std::string> text = ReadFile(path, kMaxScenarioFileBytes);
  RETURN_IF_ERROR(AsBadInput(text.status(), flag));
  ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(*text, path));
  Diagnostics diagnostics(path, /*strict=*/false);
  StatusOr<Part> part = read(*root, diagnostics);
  for (const std::string& warning : diagnostics.Warnings()) Warn(warning);
  return part;
}

StatusOr<std::optional<Duration>> TimeToStop(const SimulateFlags& flags) {
  if (!flags.until.empty() && !flags.until_minutes.empty()) {
    return InvalidArgument("--until and --hardTerminationMinutes mean the same; give only one");
  }
  std::string text = flags.until;
  if (!flags.until_minutes.empty()) {
    const std::optional<std::int64_t> minutes = ParseInt(flags.until_minutes);
    if (!minutes) {
      return InvalidArgument(
          "--hardTerminationMinutes: '{}' is not a whole number; try --until 90s",
          Excerpt(flags.until_minutes));
    }
    if (*minutes > 0) text = flags.until_minutes + "m";
  }
  if (text.empty()) return std::nullopt;
  const StatusOr<Duration> until = ParseDuration(text);
  RETURN_IF_ERROR(WithContext(until.status(), "--until"));
  return *until;
}

StatusOr<Scenario> ScenarioOf(const SimulateFlags& flags) {
  if (flags.clusters.empty() || flags.workloads.empty()) {
    return InvalidArgument(
        "give --clusters FILE and --workloads FILE; see `armadactl simulate --help`");
  }
  const StatusOr<Duration> cycle = ParseDuration(flags.cycle);
  RETURN_IF_ERROR(WithContext(cycle.status(), "--cycle"));
  if (*cycle < std::chrono::milliseconds(1)) {
    return InvalidArgument("--cycle: '{}' is too short; use 1ms or more", Excerpt(flags.cycle));
  }
  const std::optional<std::int64_t> seed = ParseInt(flags.seed);
  if (!flags.seed.empty() && !seed) {
    return InvalidArgument("--seed: '{}' is not a whole number; use one such as 42",
                           Excerpt(flags.seed));
  }

  Scenario scenario{.cycle = *cycle};
  ASSIGN_OR_RETURN(scenario.until, TimeToStop(flags));
  ASSIGN_OR_RETURN(scenario.clusters, ReadPart("--clusters", flags.clusters, ReadClusters));
  ASSIGN_OR_RETURN(scenario.workload, ReadPart("--workloads", flags.workloads, ReadWorkload));
  if (!flags.config.empty()) {
    ASSIGN_OR_RETURN(scenario.policy, ReadPart("--config", flags.config, ReadSimulatedPolicy));
  }
  if (seed) scenario.workload.seed = *seed;
  return scenario;
}

// A buffered file, or nothing if no path was given. A failed write shows at Close.
class OutputFile {
 public:
  // `taken` are the paths that this must not overwrite.
  Status Open(std::string_view flag, const std::string& path, const Command::Words& taken) {
    if (path.empty()) return OkStatus();
    for (const std::string& other : taken) {
      std::error_code missing;
      if (std::filesystem::is_regular_file(path, missing) &&
          std::filesystem::equivalent(path, other, missing)) {
        return InvalidArgument("{}: {} is given for another flag too; choose another file", flag,
                               path);
      }
    }
    StatusOr<Fd> fd = OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    RETURN_IF_ERROR(AsBadInput(fd.status(), flag));
    fd_ = *std::move(fd);
    path_ = path;
    return OkStatus();
  }

  bool is_open() const { return static_cast<bool>(fd_); }

  void Write(std::string_view text) {
    buffer_ += text;
    if (buffer_.size() >= kBufferBytes) Flush();
  }

  Status Close() {
    if (is_open()) Flush();
    fd_.Close();
    return WithContext(status_, path_);
  }

 private:
  static constexpr std::size_t kBufferBytes = std::size_t{64} << 10U;

  void Flush() {
    if (status_.ok()) status_ = WriteAll(fd_.get(), buffer_);
    buffer_.clear();
  }

  Fd fd_;
  std::string path_;
  std::string buffer_;
  Status status_;
};

// One line on a terminal, written over as the simulation goes on.
class ProgressLine {
 public:
  void Show(Duration time, std::int64_t finished, std::int64_t jobs) {
    const auto now = std::chrono::steady_clock::now();
    if (now < due_) return;
    due_ = now + std::chrono::milliseconds(100);
    const std::string line = fmt::format("{}% of {} finished at {}", 100 * finished / jobs,
                                         Count(jobs, "job"), HumanDuration(time));
    const std::size_t columns = std::max<std::size_t>(TerminalWidth(STDERR_FILENO).value_or(0), 20);
    PrintRawError(fmt::format("\r{}\x1b[K", line.substr(0, columns - 1)));
    shown_ = true;
  }

  void Erase() const {
    if (shown_) PrintRawError("\r\x1b[K");
  }

 private:
  std::chrono::steady_clock::time_point due_;
  bool shown_ = false;
};

std::string TimeText(Duration time) {
  return time == Duration::zero() ? "0s" : HumanDuration(time);
}

void PrintResults(const Results& results) {
  PrintField(results.complete ? "Makespan" : "Stopped at", TimeText(results.makespan));
  PrintField("Finished", fmt::format("{} of {}", results.finished, Count(results.jobs, "job")));

  Table pools;
  pools.AddRow({{"POOL"}, {"NODES"}, {"UTILISATION"}});
  for (const PoolResult& pool : results.pools) {
    std::vector<std::string> parts;
    parts.reserve(pool.utilisation.size());
    for (const auto& [resource, fraction] : pool.utilisation) {
      parts.push_back(fmt::format("{} {:.1f}%", resource, 100 * fraction));
    }
    pools.AddRow({{pool.name}, {std::to_string(pool.nodes)}, {Join(parts, ", ")}});
  }
  Print("\n");
  pools.Print();

  Table queues;
  queues.AddRow({{"QUEUE"},
                 {"WEIGHT"},
                 {"JOBS"},
                 {"FINISHED"},
                 {"MEAN WAIT"},
                 {"P50"},
                 {"P90"},
                 {"P99"},
                 {"MAX"},
                 {"PREEMPTED"},
                 {"LAST FINISH"}});
  for (const QueueResult& queue : results.queues) {
    const auto wait = [&](Duration time) { return queue.runs == 0 ? "" : TimeText(time); };
    queues.AddRow({{queue.name},
                   {fmt::format("{:g}", queue.weight)},
                   {std::to_string(queue.jobs)},
                   {std::to_string(queue.finished)},
                   {wait(queue.waits.mean)},
                   {wait(queue.waits.p50)},
                   {wait(queue.waits.p90)},
                   {wait(queue.waits.p99)},
                   {wait(queue.waits.max)},
                   {std::to_string(queue.preemptions)},
                   {queue.finished == 0 ? "" : TimeText(queue.last_finish)}});
  }
  Print("\n");
  queues.Print();
}

StatusOr<int> RunSimulation(const SimulateFlags& flags) {
  ASSIGN_OR_RETURN(const Scenario scenario, ScenarioOf(flags));
  OutputFile csv;
  OutputFile svg;
  RETURN_IF_ERROR(csv.Open("--csv", flags.csv, {flags.clusters, flags.workloads, flags.config}));
  RETURN_IF_ERROR(
      svg.Open("--svg", flags.svg, {flags.clusters, flags.workloads, flags.config, flags.csv}));

  const std::vector<std::string> resources = SampledResources(scenario);
  Chart chart(scenario.cycle);
  ProgressLine progress;
  Observers observers;
  if (csv.is_open()) csv.Write(CsvHeader(resources));
  if (csv.is_open() || svg.is_open()) {
    observers.sample = [&](const Sample& sample) {
      if (csv.is_open()) csv.Write(CsvRow(sample, resources));
      if (svg.is_open()) chart.Add(sample);
    };
  }
  if (TerminalWidth(STDERR_FILENO)) {
    observers.progress = std::bind_front(&ProgressLine::Show, &progress);
  }
  const StatusOr<Results> results = Simulate(scenario, observers);
  progress.Erase();

  // Even after a failure, the files show what led to it.
  if (svg.is_open()) svg.Write(chart.Svg(results.ok() ? results->makespan : Duration()));
  Status written = csv.Close();
  written.Update(svg.Close());
  RETURN_IF_ERROR(results.status());
  if (flags.output == "json") {
    PrintLine("{}", ResultsJson(*results));
  } else {
    PrintResults(*results);
  }
  RETURN_IF_ERROR(written);
  return kSuccess;
}

}  // namespace

void AddSimulateCommand(Cli& cli) {
  auto& flags = cli.Keep<SimulateFlags>();
  cli.root()
      .Sub("simulate", "Play a workload through the scheduler in virtual time")
      .Option("--clusters", "FILE", flags.clusters, "The nodes")
      .Option("--workloads", "FILE", flags.workloads, "The queues and their jobs")
      .Option("--config", "FILE", flags.config, "A scheduling configuration, or a daemon's")
      .Choice("-o,--output", {"text", "json"}, flags.output, "The form of the results")
      .Option("--csv", "FILE", flags.csv, "Write each queue's allocation and shares over time")
      .Option("--svg", "FILE", flags.svg, "Draw each queue's shares over time")
      .Option("--cycle,--schedulerCyclePeriodSeconds", "DURATION", flags.cycle,
              "The time between rounds (default: 10s)")
      .Option("--until", "DURATION", flags.until, "Stop at this virtual time")
      .Option("--hardTerminationMinutes", "N", flags.until_minutes, "The same, in minutes")
      .Option("--seed", "N", flags.seed, "Use this in place of the workload's randomSeed")
      .IgnoredFlag("--enableFastForward")
      .Examples({"armadactl simulate --clusters clusters.yaml --workloads workloads.yaml",
                 "armadactl simulate --clusters c.yaml --workloads w.yaml --svg shares.svg"})
      .Does([&flags] { return RunSimulation(flags); });
}

}  // namespace armada
