#pragma once

// YAML 1.1 and JSON, read into a tree that remembers where each value stood.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace armada {

// Aliases share their anchor's node, and merge keys (<<) are already resolved.
struct YamlNode {
  enum class Kind : std::uint8_t { kNull, kScalar, kList, kMap };
  using Ptr = std::shared_ptr<const YamlNode>;
  struct Entry {
    std::string key;
    int line = 0;  // Of the key.
    Ptr value;
  };

  Kind kind = Kind::kNull;
  bool quoted = false;  // A scalar that can only be text.
  int line = 0;         // From 1.
  std::string text;     // A scalar, as written.
  std::vector<Ptr> items;
  std::vector<Entry> entries;

  // The value of `key`, in any case, or null if this is not a map or lacks the key.
  const YamlNode* Find(std::string_view key) const;
};

// Reads a file of one document, such as a configuration file. An empty one gives a kNull node.
// Errors are kInvalidArgument and begin "<name>:<line>: ".
StatusOr<YamlNode::Ptr> ParseYaml(std::string_view text, std::string_view name);

}  // namespace armada
