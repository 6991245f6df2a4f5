#include "cli/client/config_edit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>
#include <yaml.h>

#include "core/api/codec/emit.h"
#include "core/api/codec/scalars.h"
#include "core/api/codec/unicode.h"
#include "core/api/codec/yaml.h"
#include "core/base/check.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/home.h"

namespace armada {
namespace {

constexpr int kMaxLinks = 40;

// Positions count characters, as libyaml's do.
struct Layout {
  struct Value {
    std::size_t begin = 0;
    std::size_t end = 0;
    bool replaceable = false;  // Not one with an anchor, which other keys may share.
  };

  // Of the deepest map on the way to the key.
  std::size_t depth = 0;                 // How many keys lead to it.
  std::optional<yaml_mark_t> first_key;  // Nothing if there is no map.
  bool flow = false;
  bool has_keys = false;
  std::optional<Value> value;  // That of the next key, if the map has it.
};

using KeyPath = std::span<const std::string>;

// Follows the events of a file, and notes how far it has the keys, and where.
class LayoutReader {
 public:
  explicit LayoutReader(KeyPath keys) : keys_(keys) {}

  const Layout& layout() const { return layout_; }

  void Take(const yaml_event_t& event) {
    const bool scalar = event.type == YAML_SCALAR_EVENT;
    const bool alias = event.type == YAML_ALIAS_EVENT;
    const bool map = event.type == YAML_MAPPING_START_EVENT;
    const bool opens = map || event.type == YAML_SEQUENCE_START_EVENT;
    const bool inside = !left_ && depth_ == layout_.depth + 1;
    if (map && (depth_ == 0 || (inside && !at_key_ && wanted_ && depth_ < keys_.size()))) {
      layout_ = {.depth = depth_,
                 .first_key = event.end_mark,
                 .flow = event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE};
      at_key_ = true;
    } else if (inside && (scalar || alias || opens)) {
      layout_.has_keys = true;
      if (at_key_) {
        wanted_ =
            scalar && EqualsIgnoringCase(reinterpret_cast<const char*>(event.data.scalar.value),
                                         keys_[layout_.depth]);
      } else if (wanted_) {
        layout_.value = {event.start_mark.index, event.end_mark.index,
                         alias || (scalar && event.data.scalar.anchor == nullptr)};
      }
      at_key_ = !at_key_;
    }
    if (opens) ++depth_;
    if (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT) {
      left_ = left_ || inside;
      --depth_;
    }
  }

 private:
  KeyPath keys_;
  Layout layout_;
  std::size_t depth_ = 0;
  bool at_key_ = true;
  bool wanted_ = false;
  bool left_ = false;  // The map of `layout_` has ended.
};

std::optional<Layout> ReadLayout(std::string text, KeyPath keys) {
  // libyaml refuses JSON's surrogate pairs. Only positions matter here, so other escapes stand in.
  for (std::size_t at = 0; (at = text.find("\\u", at)) != std::string::npos;) {
    at += 2;
    if (text[at] == 'd' || text[at] == 'D') text[at] = '0';
  }
  yaml_parser_t parser;
  CHECK(yaml_parser_initialize(&parser) != 0, "out of memory");
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.c_str()),
                               text.size());
  LayoutReader reader(keys);
  bool ended = false;
  for (yaml_event_t event; !ended && yaml_parser_parse(&parser, &event) != 0;) {
    reader.Take(event);
    ended = event.type == YAML_STREAM_END_EVENT;
    yaml_event_delete(&event);
  }
  yaml_parser_delete(&parser);
  return ended ? std::optional(reader.layout()) : std::nullopt;
}

std::size_t ByteOffset(std::string_view text, std::size_t characters) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool continues = (static_cast<unsigned char>(text[at]) & 0xC0U) == 0x80;
    if (!continues && characters-- == 0) return at;
  }
  return text.size();
}

std::string Spell(const KeyChange& change, bool flow) {
  const std::string& value = change.value;
  const bool plain = !flow && !value.empty() && absl::ascii_isalpha(value.front()) &&
                     !IsYamlNull(value) && !ParseYamlBool(value) &&
                     std::ranges::all_of(value, [](char c) {
                       return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
                     });
  return plain || !change.is_text ? value : JsonString(value);
}

// "a": {"b": value}
std::string FlowEntry(KeyPath keys, const KeyChange& change) {
  return fmt::format("\"{}\": {}", keys.front(),
                     keys.size() == 1 ? Spell(change, /*flow=*/true)
                                      : "{" + FlowEntry(keys.subspan(1), change) + "}");
}

// The same in lines, of which the first has no indent and the last is ended.
std::string BlockEntry(KeyPath keys, const KeyChange& change, std::size_t column,
                       const std::string& line_end) {
  if (keys.size() == 1) {
    return fmt::format("{}: {}{}", keys.front(), Spell(change, /*flow=*/false), line_end);
  }
  return fmt::format("{}:{}{}{}", keys.front(), line_end, std::string(column + 2, ' '),
                     BlockEntry(keys.subspan(1), change, column + 2, line_end));
}

