#include "daemon/kubernetes/runtime/kubernetes_settings.h"

#include <re2/re2.h>

#include <array>
#include <filesystem>
#include <memory>
#include <utility>

#include "core/base/text.h"
#include "core/config/kubernetes_reader.h"
#include "core/config/section.h"
#include "core/os/system.h"
#include "daemon/kubernetes/objects/names.h"

namespace armada {
namespace {

using Action = PendingPodChecks::Action;
using Rule = PendingPodChecks::Rule;
using std::chrono::minutes;
using std::chrono::seconds;

constexpr std::int64_t kMostConcurrentCreates = 512;

// Those of Armada's executor that have no part to play here.
constexpr auto kIgnoredKeys = std::to_array<std::string_view>(
    {"QPS", "Burst", "etcd", "impersonateUsers", "trackedNodeLabels", "avoidNodeLabelsOnRetry",
     "toleratedTaints", "nodeTypeLabel", "minimumPodAge", "failedPodExpiry", "maxTerminatedPods",
     "podKillTimeout", "stateChecks", "failedPodChecks",
     "minimumResourcesMarkedAllocatedToNonArmadaPodsPerNode",
     "minimumResourcesMarkedAllocatedToNonArmadaPodsPerNodePriority"});

TextTest TestOf(std::shared_ptr<const RE2> pattern, bool inverse) {
  return [pattern = std::move(pattern), inverse](std::string_view text) {
    return RE2::PartialMatch({text.data(), text.size()}, *pattern) != inverse;
  };
}

TextTest Matching(const char* pattern, bool inverse = false) {
  return TestOf(std::make_shared<const RE2>(pattern), inverse);
}

TextTest ReadPattern(const Setting& setting, bool inverse = false) {
  auto pattern = std::make_shared<const RE2>(setting.Text(), RE2::Quiet);
  if (!pattern->ok()) {
    setting.Refuse(fmt::format("{}; write a regular expression in RE2's syntax",
                               Excerpt(pattern->error(), 200)));
  }
  return TestOf(std::move(pattern), inverse);
}

Duration ReadPositive(const Setting& setting, Duration fallback) {
  const Duration period = setting.Period(fallback);
  if (period <= Duration::zero()) setting.Refuse("it is zero; give a time such as 30s");
  return period;
}

Rule ReadRule(const Section& fields, std::string_view pattern_key) {
  const bool fails = fields.Required("action").Choice({"Fail", "Retry"}) == "Fail";
  return {.matches = ReadPattern(fields.Required(pattern_key), fields["inverse"].Bool()),
          .grace = fields["gracePeriod"].Period(),
          .action = fails ? Action::kFail : Action::kRetry};
}

void ReadPendingChecks(const Setting& setting, PendingPodChecks& checks) {
  const Section fields = setting.Map({"deadlineForUpdates", "deadlineForNodeAssignment",
                                      "deadlineForInitContainers", "events", "containerStatuses"});
  checks.deadline_for_updates = fields["deadlineForUpdates"].Period(checks.deadline_for_updates);
  checks.deadline_for_node = fields["deadlineForNodeAssignment"].Period(checks.deadline_for_node);
  checks.deadline_for_init_containers =
      fields["deadlineForInitContainers"].Period(checks.deadline_for_init_containers);

  if (fields["events"].present()) checks.events.clear();
  for (const Setting& item : fields["events"].Items()) {
    const Section rule = item.Map({"name", "regexp", "inverse", "type", "gracePeriod", "action"});
    checks.events.push_back(ReadRule(rule, "regexp"));
    checks.events.back().event_type = rule["type"].Choice({"Warning", "Normal"}, "Warning");
  }
  if (fields["containerStatuses"].present()) checks.containers.clear();
  for (const Setting& item : fields["containerStatuses"].Items()) {
    const Section rule =
        item.Map({"name", "state", "reasonRegexp", "inverse", "gracePeriod", "action"});
    rule["state"].Choice({"Waiting"});
    checks.containers.push_back(ReadRule(rule, "reasonRegexp"));
  }
}

void ReadPodDefaults(const Setting& setting, ObjectOptions& options) {
  const Section fields = setting.Map({"schedulerName", "priorityClassName", "ingress"});
  options.scheduler_name = fields["schedulerName"].Text();
  options.priority_class = ReadObjectName(fields["priorityClassName"]);

  const Section ingress =
      fields["ingress"].Map({"hostnameSuffix", "certNameSuffix", "annotations"});
  IngressOptions& into = options.ingress;
  into.hostname_suffix = ingress["hostnameSuffix"].Name(into.hostname_suffix);
  into.cert_name_suffix = ingress["certNameSuffix"].Text(into.cert_name_suffix);
  for (const Setting& entry : ingress["annotations"].Entries()) {
    into.annotations[entry.key()] = entry.Text();
  }
}

void ReadUsage(const Setting& setting, PodUsageOptions& usage) {
  using Source = PodUsageOptions::Source;
  const Section fields = setting.Map({"source", "sampleInterval", "reportInterval"});
  const std::string_view source = fields["source"].Choice({"metrics", "kubelet", "none"});
  if (source == "metrics") usage.source = Source::kMetricsApi;
  if (source == "kubelet") usage.source = Source::kKubelet;
  if (source == "none") usage.source = Source::kNone;
  usage.sample_interval = ReadPositive(fields["sampleInterval"], usage.sample_interval);
  usage.report_interval = ReadPositive(fields["reportInterval"], usage.report_interval);
}

void ReadCredentials(const Section& fields, const std::string& folder,
                     KubernetesSettings& settings) {
  const std::string given = fields["kubeconfig"].Text();
  std::vector<std::string> paths;
  for (const std::string_view path : Split(given, ':')) {
    if (path.starts_with("~/")) {
      paths.push_back(UserFolder() + std::string(path.substr(1)));
    } else if (!path.empty()) {
      paths.push_back(std::filesystem::path(folder) / path);
    }
  }
  settings.kubeconfig = Join(paths, ":");
  settings.context = fields["context"].Text();
  settings.in_cluster = fields["inCluster"].Bool();
  if (settings.in_cluster && !settings.kubeconfig.empty()) {
    fields["inCluster"].Refuse("kubeconfig is given too; keep one of the two");
  }
}

}  // namespace

KubernetesSettings::KubernetesSettings() {
  fatal_refusals = {Matching("admission webhook"), Matching("namespaces \".*\" not found")};
  pending.events = {
      // What containerd and Docker say of an image that is not to be had.
      {Matching("Failed to pull image.*( failed to pull and unpack image|"
                "code = Unknown desc = Error response from daemon)"),
       seconds(90), Action::kFail, "Warning"},
      // The cluster's scheduler finding no room has a deadline of its own.
      {Matching("nodes are available", /*inverse=*/true), minutes(5), Action::kRetry, "Warning"},
  };
  pending.containers = {
      {Matching("InvalidImageName"), seconds(0), Action::kFail},
      {Matching("ImagePullBackOff|ErrImagePull"), minutes(15), Action::kRetry},
      {Matching(""), minutes(5), Action::kRetry},
  };
}

KubernetesSettings ReadKubernetesSettings(const Setting& setting, const std::string& folder) {
  const Section fields = setting.Map(
      {"kubeconfig", "context", "inCluster", "owner", "pool", "nodePoolLabel", "nodeSelector",
       "ignoredTaints", "binding", "nodeIdLabel", "podDefaults", "sourceImage", "usage",
       "concurrentCreates", "createTimeout", "fatalPodSubmissionErrors", "pendingPodChecks",
       "stuckTerminatingPodExpiry", "missingNodeExpiry"},
      kIgnoredKeys);
  KubernetesSettings settings;
  ReadCredentials(fields, folder, settings);
  settings.owner = fields["owner"].Name();
  if (LabelValue(settings.owner) != settings.owner) {
    fields["owner"].Refuse("no label can have this value; use up to 63 letters, digits and -_.");
  }

  settings.pool = fields["pool"].Name();
  settings.nodes.pool_label = ReadLabelKey(fields["nodePoolLabel"], settings.nodes.pool_label);
  settings.nodes.node_selector = fields["nodeSelector"].Text();
  for (const Setting& taint : fields["ignoredTaints"].Items()) {
    settings.nodes.ignored_taints.push_back(taint.Name());
  }

  const std::string_view binding = fields["binding"].Choice({"auto", "nodeName", "nodeSelector"});
  if (binding == "nodeName") settings.binding = Binding::kNodeName;
  if (binding == "nodeSelector") settings.binding = Binding::kNodeSelector;
  settings.objects.node_id_label =
      ReadLabelKey(fields["nodeIdLabel"], settings.objects.node_id_label);
  ReadPodDefaults(fields["podDefaults"], settings.objects);
  settings.source_image = fields["sourceImage"].Text();
  ReadUsage(fields["usage"], settings.usage);

  settings.concurrent_creates = fields["concurrentCreates"].Integer(
      static_cast<std::int64_t>(settings.concurrent_creates), 1, kMostConcurrentCreates);
  settings.create_timeout = ReadPositive(fields["createTimeout"], settings.create_timeout);
  if (fields["fatalPodSubmissionErrors"].present()) settings.fatal_refusals.clear();
  for (const Setting& pattern : fields["fatalPodSubmissionErrors"].Items()) {
    settings.fatal_refusals.push_back(ReadPattern(pattern));
  }

  ReadPendingChecks(fields["pendingPodChecks"], settings.pending);
  settings.stuck_terminating =
      ReadPositive(fields["stuckTerminatingPodExpiry"], settings.stuck_terminating);
  settings.missing_node = ReadPositive(fields["missingNodeExpiry"], settings.missing_node);
  return settings;
}

}  // namespace armada
