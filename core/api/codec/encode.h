#pragma once

// Messages as text, in the forms that Armada's clients read: lowerCamel names, zero values left
// out, enums as numbers, Kubernetes types as in manifests. Bytes that are not UTF-8 become U+FFFD.

#include <string>

namespace google::protobuf {
class Message;
class MessageLite;
}  // namespace google::protobuf

namespace armada {

// On one line.
std::string ToJson(const google::protobuf::Message& message);

// Block style, keys sorted, ending in a newline.
std::string ToYaml(const google::protobuf::Message& message);

// Not text, but the wire's form. Maps are in order, so that equal messages give equal bytes.
std::string ToOrderedBytes(const google::protobuf::MessageLite& message);

}  // namespace armada
