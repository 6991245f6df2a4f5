#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>

#include "core/api/codec/events.h"
#include "core/api/codec/scalars.h"
#include "core/api/codec/unicode.h"
#include "core/api/codec/yaml_reader.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Type = ParseEvent::Type;

bool IsJsonNumber(std::string_view word) {
  const auto take = [&](std::string_view choices) {
    const bool found = !word.empty() && choices.find(word.front()) != std::string_view::npos;
    if (found) word.remove_prefix(1);
    return found;
  };
  const auto take_digits = [&] {
    const std::size_t count = std::min(word.size(), word.find_first_not_of("0123456789"));
    word.remove_prefix(count);
    return count > 0;
  };
  take("-");
  if (!take("0") && !take_digits()) return false;
  if (take(".") && !take_digits()) return false;
  if (!take("eE")) return word.empty();
  take("+-");
  return take_digits() && word.empty();
}

// Unless `exact`, it also takes what YAML would: several values, a last comma, any number.
class JsonEvents final : public EventSource {
 public:
  JsonEvents(std::string_view text, const Diagnostics& diagnostics, bool exact = false)
      : text_(text), rest_(text), diagnostics_(diagnostics), exact_(exact) {}

  Status Next(ParseEvent& event) override {
    return Read(event) ? OkStatus() : diagnostics_.Error(fault_.line, fault_.message);
  }

  // Reads on until it is clear whether the text is meant as JSON.
  bool Recognize() {
    for (ParseEvent event; Read(event);) {
      if (event.type == Type::kEndOfText || std::ssize(closers_) > kMaxYamlDepth) return true;
    }
    // YAML would take a comment for a value, and say nothing.
    return AtComment();
  }

  const JsonFault& fault() const { return fault_; }

 private:
  enum class After : std::uint8_t { kOpening, kKey, kValue };

  bool Read(ParseEvent& event) {
    event.text.clear();
    event.quoted = false;
    SkipSpace();
    if (closers_.empty()) {
      while (!exact_ && (Take("---") || Take(kByteOrderMark))) SkipSpace();
      if (exact_ && std::exchange(begun_, true) && !rest_.empty()) return Expected("nothing more");
      event.line = line_;
      event.type = Type::kEndOfText;
      return rest_.empty() || ReadValue(event);
    }
    if (after_ == After::kKey) {
      if (!Take(":")) return Expected("':' after the key");
      SkipSpace();
      return ReadValue(event);
    }

    const char closer = closers_.back();
    if (after_ == After::kValue && !rest_.starts_with(closer)) {
      if (!Take(",")) return Expected(fmt::format("',' or '{}'", closer));
      SkipSpace();
      if (exact_ && rest_.starts_with(closer)) return Expected("another item after the ','");
    }
    event.line = line_;
    if (Take({&closer, 1})) {
      closers_.pop_back();
      event.type = Type::kClose;
      after_ = After::kValue;
      return true;
    }
    if (closer == ']') return ReadValue(event);
    if (!Take("\"")) return Expected("a key in double quotes");
    after_ = After::kKey;
    return ReadString(event);
  }

