#pragma once

#include <span>

#include "core/api/codec/diagnostics.h"
#include "core/api/codec/yaml.h"
#include "core/spec/job_spec.h"

namespace armada {

// Maps are merged by key, and lists whose items all have a `name` by that. Anything else replaces
// what was there, and a null removes it.
YamlNode::Ptr MergeYaml(const YamlNode::Ptr& base, const YamlNode::Ptr& over);

// The bundled template with `overrides` merged over it, in order. It has exactly one container.
StatusOr<api::JobSubmitRequestItem> SparkJobTemplate(std::span<const YamlNode::Ptr> overrides,
                                                     Diagnostics& diagnostics);

}  // namespace armada
