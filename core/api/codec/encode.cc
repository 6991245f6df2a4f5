#include "core/api/codec/encode.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>

#include "core/api/codec/emit.h"
#include "core/api/codec/scalars.h"
#include "core/api/codec/schema.h"
#include "core/api/codec/yaml.h"

namespace armada {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using Kind = YamlNode::Kind;

YamlNode Text(std::string text) {
  return {.kind = Kind::kScalar, .quoted = true, .text = std::move(text)};
}

template <typename Value>
YamlNode Bare(Value value) {
  if constexpr (std::is_floating_point_v<Value>) {
    if (!std::isfinite(value)) return {};  // JSON has no way to write it.
  }
  return {.kind = Kind::kScalar, .text = fmt::format("{}", value)};
}

YamlNode::Ptr Share(YamlNode node) { return std::make_shared<const YamlNode>(std::move(node)); }

YamlNode FromMessage(const Message& message);

// `index` is ignored unless the field is repeated.
YamlNode FromValue(const Message& message, const FieldDescriptor* field, int index = 0) {
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                : (reflection.*single)(message, field);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return FromMessage(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, index)
                                              : reflection.GetMessage(message, field));
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text = get(&Reflection::GetString, &Reflection::GetRepeatedString);
      return Text(field->type() == FieldDescriptor::TYPE_BYTES ? ToBase64(text) : std::move(text));
    }
    case FieldDescriptor::CPPTYPE_BOOL:
      return Bare(get(&Reflection::GetBool, &Reflection::GetRepeatedBool));
    case FieldDescriptor::CPPTYPE_ENUM: {
      const int number = get(&Reflection::GetEnumValue, &Reflection::GetRepeatedEnumValue);
      const auto* value = field->enum_type()->FindValueByNumber(number);
      std::string name = value == nullptr ? "" : ShortNameOf(*value);
      return name.empty() ? Bare(number) : Text(std::move(name));
    }
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return Bare(get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return Bare(get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat));
    case FieldDescriptor::CPPTYPE_INT32:
      return Bare(get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
    case FieldDescriptor::CPPTYPE_INT64:
      return Bare(get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return Bare(get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return Bare(get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
  }
  return {};
}

YamlNode FromField(const Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) return FromValue(message, field);
  const Reflection& reflection = *message.GetReflection();
  YamlNode node{.kind = field->is_map() ? Kind::kMap : Kind::kList};
  for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
    if (field->is_map()) {
      const Message& pair = reflection.GetRepeatedMessage(message, field, i);
      node.entries.push_back({.key = FromValue(pair, field->message_type()->map_key()).text,
                              .value = Share(FromValue(pair, field->message_type()->map_value()))});
    } else {
      node.items.push_back(Share(FromValue(message, field, i)));
    }
  }
  std::ranges::sort(node.entries, {}, &YamlNode::Entry::key);
  return node;
}

bool IsLeftOut(const YamlNode& value, const FieldDescriptor& field) {
  if (value.kind == Kind::kNull) return true;
  if (value.kind != Kind::kScalar || field.message_type() != nullptr) return false;
  const bool zero = value.quoted ? value.text.empty() : value.text == "0" || value.text == "false";
  return zero && !ZeroIsMeaningful(field);
}

void AddFields(const Message& message, YamlNode& map) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (IsFlattened(*field)) {
      AddFields(message.GetReflection()->GetMessage(message, field), map);
    } else if (YamlNode value = FromField(message, field); !IsLeftOut(value, *field)) {
      map.entries.push_back({.key = field->json_name(), .value = Share(std::move(value))});
    }
  }
}

YamlNode FromMessage(const Message& message) {
  const Reflection& reflection = *message.GetReflection();
  const auto field = [&](int number) { return message.GetDescriptor()->FindFieldByNumber(number); };
  switch (TextFormOf(*message.GetDescriptor())) {
    case TextForm::kQuantity:
      return reflection.HasField(message, field(1)) ? FromValue(message, field(1)) : Text("0");
    case TextForm::kIntOrString:
      return FromValue(message, field(reflection.GetInt64(message, field(1)) == 0 ? 2 : 3));
    case TextForm::kTime:
      if (!reflection.HasField(message, field(1))) return {};
      return Text(FormatRfc3339(reflection.GetInt64(message, field(1))));
    case TextForm::kTimestamp:
    case TextForm::kFields:
      break;
  }
  YamlNode map{.kind = Kind::kMap};
  AddFields(message, map);
  const std::string_view wrapper = WrapperOf(*message.GetDescriptor());
  if (wrapper.empty()) return map;
  YamlNode outer{.kind = Kind::kMap};
  outer.entries.push_back({.key = std::string(wrapper), .value = Share(std::move(map))});
  return outer;
}

}  // namespace

std::string ToJson(const google::protobuf::Message& message) {
  return EmitJson(FromMessage(message));
}

std::string ToYaml(const google::protobuf::Message& message) {
  return EmitYaml(FromMessage(message));
}

std::string ToOrderedBytes(const google::protobuf::MessageLite& message) {
  std::string bytes(message.ByteSizeLong(), '\0');
  {
    google::protobuf::io::ArrayOutputStream output(bytes.data(), static_cast<int>(bytes.size()));
    google::protobuf::io::CodedOutputStream coded(&output);
    coded.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&coded);
  }
  return bytes;
}

}  // namespace armada
