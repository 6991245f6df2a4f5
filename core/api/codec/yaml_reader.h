#pragma once

// Reads YAML or JSON a document at a time, in bounded time and memory whatever the input.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "core/api/codec/diagnostics.h"
#include "core/api/codec/yaml.h"
#include "core/base/status.h"

namespace armada {

class EventSource;

// docs/job-files.md lists these. An alias counts as a copy of all that it stands for.
inline constexpr int kMaxYamlDepth = 100;
// In one streamed item, or in the rest of a document.
inline constexpr std::uint64_t kMaxTreeValues = 1'000'000;
inline constexpr std::uint64_t kMaxTreeBytes = std::uint64_t{64} << 20U;
// Through all the aliases of a file.
inline constexpr std::uint64_t kMaxAliasedValues = 32'000'000;
inline constexpr std::uint64_t kMaxAliasedBytes = std::uint64_t{1} << 30U;
// Written under the anchors of a document, which are kept to its end.
inline constexpr std::uint64_t kMaxAnchoredValues = 4'000'000;

// Takes the items of a long list at the top of a document as they are read, so that they are never
// all in memory. `list` is the node that stands for them in the document, and stays empty.
// A list that has an anchor, or that comes from an alias or a merge, is not streamed.
struct ListStream {
  std::string_view key;  // Matched as SameField does.
  std::function<Status(const YamlNode::Ptr& list, std::size_t index, const YamlNode::Ptr& item)>
      on_item;
};

class YamlReader {
 public:
  // `text` comes from NormalizeText. It and `diagnostics` must outlive the reader.
  // A large text is parsed with the help of one more thread, which ends with the reader.
  YamlReader(std::string_view text, Diagnostics& diagnostics);
  YamlReader(std::unique_ptr<EventSource> events, Diagnostics& diagnostics);
  ~YamlReader();

  // The next document that is not empty, or null after the last. An error ends the reading.
  // Of a key that is written twice the last value counts, and `diagnostics` objects.
  StatusOr<YamlNode::Ptr> NextDocument(const ListStream* stream = nullptr);

 private:
  class Builder;
  std::unique_ptr<Builder> builder_;
};

}  // namespace armada
