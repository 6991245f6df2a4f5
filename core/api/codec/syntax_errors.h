#pragma once

#include <string_view>

#include "core/api/codec/diagnostics.h"
#include "core/base/status.h"

namespace armada {

// What libyaml reports, which tells the state of its parser and not the writer's slip.
struct SyntaxError {
  std::string_view problem;  // "did not find expected key"
  int line = 0;
  std::string_view context;  // "while parsing a block mapping"
  int context_line = 0;
};

// An error that names the likeliest slip in `text`, and its fix.
Status Explain(const SyntaxError& error, std::string_view text, const Diagnostics& diagnostics);

// For what was meant as structure but that YAML reads as text: the cause and the fix, or "".
std::string_view AdviceForFalseText(std::string_view text);

inline constexpr std::string_view kNoBreakAdvice =
    "it has no-break spaces, as text copied from a web page may; use plain spaces";
inline constexpr std::string_view kTemplateAdvice =
    "this looks like a template that was not filled in; render it first, or put the value in "
    "quotes if the braces are meant";

}  // namespace armada
