#pragma once

#include <string>

#include "core/base/text.h"
#include "core/spec/array.h"
#include "core/spec/expansion.h"
#include "core/spec/job_spec.h"

namespace armada {

// A container's command and arguments as they would be typed in a shell, for people to read.
inline std::string CommandLineOf(const k8s::Container& container) {
  // With no variables, expansion only undoes the escapes.
  const VariableLookup none = [](std::string_view) { return std::nullopt; };
  const std::string item = fmt::format("$({})", kArrayItemVariable);
  std::string line;
  for (const auto* words : {&container.command(), &container.args()}) {
    for (const std::string& word : *words) {
      if (!line.empty()) line += ' ';
      line += word == item ? "{}" : ShellQuote(ExpandReferences(word, none));
    }
  }
  return line;
}

}  // namespace armada
