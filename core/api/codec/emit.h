#pragma once

// A tree as text. A scalar that is not `quoted` is a number or a boolean, and is written as it is.

#include <string>
#include <string_view>

#include "core/api/codec/yaml.h"

namespace armada {

// On one line, with keys in the tree's order.
std::string EmitJson(const YamlNode& node);

// Block style, keys sorted, ending in a newline.
std::string EmitYaml(const YamlNode& node);

// `text` in double quotes, escaped so that it means the same in JSON and in YAML.
std::string Quote(std::string_view text);

}  // namespace armada
