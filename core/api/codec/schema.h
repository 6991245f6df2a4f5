#pragma once

// How messages look as text, where their descriptors do not say.

#include <cstdint>
#include <string>
#include <string_view>

namespace google::protobuf {
class Descriptor;
class EnumValueDescriptor;
class FieldDescriptor;
}  // namespace google::protobuf

namespace armada {

// Messages that are written as one scalar. A timestamp may also be written as its fields.
enum class TextForm : std::uint8_t { kFields, kQuantity, kIntOrString, kTime, kTimestamp };

TextForm TextFormOf(const google::protobuf::Descriptor& type);

// Whether the fields of this message field are written as if they were its parent's.
bool IsFlattened(const google::protobuf::FieldDescriptor& field);

// Whether an explicit 0, false or "" in this field differs from leaving it out, as in runAsUser.
bool ZeroIsMeaningful(const google::protobuf::FieldDescriptor& field);

// The key of the object that holds this message's fields, or "" if there is none.
std::string_view WrapperOf(const google::protobuf::Descriptor& type);

// How a value is written in the enums that are written by name: RETRY_ACTION_FAIL is "Fail".
// Empty for one that is written as its number.
std::string ShortNameOf(const google::protobuf::EnumValueDescriptor& value);

// A key without its case, '_' and '-': jobSetId, JobSetID and job_set_id name the same field.
std::string FoldField(std::string_view key);
bool SameField(std::string_view a, std::string_view b);

}  // namespace armada
