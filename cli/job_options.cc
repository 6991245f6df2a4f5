#include "cli/job_options.h"

#include <array>
#include <chrono>
#include <utility>

#include "cli/input.h"
#include "cli/priority.h"
#include "cli/ui/terminal.h"
#include "core/api/codec/unicode.h"
#include "core/base/text.h"
#include "core/base/time.h"
#include "core/scheduler/policy.h"
#include "core/spec/annotations.h"
#include "core/spec/array.h"
#include "core/spec/expansion.h"
#include "core/spec/limits.h"
#include "core/spec/namespaces.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

// Longer than Armada's one second: a command may have files to clean up.
constexpr std::int64_t kDefaultGraceSeconds = 5;

StatusOr<std::int64_t> WholeSeconds(std::string_view flag, const std::string& text) {
  const StatusOr<Duration> duration = ParseDuration(text);
  RETURN_IF_ERROR(WithContext(duration.status(), flag));
  return std::chrono::ceil<std::chrono::seconds>(*duration).count();
}

Status AddEnvironment(const std::vector<std::string>& entries, k8s::Container& container) {
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos || equals == 0) {
      return InvalidArgument("--env: '{}' is not of the form NAME=VALUE", Excerpt(entry));
    }
    k8s::EnvVar& variable = *container.add_env();
    variable.set_name(entry.substr(0, equals));
    variable.set_value(EscapeReferences(entry.substr(equals + 1)));
  }
  return OkStatus();
}

Status AddResources(const JobOptions& options, k8s::ResourceRequirements& resources) {
  if (!options.gpu.empty() && ParseInt(options.gpu).value_or(-1) < 0) {
    return InvalidArgument("--gpu: '{}' is not a count; write a whole number",
                           Excerpt(options.gpu));
  }
  // A limit is its own request. Cpu is only reserved, so that a job can use what is idle.
  if (!options.cpu.empty())
    (*resources.mutable_requests())[std::string(kCpu)].set_string(options.cpu);
  if (!options.memory.empty()) {
    (*resources.mutable_limits())[std::string(kMemory)].set_string(options.memory);
  }
  if (!options.gpu.empty())
    (*resources.mutable_limits())[std::string(kGpu)].set_string(options.gpu);
  return OkStatus();
}

Status AddPlacement(const JobOptions& options, api::JobSubmitRequestItem& job) {
  std::vector<std::string> labels = options.node_selector;
  if (!options.pool.empty()) labels.push_back(fmt::format("{}={}", kPoolLabel, options.pool));
  for (const std::string& label : labels) {
    const std::size_t equals = label.find('=');
    if (equals == std::string::npos || equals == 0) {
      return InvalidArgument("--node-selector: '{}' is not of the form KEY=VALUE", Excerpt(label));
    }
    const std::string value = Printable(label.substr(equals + 1));
    auto& selector = *job.mutable_pod_spec()->mutable_nodeselector();
    const auto entry = selector.insert({Printable(label.substr(0, equals)), value}).first;
    if (entry->second == value) continue;
    return InvalidArgument("--node-selector: no node's {} can be both '{}' and '{}'; give one",
                           Excerpt(entry->first), Excerpt(entry->second), Excerpt(value));
  }

  RETURN_IF_ERROR(WithContext(CheckNamespace(options.kubernetes_namespace), "--namespace"));
  job.set_namespace_(options.kubernetes_namespace);
  return OkStatus();
}

void AddArrayAndParents(const JobOptions& options, api::JobSubmitRequestItem& job) {
  const auto annotate = [&](std::string_view key, std::string_view text) {
    (*job.mutable_annotations())[std::string(key)] = IsUtf8(text) ? text : Printable(text);
  };
  if (!options.array.empty()) annotate(annotation::kArray, options.array);
  if (!options.each_line.empty()) annotate(annotation::kArrayItems, "");
  if (!options.max_running.empty()) annotate(annotation::kMaxRunning, options.max_running);
  if (!options.after.empty()) annotate(annotation::kAfter, Join(options.after, ","));
  if (!options.after_any.empty()) annotate(annotation::kAfterAny, Join(options.after_any, ","));
  if (!options.after_failure.empty()) {
    annotate(annotation::kAfterFailure, Join(options.after_failure, ","));
  }
  if (!options.run_if.empty()) annotate(annotation::kRunIf, options.run_if);
}

