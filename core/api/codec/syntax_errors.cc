#include "core/api/codec/syntax_errors.h"

#include <algorithm>
#include <string>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool Has(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }

std::string_view TextOfLine(std::string_view text, int number) {
  for (; number > 1; --number) {
    const std::size_t end = text.find('\n');
    if (end == kNowhere) return {};
    text.remove_prefix(end + 1);
  }
  return text.substr(0, text.find('\n'));
}

// These problems are noticed only well after the place that needs mending.
bool BlamesContext(const SyntaxError& error, std::string_view text) {
  if (Has(error.context, "simple key")) return true;
  if (Has(error.context, "quoted scalar")) return Has(error.problem, "unexpected");
  return Has(error.context, "a flow ") && Trim(TextOfLine(text, error.line)).empty();
}

// Slips that show in the line itself, whatever libyaml made of them.
std::string_view AdviceFromLine(std::string_view line) {
  if (const std::string_view advice = AdviceForFalseText(line); !advice.empty()) return advice;
  const std::string_view content = Trim(line);
  const std::string_view indent = line.substr(0, line.find_first_not_of(" \t-"));
  if (content.starts_with("<<<<<<<") || content.starts_with("=======") ||
      content.starts_with(">>>>>>>")) {
    return "this is the marker of a merge conflict; resolve the conflict";
  }
  if (Has(indent, "\t")) return "YAML cannot be indented with tabs; use spaces";
  if (Has(line, "{{") || Has(line, "{%") || Has(line, "<%")) return kTemplateAdvice;
  return {};
}

std::string AdviceFromProblem(const SyntaxError& error, std::string_view line) {
  const auto says = [&](std::string_view words) { return Has(error.problem, words); };
  if (says("control characters")) {
    return R"(a control character cannot be written as it is; remove it, or write "\x1b" or the like)";
  }
  if (says("tab character")) return "YAML cannot be indented with tabs; use spaces";
  if (says("mapping values are not allowed")) {
    if (line.find(": ") != line.rfind(": ") || (Has(line, ": ") && Trim(line).ends_with(':'))) {
      return "': ' inside a value starts a new key; put the value in quotes";
    }
    return "a key cannot start here; line it up with the keys beside it, and check that the line "
           "above has ': ' after its key";
  }
  if (says("invalid Unicode")) {
    return R"(this escape is not a character; write the character itself, or \U and 8 digits)";
  }
  if (says("escape character") || says("hexdecimal")) {
    return R"(a backslash in double quotes starts an escape; write \\, or use single quotes)";
  }
  if (Has(error.context, "quoted scalar")) return "a quote opens here and never closes; close it";
  if (says("could not find expected ':'")) {
    return "expected 'key: value'; add the colon and a space, or indent the line if it continues "
           "the one above";
  }
  if (says("cannot start any token") || Has(error.context, "an alias") ||
      Has(error.context, "an anchor") || Has(error.context, "a tag")) {
    return "a value that begins with one of @ ` % * & ! must be in quotes";
  }
  if (says("expected ',' or")) {
    if (Has(line, "${")) return "inside [ ] or { }, a value with braces must be in quotes";
    return fmt::format(
        "{} for the bracket on line {}; close it, or quote values that hold any of , [ ] {{ }} ?",
        error.problem, error.context_line);
  }
  if (Has(error.context, "block mapping") || Has(error.context, "block collection")) {
    return fmt::format(
        "this does not fit the block that starts on line {}; check the indentation, and that "
        "nothing follows a closing quote or bracket",
        error.context_line);
  }
  if (says("<document start>")) {
    return "text follows the end of the document; check the indentation, or put a line '---' "
           "between documents";
  }
  return fmt::format("{}; check the indentation, and quote values that hold punctuation",
                     error.problem);
}

}  // namespace

std::string_view AdviceForFalseText(std::string_view text) {
  text = Trim(text);
  if (text.starts_with("```")) return "this is a Markdown code fence; remove it";
  if (text.starts_with("//") || text.starts_with("/*")) {
    return "JSON has no comments, and YAML's begin with #; remove this one";
  }
  if (text.starts_with("\u00A0") || text.starts_with("-\u00A0") || Has(text, ":\u00A0")) {
    return kNoBreakAdvice;
  }
  return {};
}

Status Explain(const SyntaxError& error, std::string_view text, const Diagnostics& diagnostics) {
  int number = BlamesContext(error, text) ? error.context_line : error.line;
  // A line that was taken for text makes the key on the next line fail.
  if (Has(error.problem, "mapping values") && number > 1 &&
      !AdviceForFalseText(TextOfLine(text, number - 1)).empty()) {
    --number;
  }
  const std::string_view line = TextOfLine(text, number);
  std::string advice(AdviceFromLine(line));
  if (advice.empty()) advice = AdviceFromProblem(error, line);
  if (Trim(line).empty()) return diagnostics.Error(number, "invalid YAML: " + advice);
  return diagnostics.Error(number,
                           fmt::format("invalid YAML in '{}': {}", Excerpt(Trim(line)), advice));
}

}  // namespace armada
