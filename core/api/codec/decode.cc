#include "core/api/codec/decode.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "core/api/codec/scalars.h"
#include "core/api/codec/schema.h"
#include "core/api/codec/syntax_errors.h"
#include "core/api/codec/wire_writer.h"
#include "core/base/text.h"

namespace armada {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using Kind = YamlNode::Kind;

// Where a value is. Places chain up the call stack, and are spelt out only for a message.
struct Place {
  const Place* parent = nullptr;
  int line = 0;
  std::string_view key;
  std::optional<std::size_t> index;

  std::string Path() const {
    if (parent == nullptr) return std::string(key);
    const std::string above = parent->Path();
    if (index) return fmt::format("{}[{}]", above, *index);
    return fmt::format("{}{}{}", above, above.empty() ? "" : ".", Excerpt(key));
  }

  std::string Say(std::string_view message) const {
    const std::string path = Path();
    return path.empty() ? std::string(message) : fmt::format("{}: {}", path, message);
  }
};

struct Field {
  const FieldDescriptor* descriptor = nullptr;
  const FieldDescriptor* flattened_in = nullptr;
};

struct Layout {
  TextForm form = TextForm::kFields;
  absl::flat_hash_map<std::string, Field> fields;  // By name, both as it is and folded.
  std::vector<std::string> names;

  void Add(const Descriptor& type, const FieldDescriptor* flattened_in) {
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDescriptor* field = type.field(i);
      if (IsFlattened(*field)) {
        Add(*field->message_type(), field);
        continue;
      }
      names.push_back(field->json_name());
      fields[field->json_name()] = {field, flattened_in};
      fields[FoldField(field->json_name())] = {field, flattened_in};
    }
  }

  const Field* Find(const std::string& key) const {
    auto found = fields.find(key);
    if (found == fields.end()) found = fields.find(FoldField(key));
    return found == fields.end() ? nullptr : &found->second;
  }
};

std::string Sketch(const YamlNode& node) {
  if (node.kind == Kind::kList) return "a list";
  if (node.kind == Kind::kMap) return "a map";
  return node.kind == Kind::kNull ? "nothing" : fmt::format("'{}'", Excerpt(node.text));
}

std::string ListAdvice(const YamlNode& node, const FieldDescriptor& field) {
  if (field.name() == "env") return "write each variable as '- {name: NAME, value: VALUE}'";
  if (node.kind == Kind::kMap) return "start each item with '- '";
  if (field.name() == "command" || field.name() == "args") {
    return R"(write one item for each word, as in [echo, hello], or [sh, -c, "..."] for a shell)";
  }
  return "put the items in [ ], or start each with '- '";
}

std::string MapAdvice(const YamlNode& node) {
  if (node.kind == Kind::kList) return "write 'key: value' lines, with no '- ' before them";
  return "write 'key: value', with a space after the colon";
}

}  // namespace

// Writes the wire format, for the message's own parser to read. Setting fields by reflection is
// slower, and leaves each map in memory twice.
class Decoder::Walker {
 public:
  Walker(Diagnostics& diagnostics, KeyAdvisor advisor, Syntax syntax)
      : diagnostics_(diagnostics), advisor_(std::move(advisor)), json_(syntax == Syntax::kJson) {}

  Status Decode(const YamlNode& node, google::protobuf::Message& message, std::string_view path) {
    const Place place{.line = node.line, .key = path};
    wire_.Clear();
    if (node.kind != Kind::kNull) {
      RETURN_IF_ERROR(WriteMessage(node, *message.GetDescriptor(), place));
    }
    if (message.ParseFromString(wire_.bytes())) return OkStatus();
    return Error(place, "the value is too large or too deep to be sent; make it smaller");
  }

 private:
  const Layout& LayoutOf(const Descriptor& type) {
    std::unique_ptr<Layout>& layout = layouts_[&type];
    if (layout == nullptr) {
      layout = std::make_unique<Layout>();
      layout->form = TextFormOf(type);
      layout->Add(type, nullptr);
    }
    return *layout;
  }

