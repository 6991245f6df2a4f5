#include "core/api/codec/yaml_reader.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "core/api/codec/events.h"
#include "core/api/codec/scalars.h"
#include "core/api/codec/schema.h"
#include "core/api/codec/syntax_errors.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Entry = YamlNode::Entry;
using Kind = YamlNode::Kind;
using Type = ParseEvent::Type;

struct Size {
  std::uint64_t values = 0;
  std::uint64_t bytes = 0;

  void operator+=(const Size& other) {
    values += other.values;
    bytes += other.bytes;
  }
};

// A node that knows what it would cost with its aliases written out. Shared nodes make a bomb
// cheap to read; this lets it be refused before anyone walks it.
struct MeasuredNode : YamlNode {
  Size size;
  int height = 1;

  void Measure();
};

const MeasuredNode& Measured(const YamlNode::Ptr& node) {
  return static_cast<const MeasuredNode&>(*node);
}

void MeasuredNode::Measure() {
  size = {.values = 1, .bytes = text.size()};
  const auto add = [&](const Ptr& child) {
    size += Measured(child).size;
    height = std::max(height, Measured(child).height + 1);
  };
  for (const Ptr& item : items) add(item);
  for (const Entry& entry : entries) {
    size.bytes += entry.key.size();
    add(entry.value);
  }
}

// Most maps are small and sound, and are spared the hash table that would prove it.
bool MayRepeatKeys(const std::vector<Entry>& entries) {
  constexpr std::size_t kSmall = 12;
  if (entries.size() > kSmall) return true;
  for (std::size_t i = 1; i < entries.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if (entries[i].key == entries[j].key) return true;
    }
  }
  return false;
}

// A map's own keys win over those of `sources`, and an earlier source over a later one.
void Merge(const std::vector<YamlNode::Ptr>& sources, std::vector<Entry>& entries) {
  absl::flat_hash_set<std::string_view> keys;
  for (const Entry& entry : entries) keys.insert(entry.key);
  std::vector<Entry> inherited;
  for (const YamlNode::Ptr& source : sources) {
    for (const Entry& entry : source->entries) {
      if (keys.insert(entry.key).second) inherited.push_back(entry);
    }
  }
  entries.insert(entries.begin(), std::move_iterator(inherited.begin()),
                 std::move_iterator(inherited.end()));
}

}  // namespace

// Each Read function starts with its value's first event in `event_`, and ends with its last.
class YamlReader::Builder {
 public:
  Builder(std::string_view text, Diagnostics& diagnostics) : diagnostics_(diagnostics) {
    JsonFault fault;
    events_ = OpenJson(text, diagnostics, fault);
    if (events_) return;
    events_ = OpenYaml(text, diagnostics, std::move(fault));
    // libyaml takes about as long as all that is done with its events.
    constexpr std::size_t kWorthAThreadBytes = std::size_t{1} << 20U;
    if (text.size() > kWorthAThreadBytes) events_ = ReadAhead(std::move(events_));
  }

  Builder(std::unique_ptr<EventSource> events, Diagnostics& diagnostics)
      : diagnostics_(diagnostics), events_(std::move(events)) {}

  StatusOr<YamlNode::Ptr> NextDocument(const ListStream* stream) {
    stream_ = stream;
    while (true) {
      anchors_.clear();
      anchored_values_ = 0;
      tree_ = {};
      RETURN_IF_ERROR(Advance());
      if (event_.type == Type::kEndOfText) return YamlNode::Ptr();
      ASSIGN_OR_RETURN(YamlNode::Ptr document, ReadValue(1));
      if (document->kind != Kind::kNull) return document;
    }
  }

 private:
  struct Anchor {
    YamlNode::Ptr node;
    std::uint64_t written_values = 0;
  };

  Status Advance() { return events_->Next(event_); }

  StatusOr<YamlNode::Ptr> ReadValue(int depth) {
    if (event_.type == Type::kAlias) return ReadAlias(depth);
    if (depth > kMaxYamlDepth) return TooDeep();
    const std::uint64_t written_before = written_values_++;
    const std::string anchor = std::exchange(event_.anchor, {});
    auto node = std::make_shared<MeasuredNode>();
    node->line = event_.line;
    RETURN_IF_ERROR(ApplyTag());
    if (event_.type == Type::kScalar) {
      node->kind = !event_.quoted && IsYamlNull(event_.text) ? Kind::kNull : Kind::kScalar;
      node->quoted = event_.quoted;
      node->text = std::move(event_.text);
    }
    RETURN_IF_ERROR(Charge({.values = 1, .bytes = node->text.size()}));
    if (event_.type == Type::kListStart) {
      RETURN_IF_ERROR(ReadList(*node, depth));
    } else if (event_.type == Type::kMapStart) {
      RETURN_IF_ERROR(ReadMap(*node, depth));
    }
    node->Measure();
    if (!anchor.empty()) {
      RETURN_IF_ERROR(Remember(anchor, {node, written_values_ - written_before}));
    }
    return node;
  }

