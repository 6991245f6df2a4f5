#include <algorithm>
#include <utility>

#include <yaml.h>

#include "core/api/codec/events.h"
#include "core/api/codec/syntax_errors.h"
#include "core/base/check.h"

namespace armada {
namespace {

using Type = ParseEvent::Type;

std::string_view View(const char* text) { return text == nullptr ? "" : text; }
std::string_view View(const yaml_char_t* text) { return View(reinterpret_cast<const char*>(text)); }

int LineOf(const yaml_mark_t& mark) { return static_cast<int>(mark.line) + 1; }

// False for the events that only frame documents.
bool Translate(const yaml_event_t& from, ParseEvent& to) {
  const auto set = [&](Type type, const yaml_char_t* anchor, const yaml_char_t* tag) {
    to.type = type;
    to.line = LineOf(from.start_mark);
    to.anchor = View(anchor);
    to.tag = View(tag);
    return true;
  };
  const auto& data = from.data;
  switch (from.type) {
    case YAML_SCALAR_EVENT:
      to.text.assign(reinterpret_cast<const char*>(data.scalar.value), data.scalar.length);
      to.quoted = data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
      return set(Type::kScalar, data.scalar.anchor, data.scalar.tag);
    case YAML_ALIAS_EVENT:
      return set(Type::kAlias, data.alias.anchor, nullptr);
    case YAML_SEQUENCE_START_EVENT:
      return set(Type::kListStart, data.sequence_start.anchor, data.sequence_start.tag);
    case YAML_MAPPING_START_EVENT:
      return set(Type::kMapStart, data.mapping_start.anchor, data.mapping_start.tag);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
      return set(Type::kClose, nullptr, nullptr);
    case YAML_STREAM_END_EVENT:
    case YAML_NO_EVENT:
      return set(Type::kEndOfText, nullptr, nullptr);
    default:
      return false;
  }
}

class YamlEvents final : public EventSource {
 public:
  YamlEvents(std::string_view text, const Diagnostics& diagnostics, JsonFault fault)
      : text_(text), diagnostics_(diagnostics), json_fault_(std::move(fault)) {
    CHECK(yaml_parser_initialize(&parser_) != 0, "out of memory");
    yaml_parser_set_encoding(&parser_, YAML_UTF8_ENCODING);
    const char* start = text.empty() ? "" : text.data();  // libyaml asserts that it is not null.
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(start),
                                 text.size());
  }
  YamlEvents(const YamlEvents&) = delete;
  YamlEvents& operator=(const YamlEvents&) = delete;
  ~YamlEvents() override { yaml_parser_delete(&parser_); }

  Status Next(ParseEvent& event) override {
    for (bool done = false; !done;) {
      yaml_event_t raw;
      if (yaml_parser_parse(&parser_, &raw) == 0) return Failure();
      done = Translate(raw, event);
      yaml_event_delete(&raw);
    }
    return OkStatus();
  }

 private:
  Status Failure() const {
    CHECK(parser_.error != YAML_MEMORY_ERROR, "out of memory");
    SyntaxError error{.problem = View(parser_.problem),
                      .line = LineOf(parser_.problem_mark),
                      .context = View(parser_.context),
                      .context_line = LineOf(parser_.context_mark)};
    if (parser_.error == YAML_READER_ERROR) {  // It has an offset in place of a mark.
      const std::string_view before = text_.substr(0, parser_.problem_offset);
      error.line = 1 + static_cast<int>(std::ranges::count(before, '\n'));
    }
    // libyaml counts one line more when the last has no line break.
    if (error.line <= json_fault_.line + 1 && json_fault_.line > 0) {
      return diagnostics_.Error(json_fault_.line, json_fault_.message);
    }
    return Explain(error, text_, diagnostics_);
  }

  std::string_view text_;
  const Diagnostics& diagnostics_;
  JsonFault json_fault_;
  yaml_parser_t parser_{};
};

}  // namespace

std::unique_ptr<EventSource> OpenYaml(std::string_view text, const Diagnostics& diagnostics,
                                      JsonFault fault) {
  return std::make_unique<YamlEvents>(text, diagnostics, std::move(fault));
}

}  // namespace armada