  Status WriteMessage(const YamlNode& node, const Descriptor& type, const Place& place) {
    const Layout& layout = LayoutOf(type);
    if (layout.form == TextForm::kQuantity) return WriteQuantity(node, place);
    if (layout.form == TextForm::kIntOrString) return WriteIntOrString(node, place);
    if (node.kind == Kind::kMap) return WriteFields(node, layout, place);
    if (layout.form != TextForm::kFields) return WriteTime(node, place);
    return ExpectedMap(node, place);
  }

  Status WriteFields(const YamlNode& map, const Layout& layout, const Place& parent) {
    struct Chosen {
      const Field* field;
      const YamlNode::Entry* entry;
    };
    absl::InlinedVector<Chosen, 8> chosen;
    for (const YamlNode::Entry& entry : map.entries) {
      const Place place{.parent = &parent, .line = entry.line, .key = entry.key};
      if (entry.key.starts_with("x-") || entry.key.starts_with("X-")) continue;
      const Field* field = layout.Find(entry.key);
      if (field == nullptr) {
        RETURN_IF_ERROR(ObjectToUnknownKey(layout, place));
        continue;
      }
      const std::string& name = field->descriptor->json_name();
      if (diagnostics_.strict() && !EqualsIgnoringCase(entry.key, name)) {
        return Error(place, fmt::format("Armada drops a key spelt this way; write '{}'", name));
      }
      auto* const same = std::ranges::find_if(chosen, [&](const Chosen& earlier) {
        return earlier.field->descriptor == field->descriptor;
      });
      if (same == chosen.end()) {
        chosen.push_back({field, &entry});
        continue;
      }
      RETURN_IF_ERROR(diagnostics_.Object("repeated " + name, entry.line, [&] {
        return place.Say(fmt::format("this discards the value of '{}' on line {}; remove one",
                                     Excerpt(same->entry->key), same->entry->line));
      }));
      same->entry = &entry;
    }

    for (const auto& [field, entry] : chosen) {
      if (entry->value->kind == Kind::kNull) continue;
      const Place place{.parent = &parent, .line = entry->line, .key = entry->key};
      // The parser merges the occurrences of a message field, so each key can have its own.
      const FieldDescriptor* wrapper = field->flattened_in;
      const std::size_t start = wrapper == nullptr ? 0 : wire_.Open(wrapper->number());
      RETURN_IF_ERROR(WriteField(*entry->value, *field->descriptor, place));
      if (wrapper != nullptr) wire_.Close(start);
    }
    return OkStatus();
  }

  Status ObjectToUnknownKey(const Layout& layout, const Place& place) {
    const std::string kind = fmt::format("unknown {} in {}", place.key,
                                         layout.names.empty() ? "" : layout.names.front());
    return diagnostics_.Object(kind, place.line, [&] {
      std::string advice;
      if (place.key.find("\u00A0") != std::string_view::npos) {
        advice = kNoBreakAdvice;
      } else if (const std::optional<std::string> close = Closest(place.key, layout.names)) {
        advice = fmt::format("did you mean '{}'?", *close);
      } else if (place.key.find(':') != std::string_view::npos) {
        advice = "put a space after the colon";
      } else if (advisor_) {
        advice = advisor_(place.key);
      }
      if (advice.empty()) advice = "remove it, or begin its name with 'x-'";
      return place.Say(
          fmt::format("unknown key{}; {}", diagnostics_.strict() ? "" : ", ignored", advice));
    });
  }

  Status WriteField(const YamlNode& node, const FieldDescriptor& field, const Place& place) {
    if (field.is_map()) return WriteMap(node, field, place);
    if (field.is_repeated()) return WriteList(node, field, place);
    return WriteValue(node, field, place);
  }

