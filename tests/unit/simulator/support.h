#pragma once

#include <string>
#include <string_view>

#include "core/simulator/read.h"

namespace armada {

template <typename Part>
StatusOr<Part> ReadText(std::string_view text,
                        StatusOr<Part> (*read)(const YamlNode&, Diagnostics&)) {
  ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(text, "f"));
  Diagnostics diagnostics("f", /*strict=*/true);
  return read(*root, diagnostics);
}

// One cluster, with `more` among the keys of the file.
inline std::string Nodes(int number, int cpus, std::string_view more = "") {
  return fmt::format(
      "clusters: [{{name: c, pool: p, nodeTemplates: [{{number: {}, totalResources: "
      "{{resources: {{cpu: {}}}}}}}]}}]\n{}",
      number, cpus, more);
}

// A template on a line of its own, with `more` among its keys.
inline std::string Jobs(int number, int cpus, std::string_view runtime,
                        std::string_view more = "") {
  return fmt::format(
      "  - {{number: {}, requirements: {{resourceRequirements: {{requests: {{cpu: {}}}}}}}, "
      "runtimeDistribution: {{minimum: {}}}, {}}}\n",
      number, cpus, runtime, more);
}

// Takes two lines before its templates.
inline std::string QueueOf(std::string_view name, std::string_view templates, double weight = 1) {
  return fmt::format("- name: {}\n  jobTemplates:\n{}  weight: {}\n", name, templates, weight);
}

}  // namespace armada
