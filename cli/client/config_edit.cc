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

#include <absl/strings/ascii.h>
#include <yaml.h>

#include "core/api/codec/scalars.h"
#include "core/api/codec/unicode.h"
#include "core/api/codec/yaml.h"
#include "core/base/check.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/login/token.h"

namespace armada {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr int kMaxLinks = 40;

// Positions count characters, as libyaml's do.
struct Layout {
  struct Value {
    std::size_t begin = 0;
    std::size_t end = 0;
    bool replaceable = false;  // Not one with an anchor, which other keys may share.
  };

  std::optional<yaml_mark_t> first_key;  // Nothing if there is no map.
  bool flow = false;
  bool has_keys = false;
  std::optional<Value> value;
};

// Follows the events of a file, and notes where its top map and the value of one key are.
class LayoutReader {
 public:
  explicit LayoutReader(std::string_view key) : key_(key) {}

  const Layout& layout() const { return layout_; }

  void Take(const yaml_event_t& event) {
    const bool scalar = event.type == YAML_SCALAR_EVENT;
    const bool alias = event.type == YAML_ALIAS_EVENT;
    const bool map = event.type == YAML_MAPPING_START_EVENT;
    const bool opens = map || event.type == YAML_SEQUENCE_START_EVENT;
    if (depth_ == 0 && map) {
      layout_.first_key = event.end_mark;
      layout_.flow = event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    } else if (depth_ == 1 && (scalar || alias || opens)) {
      layout_.has_keys = true;
      if (at_key_) {
        wanted_ = scalar &&
                  EqualsIgnoringCase(reinterpret_cast<const char*>(event.data.scalar.value), key_);
      } else if (wanted_) {
        layout_.value = {event.start_mark.index, event.end_mark.index,
                         alias || (scalar && event.data.scalar.anchor == nullptr)};
      }
      at_key_ = !at_key_;
    }
    if (opens) ++depth_;
    if (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT) --depth_;
  }

 private:
  std::string_view key_;
  Layout layout_;
  int depth_ = 0;
  bool at_key_ = true;
  bool wanted_ = false;
};

std::optional<Layout> ReadLayout(std::string text, std::string_view key) {
  // libyaml refuses JSON's surrogate pairs. Only positions matter here, so other escapes stand in.
  for (std::size_t at = 0; (at = text.find("\\u", at)) != std::string::npos;) {
    at += 2;
    if (text[at] == 'd' || text[at] == 'D') text[at] = '0';
  }
  yaml_parser_t parser;
  CHECK(yaml_parser_initialize(&parser) != 0, "out of memory");
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.c_str()),
                               text.size());
  LayoutReader reader(key);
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

std::string Spell(const std::string& value, bool flow) {
  const bool plain = !flow && !value.empty() && absl::ascii_isalpha(value.front()) &&
                     !IsYamlNull(value) && !ParseYamlBool(value) &&
                     std::ranges::all_of(value, [](char c) {
                       return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
                     });
  return plain ? value : JsonQuote(value);
}

std::optional<std::string> Edit(std::string text, std::string_view key, const std::string& value) {
  const std::optional<Layout> layout = ReadLayout(text, key);
  if (!layout || (layout->value && !layout->value->replaceable)) return {};
  const std::string line_end = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  const std::string spelled = Spell(value, layout->flow);

  if (layout->value) {
    const std::size_t begin = ByteOffset(text, layout->value->begin);
    std::size_t end = ByteOffset(text, layout->value->end);
    // A block scalar takes in the line breaks after it.
    while (end > begin && absl::ascii_isspace(text[end - 1])) --end;
    return text.replace(begin, end - begin, begin == end ? " " + spelled : spelled);
  }
  if (!layout->first_key) {
    if (!text.empty() && !text.ends_with('\n')) text += line_end;
    return fmt::format("{}{}: {}{}", text, key, spelled, line_end);
  }
  return text.insert(ByteOffset(text, layout->first_key->index),
                     layout->flow
                         ? fmt::format("\"{}\": {}{}", key, spelled, layout->has_keys ? "," : "")
                         : fmt::format("{}: {}{}{}", key, spelled, line_end,
                                       std::string(layout->first_key->column, ' ')));
}

bool HasValue(const std::string& text, std::string_view key, const std::string& value) {
  const StatusOr<YamlNode::Ptr> root = ParseYaml(text, "");
  const YamlNode* node = root.ok() ? (*root)->Find(key) : nullptr;
  return node != nullptr && node->text == value;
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

Status Set(const std::string& path, std::string_view key, const std::string& value) {
  struct stat info{};
  const bool exists = lstat(path.c_str(), &info) == 0;
  std::string text;
  if (exists) {
    if (!S_ISREG(info.st_mode)) return FailedPrecondition("it is not a regular file");
    // A rename would pay no heed to the file's own mode.
    if (access(path.c_str(), W_OK) != 0) return SystemError(errno, "cannot write it");
    ASSIGN_OR_RETURN(text, ReadFile(path));
  }
  if (HasValue(text, key, value)) return OkStatus();
  if (text.find('\0') != std::string::npos) {
    ASSIGN_OR_RETURN(text, NormalizeText(std::move(text), Diagnostics(path, /*strict=*/true)));
  }
  const std::size_t start = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  const std::optional<std::string> edited = Edit(text.substr(start), key, value);
  if (!edited || !HasValue(*edited, key, value)) {
    return FailedPrecondition("the way that it is written allows no safe edit");
  }
  return Rewrite(path, text.substr(0, start) + *edited, exists ? &info : nullptr);
}

}  // namespace

Status SetTopLevelKey(const std::string& path, std::string_view key, const std::string& value) {
  const Status status = Set(FollowLinks(path), key, value);
  if (status.ok()) return OkStatus();
  return FailedPrecondition("{} is unchanged: {}; set {} in it by hand", Printable(path),
                            Message(status), key);
}

}  // namespace armada