// Only a whole word is replaced, so an item is always one argument and never part of a script.
std::string CommandWord(const JobOptions& options, const std::string& word) {
  if (options.each_line.empty()) return EscapeReferences(word);
  if (word == "{}") return fmt::format("$({})", kArrayItemVariable);
  if (word == "{{}}") return "{}";
  if (word.find("{}") != std::string::npos) {
    Warn(
        fmt::format("the {{}} in '{}' stays as it is: only a whole word becomes the line; in a "
                    "script, use \"${}\"",
                    Excerpt(word), kArrayItemVariable));
  }
  return EscapeReferences(word);
}

}  // namespace

void JobOptions::AddTo(Command& command) {
  command.Heading("Job options")
      .Option("--queue", "NAME", queue, "The queue, created on first use (default: default)")
      .Option("--job-set", "NAME", job_set, "The group to wait for it by (default: default)")
      .Option("--name", "NAME", name, "What to call it in listings")
      .Option("--cpu", "N", cpu, "Cpus to reserve, such as 2 or 500m (default: 1)")
      .Option("--memory", "QUANTITY", memory, "Memory to reserve and be held to, such as 4Gi")
      .Option("--gpu", "N", gpu, "GPUs to reserve")
      .Option("--priority", "N", priority, "Its place in the queue; lower goes first (default: 0)")
      .Option("--priority-class", "NAME", priority_class, "Its class (default: the server's)")
      .Option("--time-limit", "DURATION", time_limit, "Stop it after this long, such as 20m")
      .Option("--grace-period", "DURATION", grace_period, "From TERM to KILL (default: 5s)")
      .Option("--retries", "N", retries, "Run it again if it fails, up to N times (default: 0)")
      .Repeated("--env", "NAME=VALUE", environment, "Set a variable; may be repeated")
      .Option("--image", "IMAGE", image,
              "Run it in this image: with podman or docker, or as a pod");
  command.Heading("Where it runs")
      .Option("--pool", "NAME", pool, "Only in this pool")
      .List("--node-selector", "KEY=VALUE,...", node_selector, "Only on nodes with these labels")
      .Option("--namespace", "NAME", kubernetes_namespace, "Its pod's (default: default)");
  workspace.AddTo(command);
  command.Heading("Arrays and dependencies")
      .Option("--array", "RANGES", array,
              "A job for each index, as in 1-100, 0-90:10 or 1,5,9; see $ARMADA_ARRAY_INDEX")
      .Option("--each-line", "FILE", each_line,
              "A job for each line, which replaces the word {} and is $ARMADA_ARRAY_ITEM")
      .Option("--max-running", "N", max_running, "Run at most so many of the array at once")
      .Repeated("--after", "JOBS", after,
                "Wait for these to succeed: ids, array:ID, or names in the job set")
      .Repeated("--after-any", "JOBS", after_any, "Wait for these to end, in any way")
      .Repeated("--after-failure", "JOBS", after_failure,
                "Wait for these to end, and run only if one did not succeed")
      .Option("--run-if", "RULE", run_if,
              "Another rule for --after, such as at-least-one-success or all-failed");
}