// With `at_end`, a new section goes after the others, and so parts no key from its comment.
std::optional<std::string> Edit(std::string text, const KeyChange& change, bool at_end) {
  const std::optional<Layout> layout = ReadLayout(text, change.keys);
  if (!layout || (layout->value && !layout->value->replaceable)) return {};
  const std::string line_end = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  const KeyPath rest = KeyPath(change.keys).subspan(layout->depth);

  if (layout->value) {
    const std::string spelled = rest.size() == 1 ? Spell(change, layout->flow)
                                                 : "{" + FlowEntry(rest.subspan(1), change) + "}";
    const std::size_t begin = ByteOffset(text, layout->value->begin);
    std::size_t end = ByteOffset(text, layout->value->end);
    // A block scalar takes in the line breaks after it.
    while (end > begin && absl::ascii_isspace(text[end - 1])) --end;
    return text.replace(begin, end - begin, begin == end ? " " + spelled : spelled);
  }
  if (!layout->first_key || (at_end && layout->depth == 0 && rest.size() > 1)) {
    if (!text.empty() && !text.ends_with('\n')) text += line_end;
    return text + BlockEntry(rest, change, 0, line_end);
  }
  const std::size_t column = layout->first_key->column;
  return text.insert(ByteOffset(text, layout->first_key->index),
                     layout->flow
                         ? FlowEntry(rest, change) + (layout->has_keys ? "," : "")
                         : BlockEntry(rest, change, column, line_end) + std::string(column, ' '));
}

// What a file means.
struct Meaning {
  std::optional<std::string> value;  // Of one key.
  std::string others;                // Of all the rest.

  bool operator==(const Meaning&) const = default;
};

std::optional<Meaning> MeaningOf(const std::string& text, KeyPath keys) {
  const StatusOr<YamlNode::Ptr> root = ParseYaml(text, "");
  if (!root.ok()) return {};
  Meaning meaning;
  const YamlNode* node = root->get();
  for (const std::string& key : keys) {
    if (node->kind == YamlNode::Kind::kScalar) meaning.others += node->text;
    for (const YamlNode::Entry& entry : node->entries) {
      if (!EqualsIgnoringCase(entry.key, key)) meaning.others += entry.key + EmitJson(*entry.value);
    }
    node = node->Find(key);
    if (node == nullptr) return meaning;
  }
  meaning.value = node->text;
  return meaning;
}

// An alias or a merge can carry an edit further than was meant, so each is checked.
StatusOr<std::string> Changed(const std::string& text, const KeyChange& change) {
  if (std::optional<Meaning> wanted = MeaningOf(text, change.keys)) {
    if (std::exchange(wanted->value, change.value) == change.value) return text;
    for (const bool at_end : {true, false}) {
      std::optional<std::string> edited = Edit(text, change, at_end);
      if (edited && MeaningOf(*edited, change.keys) == wanted) return *std::move(edited);
    }
  }
  return FailedPrecondition("the way that it is written allows no safe edit");
}

// Unlike realpath, it follows a link to a file that is yet to be made.
std::string FollowLinks(std::string path) {
  std::array<char, PATH_MAX> buffer{};
  for (int links = 0; links < kMaxLinks; ++links) {
    const ssize_t size = readlink(path.c_str(), buffer.data(), buffer.size());
    if (size <= 0) break;
    path.resize(buffer.front() == '/' ? 0 : path.rfind('/') + 1);
    path.append(buffer.data(), size);
  }
  return path;
}

Status Rewrite(const std::string& path, std::string_view content, const struct stat* old) {
  std::string draft = path + ".XXXXXX";
  const Fd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return SystemError(errno, "cannot write in its folder");
  Status status = WriteAll(file.get(), content);
  if (status.ok() && old != nullptr &&
      (fchown(file.get(), old->st_uid, old->st_gid) != 0 ||
       fchmod(file.get(), old->st_mode & 07777U) != 0)) {
    status = SystemError(errno, "cannot keep its owner and mode");
  }
  if (status.ok() && (fsync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0)) {
    status = SystemError(errno, "cannot replace it");
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

Status Set(const std::string& path, std::span<const KeyChange> changes) {
  struct stat info{};
  const bool exists = lstat(path.c_str(), &info) == 0;
  std::string text;
  if (exists) {
    if (!S_ISREG(info.st_mode)) return FailedPrecondition("it is not a regular file");
    // A rename would pay no heed to the file's own mode.
    if (access(path.c_str(), W_OK) != 0) return SystemError(errno, "cannot write it");
    ASSIGN_OR_RETURN(text, ReadFile(path, kMaxConfigBytes));
  }
  if (text.find('\0') != std::string::npos) {
    ASSIGN_OR_RETURN(text, NormalizeText(std::move(text), Diagnostics(path, /*strict=*/true)));
  }
  const std::size_t start = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  std::string edited = text.substr(start);
  for (const KeyChange& change : changes) {
    ASSIGN_OR_RETURN(edited, Changed(edited, change));
  }
  edited.insert(0, text, 0, start);
  return edited == text ? OkStatus() : Rewrite(path, edited, exists ? &info : nullptr);
}

}  // namespace

Status SetTopLevelKey(const std::string& path, std::string_view key, const std::string& value) {
  const Status status = Set(FollowLinks(path), std::array{KeyChange{{std::string(key)}, value}});
  if (status.ok()) return OkStatus();
  return FailedPrecondition("{} is unchanged: {}; set {} in it by hand", Printable(path),
                            Message(status), key);
}

Status SetKeys(const std::string& path, std::span<const KeyChange> changes) {
  const Status status = changes.empty() ? OkStatus() : Set(FollowLinks(path), changes);
  if (status.ok()) return OkStatus();
  std::vector<std::string> wanted;
  for (const KeyChange& change : changes) {
    wanted.push_back(fmt::format("{}: {}", Join(change.keys, "."), Spell(change, /*flow=*/false)));
  }
  return FailedPrecondition("{} is unchanged: {}; set these in it by hand: {}", Printable(path),
                            Message(status), Join(wanted, ", "));
}

Status RewriteFile(const std::string& path, std::string_view content) {
  const std::string target = FollowLinks(path);
  struct stat info{};
  const bool exists = lstat(target.c_str(), &info) == 0;
  return WithContext(Rewrite(target, content, exists ? &info : nullptr), Printable(path));
}

}  // namespace armada
