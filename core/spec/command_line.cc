#include "core/spec/command_line.h"

#include <vector>

#include "core/base/text.h"
#include "core/spec/array.h"
#include "core/spec/expansion.h"

namespace armada {
namespace {

std::string AsTyped(std::string_view word) {
  if (word.find('$') == std::string_view::npos) return ShellQuote(word);
  if (word == fmt::format("$({})", kArrayItemVariable)) return "{}";
  // With no variables, expansion only undoes the escapes.
  return ShellQuote(ExpandReferences(word, [](std::string_view) { return std::nullopt; }));
}

}  // namespace

std::string CommandLineOf(const k8s::Container& container) {
  std::vector<std::string_view> words(container.command().begin(), container.command().end());
  words.insert(words.end(), container.args().begin(), container.args().end());
  return CommandLineOf(words);
}

std::string CommandLineOf(std::span<const std::string_view> words) {
  std::string line;
  for (const std::string_view word : words) {
    if (!line.empty()) line += ' ';
    line += AsTyped(word);
  }
  return line;
}

}  // namespace armada