StatusOr<api::JobSubmitRequest> MakeCommandJob(const JobOptions& options,
                                               const std::vector<std::string>& words) {
  if (words.empty() || words.front().empty())
    return InvalidArgument("there is no command after --");
  if (!IsUtf8(options.name)) return InvalidArgument("--name: the text is not UTF-8");

  api::JobSubmitRequest request;
  request.set_queue(options.queue.empty() ? "default" : options.queue);
  request.set_job_set_id(options.job_set.empty() ? "default" : options.job_set);
  api::JobSubmitRequestItem& job = *request.add_job_request_items();
  auto& annotations = *job.mutable_annotations();
  if (!options.name.empty()) annotations[std::string(annotation::kName)] = options.name;
  if (!options.retries.empty()) {
    annotations[std::string(annotation::kRetries)] = Printable(options.retries);
  }
  AddArrayAndParents(options, job);
  if (!options.priority.empty()) {
    const StatusOr<double> priority = ParsePriority(options.priority);
    RETURN_IF_ERROR(WithContext(priority.status(), "--priority"));
    job.set_priority(*priority);
  }

  k8s::PodSpec& pod = *job.mutable_pod_spec();
  if (!options.priority_class.empty()) pod.set_priorityclassname(options.priority_class);
  if (!options.time_limit.empty()) {
    ASSIGN_OR_RETURN(const std::int64_t seconds, WholeSeconds("--time-limit", options.time_limit));
    pod.set_activedeadlineseconds(seconds);
  }
  std::int64_t grace = kDefaultGraceSeconds;
  if (!options.grace_period.empty()) {
    ASSIGN_OR_RETURN(grace, WholeSeconds("--grace-period", options.grace_period));
  }
  pod.set_terminationgraceperiodseconds(grace);

  k8s::Container& container = *pod.add_containers();
  container.set_name("main");
  for (const std::string& word : words) container.add_command(CommandWord(options, word));
  if (!options.image.empty()) {
    container.set_image(options.image);
    annotations[std::string(annotation::kRuntime)] = "container";
  }
  RETURN_IF_ERROR(AddPlacement(options, job));
  RETURN_IF_ERROR(options.workspace.Annotate(job));
  RETURN_IF_ERROR(AddEnvironment(options.environment, container));
  RETURN_IF_ERROR(AddResources(options, *container.mutable_resources()));

  for (const std::optional<Problem>& problem :
       {ValidateQueueName(request.queue()), ValidateJobSetId(request.job_set_id()),
        ValidateJob(job, Strictness::kLenient)}) {
    if (problem) return InvalidArgument("{}", DescribeOptionProblem(*problem));
  }
  return request;
}

StatusOr<std::string> ReadArrayItems(const JobOptions& options) {
  const std::string& path = options.each_line;
  if (path.empty()) return "";
  StatusOr<std::string> text = ReadInput(path, kMaxJobFileBytes);
  if (!text.ok()) return InvalidArgument("--each-line: {}", Message(text.status()));
  if (text->starts_with("\xFF\xFE") || text->starts_with("\xFE\xFF")) {
    ASSIGN_OR_RETURN(*text, NormalizeText(*text, Diagnostics(path, /*strict=*/false)));
  }
  RETURN_IF_ERROR(WithContext(Array::FromLines(*text).status(), "--each-line " + Excerpt(path)));
  return text;
}

std::string DescribeOptionProblem(const Problem& problem) {
  constexpr auto kFlags = std::to_array<std::pair<std::string_view, std::string_view>>({
      {annotation::kArray, "--array"},
      {annotation::kArrayItems, "--each-line"},
      {annotation::kMaxRunning, "--max-running"},
      {annotation::kAfter, "--after"},
      {annotation::kAfterAny, "--after-any"},
      {annotation::kAfterFailure, "--after-failure"},
      {annotation::kRunIf, "--run-if"},
      {"queue", "--queue"},
      {"jobSetId", "--job-set"},
      {annotation::kName, "--name"},
      {annotation::kRetries, "--retries"},
      {annotation::kOn, "--on"},
      {annotation::kRuntime, "--image"},
      {annotation::kGit, "--git"},
      {annotation::kGitSnapshot, "--git-snapshot"},
      {".image", "--image"},
      {kCpu, "--cpu"},
      {kMemory, "--memory"},
      {kGpu, "--gpu"},
      {"priorityClassName", "--priority-class"},
      {"activeDeadlineSeconds", "--time-limit"},
  });
  for (const auto& [field, flag] : kFlags) {
    if (problem.field.ends_with(field)) return fmt::format("{}: {}", flag, problem.message);
  }
  return problem.message;
}

}  // namespace armada
