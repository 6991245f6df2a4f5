#pragma once

// Fills any protobuf message from YAML or JSON, in the forms that Armada's clients write.
//
// Keys may be in any case, and null means absent. Where text is expected, a bare number or boolean
// is taken as written. Keys that begin "x-" are skipped, so that they can hold anchors. Other
// unknown keys, snake_case, and numbers or booleans in quotes are refused only when strict.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/api/codec/diagnostics.h"
#include "core/api/codec/yaml.h"
#include "core/base/status.h"

namespace google::protobuf {
class Message;
}

namespace armada {

// Keep one for many messages: it remembers the keys of each type. Not thread-safe.
class Decoder {
 public:
  // Says where an unknown key belongs ("it belongs inside podSpec"), or returns "".
  using KeyAdvisor = std::function<std::string(std::string_view key)>;

  // What the advice in a message is worded for.
  enum class Syntax : std::uint8_t { kYaml, kJson };

  // `diagnostics` must outlive the decoder.
  explicit Decoder(Diagnostics& diagnostics, KeyAdvisor advisor = nullptr,
                   Syntax syntax = Syntax::kYaml);
  ~Decoder();

  // Replaces the content of `message`. `path` is what messages call `node`, as in "jobs[3]".
  // Errors are kInvalidArgument: "<name>:<line>: <field>: <cause>; <fix>".
  Status Decode(const YamlNode& node, google::protobuf::Message& message,
                std::string_view path = {});

 private:
  class Walker;
  std::unique_ptr<Walker> walker_;
};

}  // namespace armada
