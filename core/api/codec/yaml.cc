#include "core/api/codec/yaml.h"

#include "core/api/codec/diagnostics.h"
#include "core/api/codec/unicode.h"
#include "core/api/codec/yaml_reader.h"
#include "core/base/text.h"

namespace armada {

const YamlNode* YamlNode::Find(std::string_view key) const {
  const YamlNode* found = nullptr;
  for (const Entry& entry : entries) {
    if (entry.key == key) return entry.value.get();
    if (EqualsIgnoringCase(entry.key, key)) found = entry.value.get();
  }
  return found;
}

StatusOr<YamlNode::Ptr> ParseYaml(std::string_view text, std::string_view name) {
  // Strict, because there is no way to return a warning.
  Diagnostics diagnostics(name, /*strict=*/true);
  ASSIGN_OR_RETURN(const std::string normal, NormalizeText(std::string(text), diagnostics));
  YamlReader reader(normal, diagnostics);
  ASSIGN_OR_RETURN(YamlNode::Ptr document, reader.NextDocument());
  if (document == nullptr) return std::make_shared<const YamlNode>(YamlNode{.line = 1});
  ASSIGN_OR_RETURN(const YamlNode::Ptr second, reader.NextDocument());
  if (second == nullptr) return document;
  return diagnostics.Error(second->line,
                           "a second document starts here, but this file takes one; join them");
}

}  // namespace armada
