#pragma once

#include <string>
#include <string_view>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/api/codec/decode.h"
#include "core/api/codec/yaml.h"
#include "core/base/check.h"
#include "core/base/files.h"

namespace armada {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

inline constexpr auto kRowName = [](const auto& row) { return std::string(row.param.name); };

// The message of a failure, or "ok".
template <typename Value>
std::string Outcome(const StatusOr<Value>& result) {
  return result.ok() ? "ok" : std::string(Message(result.status()));
}

inline std::string Repeat(std::string_view text, std::size_t count) {
  std::string repeated;
  for (; count > 0; --count) repeated += text;
  return repeated;
}

inline std::string SourceFile(const std::string& path) {
  const StatusOr<std::string> text = ReadFile(ARMADA_SOURCE_DIR "/" + path);
  CHECK(text.ok(), "{}", Outcome(text));
  return *text;
}

template <typename Proto>
StatusOr<Proto> Decode(std::string_view text, Diagnostics& diagnostics) {
  ASSIGN_OR_RETURN(const YamlNode::Ptr node, ParseYaml(text, "f"));
  Proto message;
  RETURN_IF_ERROR(Decoder(diagnostics).Decode(*node, message));
  return message;
}

// For a test's own data, which must be flawless.
template <typename Proto>
Proto Make(std::string_view text) {
  Diagnostics diagnostics("f", /*strict=*/true);
  const StatusOr<Proto> message = Decode<Proto>(text, diagnostics);
  CHECK(message.ok(), "{} in {}", Outcome(message), text);
  return *message;
}

}  // namespace armada
