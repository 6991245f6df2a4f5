#pragma once

// The parsers beneath YamlReader. Both give the same events; each value at the top is a document.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/api/codec/diagnostics.h"
#include "core/base/status.h"

namespace armada {

struct ParseEvent {
  enum class Type : std::uint8_t { kScalar, kAlias, kListStart, kMapStart, kClose, kEndOfText };

  Type type = Type::kEndOfText;
  int line = 0;
  bool quoted = false;
  std::string text;
  std::string anchor;  // Defined here or, for an alias, used.
  std::string tag;
};

class EventSource {
 public:
  virtual ~EventSource() = default;

  // Not to be called again after an error or kEndOfText.
  virtual Status Next(ParseEvent& event) = 0;
};

// Why a text that begins like JSON is not JSON.
struct JsonFault {
  int line = 0;  // 0 if there is nothing to tell.
  std::string message;
};

// `text` comes from NormalizeText. It and `diagnostics` must outlive the source.
//
// JSON is nearly YAML, but libyaml refuses surrogate pairs, long keys, some tabs and values with
// nothing between them. Returns null if the text is to be read as YAML.
std::unique_ptr<EventSource> OpenJson(std::string_view text, const Diagnostics& diagnostics,
                                      JsonFault& fault);

// Takes one value in JSON as RFC 8259 has it, or none, and refuses all else.
std::unique_ptr<EventSource> OpenExactJson(std::string_view text, const Diagnostics& diagnostics);

// If the text is no better as YAML than as JSON, the error is `fault`.
std::unique_ptr<EventSource> OpenYaml(std::string_view text, const Diagnostics& diagnostics,
                                      JsonFault fault);

// The same events, parsed on another thread while the caller works on the earlier ones.
std::unique_ptr<EventSource> ReadAhead(std::unique_ptr<EventSource> source);

}  // namespace armada