  Status WriteMap(const YamlNode& node, const FieldDescriptor& field, const Place& parent) {
    if (node.kind != Kind::kMap) return ExpectedMap(node, parent);
    const FieldDescriptor& value_field = *field.message_type()->map_value();
    for (const YamlNode::Entry& entry : node.entries) {
      const Place place{.parent = &parent, .line = entry.line, .key = entry.key};
      // A label with no value is still a label.
      const bool null = entry.value->kind == Kind::kNull;
      if (null && value_field.type() != FieldDescriptor::TYPE_STRING) continue;
      const std::size_t start = wire_.Open(field.number());
      const YamlNode key{.kind = Kind::kScalar, .text = entry.key};
      RETURN_IF_ERROR(WriteValue(key, *field.message_type()->map_key(), place));
      if (!null) RETURN_IF_ERROR(WriteValue(*entry.value, value_field, place));
      wire_.Close(start);
    }
    return OkStatus();
  }

  Status WriteList(const YamlNode& node, const FieldDescriptor& field, const Place& parent) {
    if (node.kind != Kind::kList) {
      return Expected("a list", node, parent,
                      json_ ? "put the items in [ ]" : ListAdvice(node, field));
    }
    for (std::size_t i = 0; i < node.items.size(); ++i) {
      const YamlNode& item = *node.items[i];
      const Place place{.parent = &parent, .line = item.line, .index = i};
      if (item.kind != Kind::kNull) {
        RETURN_IF_ERROR(WriteValue(item, field, place));
      } else if (field.type() == FieldDescriptor::TYPE_STRING) {
        // Leaving it out would shift a command's arguments.
        wire_.Bytes(field.number(), "");
        diagnostics_.Warn("null item", item.line, [&] {
          return place.Say(fmt::format(
              "this item is null, and is read as empty text; write \"{}\" in quotes", item.text));
        });
      } else if (json_ || field.cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) {
        // Leaving it out could empty a filter, which then matches everything.
        return diagnostics_.Error(item.line,
                                  place.Say("this item is null; give it a value, or remove it"));
      }
    }
    return OkStatus();
  }

