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
std::string JsonString(std::string_view text);

// A JSON array of strings.
std::string JsonTexts(const auto& texts) {
  std::string items;
  for (const std::string& text : texts) {
    if (!items.empty()) items += ',';
    items += JsonString(text);
  }
  return "[" + items + "]";
}

}  // namespace armada
