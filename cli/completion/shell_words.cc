#include "cli/completion/shell_words.h"

#include <algorithm>
#include <utility>

namespace armada {
namespace {

bool IsAmong(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

bool IsPlain(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         IsAmong(c, "_-./:=,+");
}

// Whether the escape character escapes `next`, or stands for itself.
bool Escapes(char next, char quote, Shell shell) {
  if (quote == '\'') return shell == Shell::kFish && IsAmong(next, "'\\");
  return quote == '\0' || IsAmong(next, "\"\\$`");
}

// Variables may be set before the program's name.
void DropProgram(std::vector<std::string>& words) {
  const auto program = std::ranges::find_if(words, [](const std::string& word) {
    return word.find('=') == std::string::npos || word.find('/') < word.find('=');
  });
  words.erase(words.begin(), program == words.end() ? program : program + 1);
}

std::string EscapeForBash(char c, char quote) {
  if (quote == '\'') return c == '\'' ? R"('\'')" : std::string(1, c);
  if (quote == '"') {
    if (c == '!') return R"("\!")";  // Within the quotes, the backslash would stay.
    return IsAmong(c, "\"\\$`") ? std::string{'\\', c} : std::string(1, c);
  }
  const bool ascii = static_cast<unsigned char>(c) < 0x80;
  return ascii && !IsPlain(c) ? std::string{'\\', c} : std::string(1, c);
}

}  // namespace

TypedLine ReadTypedLine(std::string_view line, Shell shell) {
  const char escape = shell == Shell::kPowerShell ? '`' : '\\';
  TypedLine typed;
  bool in_word = false;
  const auto end_word = [&] {
    if (!std::exchange(in_word, false)) return;
    if (!std::exchange(typed.redirected, false)) typed.words.push_back(typed.partial);
    typed.partial.clear();
  };
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const bool last = i + 1 == line.size();
    char& quote = typed.open_quote;
    if (c == escape && Escapes(last ? '\\' : line[i + 1], quote, shell)) {
      typed.open_escape = last;
      if (last || line[++i] == '\n') continue;
      typed.partial += line[i];
    } else if (quote == '\0' && IsAmong(c, " \t\n")) {
      end_word();
      continue;
    } else if (quote == '\0' && IsAmong(c, "<>")) {
      if (typed.partial == "1" || typed.partial == "2" || typed.partial == "&") {
        typed.redirected = true;  // So that the 2 of 2> is dropped.
      }
      end_word();
      typed.redirected = true;
      continue;
    } else if (quote == '\0' ? IsAmong(c, "'\"") : c == quote) {
      quote = quote == '\0' ? c : '\0';
    } else {
      typed.partial += c;
    }
    in_word = true;
  }
  DropProgram(typed.words);
  return typed;
}

std::string BashReplacement(const TypedLine& line, std::string_view replaced,
                            std::string_view word) {
  if (line.open_escape && !replaced.empty()) replaced.remove_suffix(1);
  const char quote = line.open_quote;
  std::string text(replaced);
  for (const char c : word.substr(line.partial.size())) text += EscapeForBash(c, quote);
  if (quote == '\0') return text;
  // Readline takes a quote at either end for the word's own, and then leaves that one out.
  if (text.ends_with(quote)) text += quote;
  if (text.starts_with(quote)) text.insert(0, 1, quote);
  return text;
}

bool IsPlainWord(std::string_view word) { return std::ranges::all_of(word, IsPlain); }

}  // namespace armada