  StatusOr<YamlNode::Ptr> ReadAlias(int depth) {
    const auto anchor = anchors_.find(event_.anchor);
    if (anchor == anchors_.end()) {
      return Error(
          "*{0} refers to no anchor; define &{0} earlier in the same document and outside "
          "this value, or put the text in quotes",
          Excerpt(event_.anchor));
    }
    const MeasuredNode& node = Measured(anchor->second.node);
    if (depth + node.height - 1 > kMaxYamlDepth) return TooDeep();
    aliased_ += node.size;
    if (aliased_.values > kMaxAliasedValues || aliased_.bytes > kMaxAliasedBytes) {
      return Error("aliases expand to more than the limit of {} values or {}; split the file",
                   Thousands(kMaxAliasedValues), HumanBytes(kMaxAliasedBytes));
    }
    RETURN_IF_ERROR(Charge(node.size));
    return anchor->second.node;
  }

  Status ReadList(YamlNode& list, int depth) {
    list.kind = Kind::kList;
    while (true) {
      RETURN_IF_ERROR(Advance());
      if (event_.type == Type::kClose) return OkStatus();
      ASSIGN_OR_RETURN(list.items.emplace_back(), ReadValue(depth + 1));
    }
  }

  StatusOr<YamlNode::Ptr> StreamList(int depth) {
    auto list = std::make_shared<MeasuredNode>();
    list->kind = Kind::kList;
    list->line = event_.line;
    const Size document = tree_;
    for (std::size_t index = 0;; ++index) {
      RETURN_IF_ERROR(Advance());
      if (event_.type == Type::kClose) break;
      tree_ = {};
      ASSIGN_OR_RETURN(const YamlNode::Ptr item, ReadValue(depth + 1));
      RETURN_IF_ERROR(stream_->on_item(list, index, item));
    }
    tree_ = document;
    RETURN_IF_ERROR(Charge({.values = 1}));
    return list;
  }

  Status ReadMap(YamlNode& map, int depth) {
    map.kind = Kind::kMap;
    map.entries.reserve(4);
    std::vector<YamlNode::Ptr> merged;
    while (true) {
      RETURN_IF_ERROR(Advance());
      if (event_.type == Type::kClose) break;
      const bool merge = event_.type == Type::kScalar && !event_.quoted && event_.text == "<<";
      Entry entry{.line = event_.line};
      ASSIGN_OR_RETURN(entry.key, ReadKey(depth + 1));
      RETURN_IF_ERROR(Advance());
      const bool streamed = depth == 1 && stream_ != nullptr && event_.type == Type::kListStart &&
                            event_.anchor.empty() && SameField(entry.key, stream_->key);
      ASSIGN_OR_RETURN(entry.value, streamed ? StreamList(depth + 1) : ReadValue(depth + 1));
      if (merge) {
        RETURN_IF_ERROR(AddMergeSources(entry, merged));
      } else {
        map.entries.push_back(std::move(entry));
      }
    }
    if (MayRepeatKeys(map.entries)) RETURN_IF_ERROR(DropRepeatedKeys(map.entries, depth));
    if (!merged.empty()) Merge(merged, map.entries);
    return OkStatus();
  }

  StatusOr<std::string> ReadKey(int depth) {
    if (event_.type == Type::kScalar && event_.anchor.empty()) {
      RETURN_IF_ERROR(Charge({.bytes = event_.text.size()}));
      return std::move(event_.text);
    }
    const int line = event_.line;
    ASSIGN_OR_RETURN(const YamlNode::Ptr key, ReadValue(depth));
    // YAML reads {{ name }} as a map whose key is a map.
    if (key->kind == Kind::kMap) return diagnostics_.Error(line, kTemplateAdvice);
    if (key->kind == Kind::kList) {
      return diagnostics_.Error(line, "a list cannot be a key; put the text in quotes");
    }
    return key->text;
  }

