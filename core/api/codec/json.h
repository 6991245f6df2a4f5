#pragma once

#include <string>

#include "core/api/codec/diagnostics.h"
#include "core/base/status.h"

namespace google::protobuf {
class Message;
}

namespace armada {

// Replaces the content of `message` as Decoder does, from one value in JSON: YAML is refused.
// No value at all reads as {}.
Status DecodeJson(std::string text, google::protobuf::Message& message, Diagnostics& diagnostics);

}  // namespace armada
