#include "core/spec/other_files.h"

#include <algorithm>
#include <initializer_list>

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/spec/field_path.h"

namespace armada {
namespace {

std::string TextOf(const YamlNode& map, std::string_view key) {
  const YamlNode* value = map.Find(key);
  return value == nullptr ? "" : value->text;
}

bool HasAny(const YamlNode& map, std::initializer_list<std::string_view> keys) {
  return std::ranges::any_of(keys, [&](auto key) { return FindField(map, key) != nullptr; });
}

std::string DescribeManifest(std::string_view kind) {
  if (kind == "Queue" || kind == "RetryPolicy") {
    return fmt::format("this is a {}, not a job file; give it to `armadactl create -f`",
                       kind == "Queue" ? "queue file" : "retry policy");
  }
  const std::string_view pod = kind == "Pod"       ? "spec"
                               : kind == "CronJob" ? "spec.jobTemplate.spec.template.spec"
                               : kind == "Job" || kind == "Deployment" || kind == "StatefulSet"
                                   ? "spec.template.spec"
                                   : "";
  return fmt::format(
      "this is a Kubernetes {} manifest, not a job file; write queue, jobSetId and jobs, and "
      "put {} under jobs[0].podSpec",
      Excerpt(kind), pod.empty() ? "a pod's spec" : fmt::format("its {}", pod));
}

}  // namespace

std::optional<std::string> RecognizeProgram(std::string_view name, std::string_view first_bytes) {
  const bool binary = first_bytes.starts_with("\177ELF");
  const bool script =
      name.ends_with(".sh") || first_bytes.starts_with("#SBATCH") ||
      (first_bytes.starts_with("#!") &&
       first_bytes.substr(0, first_bytes.find('\n')).find("armadactl") == std::string_view::npos);
  if (!binary && !script) return std::nullopt;
  const bool standard_input = name == "-" || name.starts_with('<');
  const std::string path = standard_input                             ? "./script"
                           : name.find('/') == std::string_view::npos ? "./" + std::string(name)
                                                                      : std::string(name);
  return fmt::format("this is a {}, not a job file; run it with `armadactl submit -- {}`",
                     binary ? "program" : "script", Printable(ShellQuote(path)));
}

std::optional<std::string> RecognizeDocument(const YamlNode& document) {
  if (const std::string kind = TextOf(document, "kind"); !kind.empty()) {
    return DescribeManifest(kind);
  }
  if (HasAny(document, {"submissions"})) {
    return "this is a load-test file for armada-load-tester, not a job file; write queue, jobSetId "
           "and jobs, and put each spec under a job's podSpec";
  }
  if (HasAny(document, {"expectedEvents", "queueConfig", "numBatches", "triggerEvent"})) {
    return "this is a case for Armada's testsuite, not a job file; keep only queue, jobSetId and "
           "jobs";
  }
  if (HasAny(document, {"podSpec", "podSpecs"})) {
    return "this is one job, not a job file; make it an item of a list called jobs";
  }
  if (HasAny(document, {"containers"})) {
    return "this is a pod's spec, not a job file; put it under jobs[0].podSpec";
  }
  if (HasAny(document, {"currentContext", "contexts", "armadaUrl"})) {
    return "this is armadactl's configuration, not a job file; pass it with --config";
  }
  return std::nullopt;
}

}  // namespace armada