  bool ReadValue(ParseEvent& event) {
    event.line = line_;
    if (const bool map = Take("{"); map || Take("[")) {
      closers_ += map ? '}' : ']';
      event.type = map ? Type::kMapStart : Type::kListStart;
      after_ = After::kOpening;
      return true;
    }
    after_ = After::kValue;
    if (Take("\"")) return ReadString(event);

    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, [](char c) {
                                  return absl::ascii_isalnum(c) || c == '+' || c == '-' || c == '.';
                                }));
    const bool number = exact_ ? IsJsonNumber(word) : ParseYamlFloat(word).has_value();
    if (!number && word != "true" && word != "false" && word != "null") return Expected("a value");
    event.type = Type::kScalar;
    event.text = word;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool ReadString(ParseEvent& event) {
    event.type = Type::kScalar;
    event.quoted = true;
    while (true) {
      const std::string_view run(rest_.begin(), std::ranges::find_if(rest_, [](char c) {
                                   return c == '"' || c == '\\' || c == '\n';
                                 }));
      event.text += run;
      rest_.remove_prefix(run.size());
      if (Take("\"")) return true;
      if (!rest_.starts_with('\\')) return Expected("a closing '\"' on this line");
      if (!ReadEscape(event.text))
        return Expected(R"(an escape such as \n, or \\ for a backslash)");
    }
  }

  bool ReadEscape(std::string& out) {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (rest_.size() < 2) return false;
    if (const std::size_t i = kLetters.find(rest_[1]); i != std::string_view::npos) {
      out += kMeanings[i];
      rest_.remove_prefix(2);
      return true;
    }
    std::optional<char32_t> unit = PeekUnit();
    if (!unit) return false;
    rest_.remove_prefix(kUnitLength);
    if (const auto low = PeekUnit(); IsHighSurrogate(*unit) && low && IsLowSurrogate(*low)) {
      unit = JoinSurrogates(*unit, *low);
      rest_.remove_prefix(kUnitLength);
    }
    AppendUtf8(IsHighSurrogate(*unit) || IsLowSurrogate(*unit) ? U'\uFFFD' : *unit, out);
    return true;
  }

  // The \uXXXX that comes next, if one does.
  std::optional<char32_t> PeekUnit() const {
    if (rest_.size() < kUnitLength || !rest_.starts_with("\\u")) return std::nullopt;
    std::uint32_t unit = 0;
    const char* end = rest_.data() + kUnitLength;
    if (std::from_chars(rest_.data() + 2, end, unit, 16).ptr != end) return std::nullopt;
    return unit;
  }

  void SkipSpace() {
    for (; !rest_.empty() && absl::ascii_isspace(rest_.front()); rest_.remove_prefix(1)) {
      if (rest_.front() == '\n') ++line_;
    }
  }

  bool Take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  bool AtComment() const { return rest_.starts_with("//") || rest_.starts_with("/*"); }

  bool Expected(std::string_view what) {
    fault_.line = line_;
    if (AtComment()) {
      fault_.message = "JSON has no comments; remove this one";
    } else if (rest_.empty()) {
      fault_.message = fmt::format("the JSON ends too soon; expected {}", what);
    } else {
      const std::string_view before = text_.substr(0, text_.size() - rest_.size());
      const std::size_t column = before.size() - before.rfind('\n');  // npos counts as -1.
      const std::string_view found = rest_.substr(0, rest_.find('\n', 1));
      fault_.message = fmt::format("invalid JSON at column {}, before '{}'; expected {}", column,
                                   Excerpt(found, 20), what);
    }
    return false;
  }

  static constexpr std::size_t kUnitLength = 6;

  std::string_view text_;
  std::string_view rest_;
  const Diagnostics& diagnostics_;
  bool exact_;
  bool begun_ = false;
  int line_ = 1;
  std::string closers_;  // One for each list or map that is open.
  After after_ = After::kValue;
  JsonFault fault_;
};

}  // namespace

std::unique_ptr<EventSource> OpenJson(std::string_view text, const Diagnostics& diagnostics,
                                      JsonFault& fault) {
  std::string_view start = Trim(text);
  if (start.starts_with("---")) start = Trim(start.substr(3));
  if (!start.starts_with('{') && !start.starts_with('[')) return nullptr;

  JsonEvents trial(text, diagnostics);
  if (trial.Recognize()) return std::make_unique<JsonEvents>(text, diagnostics);
  if (Trim(start.substr(1)).starts_with('"')) fault = trial.fault();
  return nullptr;
}

std::unique_ptr<EventSource> OpenExactJson(std::string_view text, const Diagnostics& diagnostics) {
  return std::make_unique<JsonEvents>(text, diagnostics, /*exact=*/true);
}

}  // namespace armada
