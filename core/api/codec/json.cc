#include "core/api/codec/json.h"

#include <memory>
#include <utility>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "core/api/codec/decode.h"
#include "core/api/codec/events.h"
#include "core/api/codec/schema.h"
#include "core/api/codec/unicode.h"
#include "core/api/codec/yaml_reader.h"

namespace armada {
namespace {

namespace pb = google::protobuf;

// The list that makes a message large, such as the jobs of a submit, or null.
const pb::FieldDescriptor* FindLongList(const pb::Descriptor& type) {
  for (int i = 0; i < type.field_count(); ++i) {
    const pb::FieldDescriptor* field = type.field(i);
    if (field->is_repeated() && !field->is_map() && field->message_type() != nullptr) return field;
  }
  return nullptr;
}

// Of a key that is written twice, the last value counts.
bool IsInForce(const YamlNode& document, std::string_view key, const YamlNode::Ptr& value) {
  const YamlNode* last = nullptr;
  for (const YamlNode::Entry& entry : document.entries) {
    if (SameField(entry.key, key)) last = entry.value.get();
  }
  return last == value.get();
}

}  // namespace

Status DecodeJson(std::string text, pb::Message& message, Diagnostics& diagnostics) {
  ASSIGN_OR_RETURN(text, NormalizeText(std::move(text), diagnostics));
  YamlReader reader(OpenExactJson(text, diagnostics), diagnostics);
  Decoder decoder(diagnostics, nullptr, Decoder::Syntax::kJson);

  // A tree is many times the size of its text, so the long list never becomes one.
  const pb::Reflection& reflection = *message.GetReflection();
  const pb::FieldDescriptor* field = FindLongList(*message.GetDescriptor());
  const std::unique_ptr<pb::Message> streamed(message.New());
  YamlNode::Ptr streamed_list;
  ListStream stream;
  if (field != nullptr) stream.key = field->json_name();
  stream.on_item = [&](const YamlNode::Ptr& list, std::size_t index, const YamlNode::Ptr& item) {
    if (std::exchange(streamed_list, list) != list) streamed->Clear();
    if (item->kind == YamlNode::Kind::kNull) {
      return diagnostics.Error(
          item->line, fmt::format("{}[{}]: this item is null; give it a value, or remove it",
                                  stream.key, index));
    }
    return decoder.Decode(*item, *reflection.AddMessage(streamed.get(), field),
                          fmt::format("{}[{}]", stream.key, index));
  };

  ASSIGN_OR_RETURN(const YamlNode::Ptr document,
                   reader.NextDocument(field == nullptr ? nullptr : &stream));
  message.Clear();
  if (document == nullptr) return OkStatus();
  RETURN_IF_ERROR(reader.NextDocument().status());  // Refuses whatever follows.
  RETURN_IF_ERROR(decoder.Decode(*document, message));
  if (streamed_list != nullptr && IsInForce(*document, stream.key, streamed_list)) {
    reflection.SwapFields(&message, streamed.get(), {field});
  }
  return OkStatus();
}

}  // namespace armada
