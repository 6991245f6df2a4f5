#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/spec/job_spec.h"

namespace armada {

using Variable = std::pair<std::string_view, std::string>;

// Gives each container those that it does not set itself. They go ahead of its own, which can then
// refer to them as $(NAME). Their values stay text.
void AddVariables(std::span<const Variable> variables, k8s::PodSpec& pod);

}  // namespace armada
