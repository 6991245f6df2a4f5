#include "core/api/codec/emit.h"

#include <algorithm>
#include <vector>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "core/api/codec/scalars.h"
#include "core/api/codec/unicode.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Kind = YamlNode::Kind;

// Controls, and what YAML forbids or takes for a line break.
bool NeedsEscape(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x2028 || code == 0x2029 ||
         code == 0xFEFF || code == 0xFFFE || code == 0xFFFF;
}

bool IsPrintableLines(std::string_view text) {
  if (!IsUtf8(text)) return false;
  while (!text.empty()) {
    if (const char32_t code = TakeCharacter(text).code; code != '\n' && NeedsEscape(code)) {
      return false;
    }
  }
  return true;
}

// Whether every YAML reader takes `text`, unquoted, for that same text.
bool CanBePlain(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (IsYamlNull(text) || ParseYamlBool(text).has_value() || ParseYamlFloat(text)) return false;
  // Options, such as -c and --all, read better without quotes.
  const std::string_view start = text.substr(text.starts_with("--")  ? 2
                                             : text.starts_with('-') ? 1
                                                                     : 0);
  if (start.empty() || !(absl::ascii_isalnum(start[0]) || start[0] == '/' || start[0] == '$')) {
    return false;
  }
  // Dates, times, and numbers that only some readers know.
  if (absl::ascii_isdigit(start[0]) &&
      text.find_first_not_of("0123456789eEtTZ_:.+- ") == std::string_view::npos) {
    return false;
  }
  return !has(": ") && !has(" #") && !has("\n") && !text.ends_with(':') && !text.ends_with(' ') &&
         IsPrintableLines(text);
}

bool CanBeLiteral(std::string_view text) {
  return text.find('\n') != std::string_view::npos && !absl::ascii_isspace(text.front()) &&
         !text.ends_with("\n\n") && IsPrintableLines(text);
}

std::string YamlString(std::string_view text) {
  return CanBePlain(text) ? std::string(text) : JsonString(text);
}

void AppendJson(const YamlNode& node, std::string& out) {
  switch (node.kind) {
    case Kind::kNull:
      out += "null";
      break;
    case Kind::kScalar:
      out += node.quoted ? JsonString(node.text) : node.text;
      break;
    case Kind::kList:
      out += '[';
      for (const YamlNode::Ptr& item : node.items) {
        if (&item != node.items.data()) out += ',';
        AppendJson(*item, out);
      }
      out += ']';
      break;
    case Kind::kMap:
      out += '{';
      for (const YamlNode::Entry& entry : node.entries) {
        if (&entry != node.entries.data()) out += ',';
        out += JsonString(entry.key) + ':';
        AppendJson(*entry.value, out);
      }
      out += '}';
      break;
  }
}

void AppendLiteral(std::string_view text, std::size_t indent, std::string& out) {
  out += text.ends_with('\n') ? "|\n" : "|-\n";
  if (text.ends_with('\n')) text.remove_suffix(1);
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.empty()) out.append(indent, ' ').append(line);
    out += '\n';
  }
}

void AppendYaml(const YamlNode& node, std::size_t indent, std::string& out);

void AppendYamlEntry(const YamlNode::Entry& entry, std::size_t indent, std::string& out) {
  constexpr std::size_t kLongestImplicitKey = 1000;
  const std::string key = YamlString(entry.key);
  out += key.size() <= kLongestImplicitKey ? key : "? " + key + '\n' + std::string(indent, ' ');
  const YamlNode& value = *entry.value;
  const std::size_t inner = value.kind == Kind::kList ? indent : indent + 2;
  if (value.items.empty() && value.entries.empty()) {
    out += ": ";
  } else {
    out.append(":\n").append(inner, ' ');
  }
  AppendYaml(value, inner, out);
}

// Continues the current line, and ends the last. Further lines start at `indent`.
void AppendYaml(const YamlNode& node, std::size_t indent, std::string& out) {
  if (!node.items.empty()) {
    for (const YamlNode::Ptr& item : node.items) {
      if (&item != node.items.data()) out.append(indent, ' ');
      out += "- ";
      AppendYaml(*item, indent + 2, out);
    }
  } else if (!node.entries.empty()) {
    std::vector<YamlNode::Entry> sorted = node.entries;
    std::ranges::sort(sorted, {}, &YamlNode::Entry::key);
    for (const YamlNode::Entry& entry : sorted) {
      if (&entry != sorted.data()) out.append(indent, ' ');
      AppendYamlEntry(entry, indent, out);
    }
  } else if (!node.quoted) {
    AppendJson(node, out);
    out += '\n';
  } else if (indent > 0 && CanBeLiteral(node.text)) {
    AppendLiteral(node.text, indent, out);
  } else {
    out += YamlString(node.text) + '\n';
  }
}

}  // namespace

std::string EmitJson(const YamlNode& node) {
  std::string out;
  AppendJson(node, out);
  return out;
}

std::string EmitYaml(const YamlNode& node) {
  std::string out;
  AppendYaml(node, 0, out);
  return out;
}

std::string JsonString(std::string_view text) {
  constexpr std::u32string_view kSpecial = U"\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  std::string out = "\"";
  while (!text.empty()) {
    const Character c = TakeCharacter(text);
    if (const std::size_t i = kSpecial.find(c.code); i != std::u32string_view::npos) {
      out += {'\\', kLetters[i]};
    } else if (NeedsEscape(c.code)) {
      out += fmt::format("\\u{:04x}", static_cast<std::uint32_t>(c.code));
    } else {
      out += c.bytes;
    }
  }
  return out + '"';
}

}  // namespace armada