  Status WriteValue(const YamlNode& node, const FieldDescriptor& field, const Place& place) {
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE: {
        const std::size_t start = wire_.Open(field.number());
        RETURN_IF_ERROR(WriteMessage(node, *field.message_type(), place));
        wire_.Close(start);
        return OkStatus();
      }
      case FieldDescriptor::CPPTYPE_STRING:
        return WriteText(node, field, place);
      case FieldDescriptor::CPPTYPE_BOOL:
        return WriteBool(node, field, place);
      case FieldDescriptor::CPPTYPE_ENUM:
        return WriteEnum(node, field, place);
      case FieldDescriptor::CPPTYPE_DOUBLE:
      case FieldDescriptor::CPPTYPE_FLOAT:
        return WriteReal(node, field, place);
      case FieldDescriptor::CPPTYPE_INT32:
        return WriteInteger<std::int32_t>(node, field, place);
      case FieldDescriptor::CPPTYPE_INT64:
        return WriteInteger<std::int64_t>(node, field, place);
      case FieldDescriptor::CPPTYPE_UINT32:
        return WriteInteger<std::uint32_t>(node, field, place);
      case FieldDescriptor::CPPTYPE_UINT64:
        return WriteInteger<std::uint64_t>(node, field, place);
    }
    return OkStatus();
  }

  Status WriteText(const YamlNode& node, const FieldDescriptor& field, const Place& place) {
    if (node.kind != Kind::kScalar) {
      if (json_) return Expected("text", node, place, "give one value, in double quotes");
      return Expected("text", node, place,
                      node.kind == Kind::kMap
                          ? "put text that holds ': ' or begins with '{' in quotes"
                          : "give one value, in quotes if it begins with '['");
    }
    if (field.type() == FieldDescriptor::TYPE_STRING) {
      wire_.Bytes(field.number(), node.text);
      return OkStatus();
    }
    const std::optional<std::string> bytes = FromBase64(node.text);
    if (!bytes) return Expected("bytes", node, place, "write them in base64");
    wire_.Bytes(field.number(), *bytes);
    return OkStatus();
  }

  Status WriteBool(const YamlNode& node, const FieldDescriptor& field, const Place& place) {
    const std::optional<bool> value = ParseYamlBool(Trim(node.text));
    if (!value) return Expected("a boolean", node, place, "write true or false");
    wire_.Varint(field.number(), *value ? 1 : 0);
    return CheckUnquoted(node, place);
  }

  Status WriteEnum(const YamlNode& node, const FieldDescriptor& field, const Place& place) {
    const google::protobuf::EnumDescriptor& type = *field.enum_type();
    const std::optional<WideInt> number = ParseYamlInt(node.text);
    std::vector<std::string> names;
    for (int i = 0; i < type.value_count(); ++i) {
      const google::protobuf::EnumValueDescriptor& value = *type.value(i);
      const std::string short_name = ShortNameOf(value);
      if (number == value.number() || node.text == value.name() ||
          (!short_name.empty() && EqualsIgnoringCase(node.text, short_name)) ||
          (!diagnostics_.strict() && SameField(node.text, value.name()))) {
        wire_.Varint(field.number(), static_cast<std::uint64_t>(value.number()));
        return number ? CheckUnquoted(node, place) : OkStatus();
      }
      names.push_back(short_name.empty() ? value.name() : short_name);
    }
    return Error(place, fmt::format("{} is not one of the choices; write {}", Sketch(node),
                                    Join(names, " or ")));
  }

  Status WriteReal(const YamlNode& node, const FieldDescriptor& field, const Place& place) {
    const std::optional<double> value = ParseYamlFloat(Trim(node.text));
    if (!value) return Expected("a number", node, place, "write one such as 2 or 0.5");
    if (field.type() == FieldDescriptor::TYPE_DOUBLE) {
      wire_.Fixed(field.number(), std::bit_cast<std::uint64_t>(*value));
    } else if (std::isfinite(*value) && std::abs(*value) > std::numeric_limits<float>::max()) {
      return Error(place, fmt::format("{} is out of range; use a smaller number", Sketch(node)));
    } else {
      wire_.Fixed(field.number(), std::bit_cast<std::uint32_t>(static_cast<float>(*value)));
    }
    return CheckUnquoted(node, place);
  }

  template <typename Int>
  StatusOr<Int> ReadInteger(const YamlNode& node, const Place& place) const {
    using Limits = std::numeric_limits<Int>;
    std::optional<WideInt> value = ParseYamlInt(Trim(node.text));
    if (!value) {  // Programs write 30 as 30.0 or 3e1.
      const std::optional<double> real = ParseYamlFloat(Trim(node.text));
      if (!real || std::trunc(*real) != *real) {
        return Expected("a whole number", node, place, "write digits only, with no unit");
      }
      value = static_cast<WideInt>(std::clamp(*real, -1e30, 1e30));
    }
    if (*value < Limits::min() || *value > Limits::max()) {
      return Error(place, fmt::format("{} is out of range; use a number from {} to {}",
                                      Sketch(node), Limits::min(), Limits::max()));
    }
    RETURN_IF_ERROR(CheckUnquoted(node, place));
    return static_cast<Int>(*value);
  }

  template <typename Int>
  Status WriteInteger(const YamlNode& node, const FieldDescriptor& field, const Place& place) {
    ASSIGN_OR_RETURN(const Int value, ReadInteger<Int>(node, place));
    const auto bits = static_cast<std::uint64_t>(value);
    switch (field.type()) {
      case FieldDescriptor::TYPE_SINT32:
      case FieldDescriptor::TYPE_SINT64:
        wire_.Varint(field.number(), std::cmp_less(value, 0) ? ~(bits << 1U) : bits << 1U);
        break;
      case FieldDescriptor::TYPE_FIXED32:
      case FieldDescriptor::TYPE_FIXED64:
      case FieldDescriptor::TYPE_SFIXED32:
      case FieldDescriptor::TYPE_SFIXED64:
        wire_.Fixed(field.number(), static_cast<std::make_unsigned_t<Int>>(value));
        break;
      default:
        wire_.Varint(field.number(), bits);
    }
    return OkStatus();
  }

  // Whether the text is a sound quantity is for the message's validation to say.
  Status WriteQuantity(const YamlNode& node, const Place& place) {
    if (node.kind != Kind::kScalar) {
      return Expected("a quantity", node, place, "write one such as 2, 250m or 4Gi");
    }
    // Kubernetes does not know YAML's 1_000 and 0x10.
    const std::optional<WideInt> whole = node.quoted ? std::nullopt : ParseYamlInt(node.text);
    if (whole && *whole == static_cast<std::int64_t>(*whole)) {
      wire_.Bytes(1, std::to_string(static_cast<std::int64_t>(*whole)));
    } else {
      wire_.Bytes(1, Trim(node.text));
    }
    return OkStatus();
  }

  Status WriteIntOrString(const YamlNode& node, const Place& place) {
    if (node.kind != Kind::kScalar) {
      return Expected("a number or a name", node, place, "write one such as 8080 or http");
    }
    if (node.quoted || !ParseYamlFloat(node.text)) {
      wire_.Varint(1, 1);
      wire_.Bytes(3, node.text);
      return OkStatus();
    }
    ASSIGN_OR_RETURN(const std::int32_t number, ReadInteger<std::int32_t>(node, place));
    wire_.Varint(1, 0);
    wire_.Varint(2, static_cast<std::uint64_t>(number));
    return OkStatus();
  }

  Status WriteTime(const YamlNode& node, const Place& place) {
    const std::optional<UnixTime> time = ParseRfc3339(node.text);
    if (!time) return Expected("a time", node, place, "write one such as 2026-01-31T12:00:00Z");
    wire_.Varint(1, static_cast<std::uint64_t>(time->seconds));
    if (time->nanos != 0) wire_.Varint(2, static_cast<std::uint64_t>(time->nanos));
    return OkStatus();
  }

  Status CheckUnquoted(const YamlNode& node, const Place& place) const {
    if (!node.quoted || !diagnostics_.strict()) return OkStatus();
    return Error(
        place, fmt::format("Armada takes {} in quotes for text; remove the quotes", Sketch(node)));
  }

  Status ExpectedMap(const YamlNode& node, const Place& place) const {
    return Expected("a map", node, place, json_ ? R"(write {"key": value})" : MapAdvice(node));
  }

  Status Expected(std::string_view what, const YamlNode& node, const Place& place,
                  std::string_view advice) const {
    if (!node.quoted && node.text.find("\u00A0") != std::string::npos) advice = kNoBreakAdvice;
    if (node.text.starts_with('$') || node.text.starts_with("{{")) {
      advice = "variables are not filled in here, so render the template first";
    }
    return Error(place, fmt::format("expected {}, but found {}; {}", what, Sketch(node), advice));
  }

  Status Error(const Place& place, std::string_view message) const {
    return diagnostics_.Error(place.line, place.Say(message));
  }

  Diagnostics& diagnostics_;
  KeyAdvisor advisor_;
  bool json_;
  absl::flat_hash_map<const Descriptor*, std::unique_ptr<Layout>> layouts_;
  WireWriter wire_;
};

Decoder::Decoder(Diagnostics& diagnostics, KeyAdvisor advisor, Syntax syntax)
    : walker_(std::make_unique<Walker>(diagnostics, std::move(advisor), syntax)) {}

Decoder::~Decoder() = default;

Status Decoder::Decode(const YamlNode& node, google::protobuf::Message& message,
                       std::string_view path) {
  return walker_->Decode(node, message, path);
}

}  // namespace armada
