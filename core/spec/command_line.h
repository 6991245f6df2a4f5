#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/spec/job_spec.h"

namespace armada {

// A container's command and arguments as they would be typed in a shell, for people to read.
std::string CommandLineOf(const k8s::Container& container);
std::string CommandLineOf(std::span<const std::string_view> words);

}  // namespace armada
