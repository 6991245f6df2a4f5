#include "daemon/spark/job_template.h"

#include <algorithm>
#include <utility>

#include "core/api/codec/decode.h"
#include "core/base/text.h"
#include "daemon/spark/bundled.h"

namespace armada {
namespace {

bool IsNamedList(const YamlNode& node) {
  return node.kind == YamlNode::Kind::kList && !node.items.empty() &&
         std::ranges::all_of(node.items, [](const auto& item) { return item->Find("name"); });
}

void MergeEntries(const YamlNode& over, YamlNode& merged) {
  for (const YamlNode::Entry& entry : over.entries) {
    const auto same = std::ranges::find_if(merged.entries, [&](const YamlNode::Entry& each) {
      return EqualsIgnoringCase(each.key, entry.key);
    });
    if (same == merged.entries.end()) {
      merged.entries.push_back(entry);
    } else if (entry.value->kind == YamlNode::Kind::kNull) {
      merged.entries.erase(same);
    } else {
      *same = {entry.key, entry.line, MergeYaml(same->value, entry.value)};
    }
  }
}

void MergeItems(const YamlNode& over, YamlNode& merged) {
  for (const YamlNode::Ptr& item : over.items) {
    const auto same = std::ranges::find_if(merged.items, [&](const YamlNode::Ptr& each) {
      return each->Find("name")->text == item->Find("name")->text;
    });
    if (same == merged.items.end()) {
      merged.items.push_back(item);
    } else {
      *same = MergeYaml(*same, item);
    }
  }
}

}  // namespace

YamlNode::Ptr MergeYaml(const YamlNode::Ptr& base, const YamlNode::Ptr& over) {
  const bool maps = base->kind == YamlNode::Kind::kMap && over->kind == YamlNode::Kind::kMap;
  if (!maps && !(IsNamedList(*base) && IsNamedList(*over))) return over;
  YamlNode merged = *base;
  merged.line = over->line;
  maps ? MergeEntries(*over, merged) : MergeItems(*over, merged);
  return std::make_shared<const YamlNode>(std::move(merged));
}

StatusOr<api::JobSubmitRequestItem> SparkJobTemplate(std::span<const YamlNode::Ptr> overrides,
                                                     Diagnostics& diagnostics) {
  ASSIGN_OR_RETURN(YamlNode::Ptr tree, ParseYaml(kSparkTemplate, "the bundled template"));
  for (const YamlNode::Ptr& over : overrides) tree = MergeYaml(tree, over);
  api::JobSubmitRequestItem job;
  RETURN_IF_ERROR(Decoder(diagnostics).Decode(*tree, job, "spark.template"));
  if (job.pod_spec().containers_size() != 1 || !job.pod_specs().empty()) {
    return diagnostics.Error(tree->line,
                             "spark.template: podSpec has the one container `spark`; use that "
                             "name, and add a sidecar under initContainers");
  }
  job.mutable_pod_spec()->mutable_containers(0)->set_name("spark");
  return job;
}

}  // namespace armada
