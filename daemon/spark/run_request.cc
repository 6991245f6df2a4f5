#include "daemon/spark/run_request.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "core/spec/workspace.h"

namespace armada {
namespace {

constexpr std::size_t kMaxTasks = 100;
constexpr std::size_t kMaxRunNameBytes = 4096;
constexpr std::int64_t kMaxTimeoutSeconds = std::numeric_limits<std::int32_t>::max();
constexpr const char* kOnlyTaskKey = "main";

// The keys of a task, which the legacy form has at the top. Its kind is checked apart.
constexpr auto kTaskKeys = std::to_array<std::string_view>(
    {"new_cluster", "existing_cluster_id", "libraries", "timeout_seconds", "spark_jar_task",
     "spark_python_task", "spark_submit_task", "email_notifications", "webhook_notifications",
     "notification_settings", "health"});

Section ReadKeys(const Setting& setting, Keys own) {
  std::vector<std::string_view> keys(own);
  keys.insert(keys.end(), kTaskKeys.begin(), kTaskKeys.end());
  return ReadRequestKeys(setting, keys);
}

Duration ReadTimeout(const Setting& setting) {
  // As in "3600.0", which is what Airflow makes of a timedelta's total_seconds().
  const std::chrono::duration<double> seconds(setting.Number(0, 0, kMaxTimeoutSeconds));
  return std::chrono::ceil<Duration>(seconds);
}

void ReadGitSource(const Setting& setting, SparkRequest& request) {
  if (!setting.present()) return;
  const Section fields =
      setting.Map({"git_url", "git_provider", "git_branch", "git_tag", "git_commit"});
  request.git_url = ReadLiteral(fields.Required("git_url"));
  static const RE2 url("(?:https?|git)://[^[:space:][:cntrl:]]+");
  if (!RE2::FullMatch(request.git_url, url)) {
    fields["git_url"].Refuse("the server fetches only over https, http and git; use such a URL");
  }
  // Such a password could not be told from the rest, and would be shown.
  static const RE2 unescaped("://[^/@]*:[^/@]*[^0-9/@][^/@]*/.*@");
  if (RE2::PartialMatch(request.git_url, unescaped)) {
    fields["git_url"].Refuse("its password has a /; write that as %2F");
  }
  int refs = 0;
  for (const auto& [key, prefix] :
       {std::pair("git_branch", "refs/heads/"), std::pair("git_tag", "refs/tags/"),
        std::pair("git_commit", "")}) {
    if (fields[key].Text().empty()) continue;
    ++refs;
    request.git_ref = prefix + fields[key].Name();
  }
  if (refs != 1) setting.Refuse("give exactly one of git_branch, git_tag and git_commit");
  if (!fields["git_commit"].Text().empty() && !IsCommitId(request.git_ref)) {
    fields["git_commit"].Refuse("this is no whole commit; write all 40 digits");
  }
}

SparkClusterSpec ChooseCluster(const Setting& task, const Section& fields,
                               const SparkSettings& settings) {
  const Setting existing = fields["existing_cluster_id"];
  if (existing.Text().empty() != fields["new_cluster"].present()) {
    task.Refuse("give either a new_cluster or an existing_cluster_id");
  }
  if (existing.Text().empty()) return ReadSparkCluster(fields["new_cluster"]);
  const auto known = settings.clusters.find(existing.Text());
  if (known != settings.clusters.end()) return known->second;
  existing.Refuse(fmt::format(
      "there is no cluster '{}'; give a new_cluster, or have this id added to spark.clusters",
      Excerpt(existing.Text())));
  return {};
}

void AddTask(std::string key, const Setting& setting, const Section& fields,
             const SparkSettings& settings, SparkRequest& request) {
  SparkTaskRequest task{.key = std::move(key), .run_if = "ALL_SUCCESS"};
  // First, since a notebook on an unknown cluster is no better on a known one.
  SparkConf added;
  task.application = ReadSparkApplication(setting, fields, !request.git_url.empty(), added);
  task.cluster = ChooseCluster(setting, fields, settings);

  if (settings.as_processes && !task.cluster.image.empty()) {
    setting.Refuse("Spark runs as processes here, and no image would be used; remove docker_image");
  }
  for (const std::string& type : {task.cluster.node_type, task.cluster.driver_node_type}) {
    if (type.empty() || settings.node_types.contains(type)) continue;
    setting.Warn(
        fmt::format("spark.nodeTypes has no {}, so the usual size applies", Excerpt(type)));
  }

  SparkConf& conf = task.cluster.conf;
  conf.insert(settings.conf.begin(), settings.conf.end());
  for (const auto& [name, value] : added) {
    const bool is_list = name.starts_with("spark.jars") && !name.starts_with("spark.jars.ivy");
    conf[name] = is_list && conf.contains(name) ? conf[name] + "," + value : value;
  }
  if (task.cluster.workers > settings.max_workers) {
    setting.Refuse(fmt::format("a cluster has at most {} (spark.maxWorkers); ask for fewer",
                               Count(settings.max_workers, "worker")));
  }
  if (const std::string& queue = task.cluster.queue; !queue.empty()) {
    if (!request.queue.empty() && request.queue != queue) {
      setting.Refuse("its armada_queue is not that of an earlier task; give a run one queue");
    }
    request.queue = queue;
  }
  request.tasks.push_back(std::move(task));
}

void ReadTasks(ConfigReader& reader, const Setting& list, const SparkSettings& settings,
               SparkRequest& request) {
  const std::vector<Setting> items = list.Items();
  if (items.empty() || items.size() > kMaxTasks) {
    return list.Refuse(
        fmt::format("it has {}; give 1 to {}", Count(items.size(), "task"), kMaxTasks));
  }
  static const RE2 key_form("[A-Za-z0-9_-]{1,100}");
  std::vector<std::string> keys;
  std::vector<Setting> dependencies;
  for (const Setting& item : items) {
    const YamlNode* given = item.present() ? item.node()->Find("task_key") : nullptr;
    const Setting setting =
        given == nullptr
            ? item
            : reader.Root(*item.node(), fmt::format("tasks[{}]", Excerpt(given->text)));
    const Section fields =
        ReadKeys(setting, {"task_key", "depends_on", "run_if", "description", "disabled"});
    if (fields["disabled"].Bool()) fields["disabled"].Refuse("it would run; leave the task out");
    const std::string key = fields.Required("task_key").Text();
    if (!RE2::FullMatch(key, key_form)) {
      fields["task_key"].Refuse("write 1 to 100 letters, digits, - and _");
    }
    if (std::ranges::count(keys, key) > 0)
      fields["task_key"].Refuse("two tasks have it; rename one");
    keys.push_back(key);
    AddTask(key, setting, fields, settings, request);
    request.tasks.back().timeout = ReadTimeout(fields["timeout_seconds"]);
    request.tasks.back().run_if =
        fields["run_if"].Choice({"ALL_SUCCESS", "AT_LEAST_ONE_SUCCESS", "NONE_FAILED", "ALL_DONE",
                                 "AT_LEAST_ONE_FAILED", "ALL_FAILED"},
                                "ALL_SUCCESS");
    dependencies.push_back(fields["depends_on"]);
  }

  for (std::size_t i = 0; i < items.size(); ++i) {
    std::set<std::size_t> parents;
    for (const Setting& item : dependencies[i].Items()) {
      const Setting parent = item.Map({"task_key"}).Required("task_key");
      parent.RequireKnown(parent.Text(), "task", keys);
      const auto found = std::ranges::find(keys, parent.Text());
      if (found != keys.end()) parents.insert(found - keys.begin());
    }
    request.tasks[i].depends_on.assign(parents.begin(), parents.end());
  }
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (std::ranges::binary_search(AncestorsOf(request.tasks, i), i)) {
      dependencies[i].Refuse("the task would wait for itself; break the cycle");
    }
  }
}

}  // namespace

