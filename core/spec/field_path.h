#pragma once

// Finds in a file's tree the fields that Problems name.

#include <string>
#include <string_view>

#include "core/api/codec/yaml.h"

namespace armada {

// The entry that a decoder takes for the field `name`, or null.
const YamlNode::Entry* FindField(const YamlNode& map, std::string_view name);

struct FieldLocation {
  int line = 0;
  std::string path;  // With podSpecs[0] for podSpec, if that is what the file has.
};

// Where the field at `path` is written or, if it is not, the nearest value that encloses it.
FieldLocation Locate(const YamlNode& root, std::string_view path);

}  // namespace armada