  Status AddMergeSources(const Entry& entry, std::vector<YamlNode::Ptr>& merged) const {
    const std::vector<YamlNode::Ptr> sources =
        entry.value->kind == Kind::kList ? entry.value->items : std::vector{entry.value};
    for (const YamlNode::Ptr& source : sources) {
      if (source->kind == Kind::kMap) continue;
      return diagnostics_.Error(
          entry.line, "<< merges only maps; write '<<: *name' or '<<: [*first, *second]'");
    }
    merged.insert(merged.end(), sources.begin(), sources.end());
    return OkStatus();
  }

  Status DropRepeatedKeys(std::vector<Entry>& entries, int depth) {
    absl::flat_hash_map<std::string_view, Entry*> latest;
    for (Entry& entry : entries) {
      Entry* earlier = std::exchange(latest[entry.key], &entry);
      if (earlier == nullptr) continue;
      earlier->value = nullptr;
      RETURN_IF_ERROR(diagnostics_.Object("repeated " + entry.key, entry.line, [&] {
        return fmt::format("'{}' is written again, which discards its value on line {}; {}",
                           Excerpt(entry.key), earlier->line,
                           depth == 1 ? "remove one, or put a line '---' between documents"
                                      : "remove one, or add the '- ' that starts a new item");
      }));
    }
    std::erase_if(entries, [](const Entry& entry) { return entry.value == nullptr; });
    return OkStatus();
  }

  Status ApplyTag() {
    constexpr std::string_view kStandard = "tag:yaml.org,2002:";
    if (event_.tag.empty()) return OkStatus();
    const std::string tag =
        event_.tag.starts_with(kStandard) ? "!!" + event_.tag.substr(kStandard.size()) : event_.tag;
    if (tag == "!!str") {
      event_.quoted = true;
    } else if (tag == "!!int" || tag == "!!float" || tag == "!!bool" || tag == "!!null") {
      event_.quoted = false;
    } else if (tag == "!!binary") {
      std::optional<std::string> text = FromBase64(event_.text);
      if (!text || !IsUtf8(*text)) return Error("!!binary must be UTF-8 text in base64");
      event_.text = *std::move(text);
      event_.quoted = true;
    } else if (tag != "!!map" && tag != "!!seq" && tag != "!!timestamp") {
      return diagnostics_.Object("tag", event_.line, [&] {
        return fmt::format(
            "'{}' is read as a YAML tag, and has no effect; if it is part of the "
            "value, put the value in quotes",
            Excerpt(tag));
      });
    }
    return OkStatus();
  }

  Status Remember(const std::string& name, Anchor anchor) {
    Anchor& slot = anchors_[name];
    anchored_values_ += anchor.written_values - slot.written_values;
    slot = std::move(anchor);
    if (anchored_values_ <= kMaxAnchoredValues) return OkStatus();
    return Error("anchors hold more than the limit of {} values; remove those that are not used",
                 Thousands(kMaxAnchoredValues));
  }

  Status Charge(const Size& size) {
    tree_ += size;
    if (tree_.values <= kMaxTreeValues && tree_.bytes <= kMaxTreeBytes) return OkStatus();
    return Error("{} more than the limit of {} values or {} in one place; make it smaller",
                 event_.type == Type::kAlias ? "aliases expand to" : "the file has",
                 Thousands(kMaxTreeValues), HumanBytes(kMaxTreeBytes));
  }

  Status TooDeep() const {
    return Error("values are nested deeper than the limit of {} levels; flatten them",
                 kMaxYamlDepth);
  }

  template <typename... Args>
  Status Error(fmt::format_string<Args...> format, Args&&... args) const {
    return diagnostics_.Error(event_.line, fmt::format(format, std::forward<Args>(args)...));
  }

  Diagnostics& diagnostics_;
  std::unique_ptr<EventSource> events_;
  ParseEvent event_;
  const ListStream* stream_ = nullptr;
  absl::flat_hash_map<std::string, Anchor> anchors_;
  Size tree_;     // The streamed item, or the document, so far.
  Size aliased_;  // All aliases so far.
  std::uint64_t written_values_ = 0;
  std::uint64_t anchored_values_ = 0;
};

YamlReader::YamlReader(std::string_view text, Diagnostics& diagnostics)
    : builder_(std::make_unique<Builder>(text, diagnostics)) {}

YamlReader::YamlReader(std::unique_ptr<EventSource> events, Diagnostics& diagnostics)
    : builder_(std::make_unique<Builder>(std::move(events), diagnostics)) {}

YamlReader::~YamlReader() = default;

StatusOr<YamlNode::Ptr> YamlReader::NextDocument(const ListStream* stream) {
  return builder_->NextDocument(stream);
}

}  // namespace armada