StatusOr<SparkRequest> ReadSparkRequest(std::string_view text, std::string_view name,
                                        const SparkSettings& settings) {
  if (text.size() > kMaxSparkRequestBytes) {
    return InvalidArgument("a run is described in at most {}; pass large data in a file",
                           HumanBytes(kMaxSparkRequestBytes));
  }
  ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(text, name));
  Diagnostics diagnostics(name, /*strict=*/false);
  ConfigReader reader(diagnostics);
  const Setting whole = reader.Root(*root);
  const Section fields = ReadKeys(whole, {"run_name", "tasks", "idempotency_token", "git_source",
                                          "queue", "access_control_list", "performance_target"});
  SparkRequest request{.name = fields["run_name"].Text(),
                       .token = fields["idempotency_token"].Text(),
                       .timeout = ReadTimeout(fields["timeout_seconds"])};
  if (request.name.size() > kMaxRunNameBytes) {
    fields["run_name"].Refuse(
        fmt::format("it is too long; give at most {} bytes", kMaxRunNameBytes));
  }
  if (request.token.size() > kMaxSparkTokenBytes) {
    fields["idempotency_token"].Refuse(
        fmt::format("it is too long; give at most {} characters", kMaxSparkTokenBytes));
  }
  ReadGitSource(fields["git_source"], request);
  if (fields["tasks"].present()) {
    for (const char* key : {"spark_jar_task", "spark_python_task", "spark_submit_task",
                            "notebook_task", "new_cluster", "existing_cluster_id", "libraries"}) {
      const YamlNode* given = fields[key].node();
      if (given == nullptr || (given->kind == YamlNode::Kind::kList && given->items.empty()))
        continue;
      fields[key].Refuse("the run has `tasks`; move this into one");
    }
    ReadTasks(reader, fields["tasks"], settings, request);
  } else {
    AddTask(kOnlyTaskKey, whole, fields, settings, request);
  }
  RETURN_IF_ERROR(reader.status());
  request.warnings = diagnostics.Warnings();
  return request;
}

std::vector<std::size_t> AncestorsOf(const std::vector<SparkTaskRequest>& tasks, std::size_t task) {
  std::set<std::size_t> found;
  for (std::vector<std::size_t> open = {task}; !open.empty();) {
    const std::size_t next = open.back();
    open.pop_back();
    for (const std::size_t parent : tasks[next].depends_on) {
      if (found.insert(parent).second) open.push_back(parent);
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace armada
