#include "core/spec/field_path.h"

#include <cstdint>
#include <optional>

#include "core/api/codec/schema.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Entry = YamlNode::Entry;

const Entry* FindPresent(const YamlNode& map, std::string_view name) {
  const Entry* entry = FindField(map, name);
  return entry != nullptr && entry->value->kind != YamlNode::Kind::kNull ? entry : nullptr;
}

// A key that is the user's own, such as nvidia.com/gpu, may hold dots. It always ends its path.
const Entry* TakeKey(const YamlNode& map, std::string_view& path) {
  for (const Entry& entry : map.entries) {
    if (entry.key != path) continue;
    path = {};
    return &entry;
  }
  const std::string_view name = path.substr(0, path.find_first_of(".["));
  path.remove_prefix(name.size());
  return FindField(map, name);
}

const YamlNode* TakeIndex(const YamlNode& list, std::string_view& path) {
  const std::size_t close = path.find(']');
  if (!path.starts_with('[') || close == std::string_view::npos) return nullptr;
  std::int64_t index = ParseInt(path.substr(1, close - 1)).value_or(-1);
  path.remove_prefix(close + 1);
  for (const YamlNode::Ptr& item : list.items) {
    // The decoder leaves nulls out of a list of maps.
    if (item->kind == YamlNode::Kind::kNull && !path.empty()) continue;
    if (index-- == 0) return item.get();
  }
  return nullptr;
}

std::string AsWritten(const YamlNode& job, std::string_view path) {
  constexpr std::string_view kPod = "podSpec";
  if (path.substr(0, path.find('.')) == kPod && FindPresent(job, kPod) == nullptr) {
    const Entry* pods = FindField(job, "podSpecs");
    if (pods != nullptr && !pods->value->items.empty()) {
      return "podSpecs[0]" + std::string(path.substr(kPod.size()));
    }
  }
  return std::string(path);
}

}  // namespace

const Entry* FindField(const YamlNode& map, std::string_view name) {
  const Entry* found = nullptr;
  for (const Entry& entry : map.entries) {
    if (SameField(entry.key, name)) found = &entry;
  }
  return found;
}

FieldLocation Locate(const YamlNode& root, std::string_view path) {
  FieldLocation location{.line = root.line, .path = AsWritten(root, path)};
  std::string_view rest = location.path;
  for (const YamlNode* node = &root; !rest.empty();) {
    if (node->kind == YamlNode::Kind::kList) {
      node = TakeIndex(*node, rest);
      if (node == nullptr) break;
      location.line = node->line;
    } else {
      const Entry* entry = TakeKey(*node, rest);
      if (entry == nullptr) break;
      node = entry->value.get();
      location.line = entry->line;
    }
    if (rest.starts_with('.')) rest.remove_prefix(1);
  }
  return location;
}

}  // namespace armada
