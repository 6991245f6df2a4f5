#include "core/config/section.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "core/api/codec/scalars.h"
#include "core/base/text.h"
#include "core/scheduler/policy.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

using Kind = YamlNode::Kind;

constexpr std::size_t kMaxNameBytes = 253;
constexpr std::size_t kMaxValues = 5'000'000;

bool Lists(std::span<const std::string_view> keys, const std::string& folded) {
  return std::ranges::any_of(keys, [&](std::string_view key) { return Folded(key) == folded; });
}

std::string Describe(const YamlNode& node) {
  if (node.kind == Kind::kScalar) return fmt::format("'{}'", Excerpt(node.text));
  return node.kind == Kind::kList ? "a list" : "a map";
}

std::string Suggest(std::string_view word, std::span<const std::string> known) {
  if (const std::optional<std::string> closest = Closest(word, known)) {
    return fmt::format("did you mean '{}'?", *closest);
  }
  return known.empty() ? "define it first" : "use one of " + Excerpt(Join(known, ", "), 600);
}

std::optional<double> ParseNumber(std::string_view text) {
  for (const std::string_view word : {"inf", "+inf", ".inf", "+.inf", "infinity"}) {
    if (EqualsIgnoringCase(text, word)) return Setting::kInfinity;
  }
  return ParseYamlFloat(text);
}

}  // namespace

Setting::Setting(ConfigReader& reader, const YamlNode* node, int line, std::string path,
                 std::string key)
    : reader_(&reader),
      node_(node != nullptr && node->kind != Kind::kNull ? node : nullptr),
      line_(line),
      path_(std::move(path)),
      key_(std::move(key)) {}

std::string Setting::Text(std::string_view fallback) const {
  return Is(Kind::kScalar, "text") ? node_->text : std::string(fallback);
}

std::string Setting::Name(std::string_view fallback) const {
  if (!Is(Kind::kScalar, "a name")) return std::string(fallback);
  const std::string& name = node_->text;
  if (name.empty() || name.size() > kMaxNameBytes || Printable(name) != name) {
    Refuse(fmt::format("{} is not a name; write 1 to {} printable characters", Describe(*node_),
                       kMaxNameBytes));
  }
  return name;
}

std::string_view Setting::Choice(Keys choices, std::string_view fallback) const {
  if (!present()) return fallback;
  for (const std::string_view choice : choices) {
    if (node_->kind == Kind::kScalar && EqualsIgnoringCase(choice, node_->text)) return choice;
  }
  RefuseAsNot("one of " + Join(std::vector<std::string>(choices.begin(), choices.end()), ", "));
  return fallback;
}

bool Setting::Bool(bool fallback) const {
  constexpr std::string_view kWanted = "true or false";
  if (!Is(Kind::kScalar, kWanted)) return fallback;
  const std::optional<bool> value = ParseYamlBool(node_->text);
  if (!value) RefuseAsNot(kWanted);
  return value.value_or(fallback);
}

std::int64_t Setting::Integer(std::int64_t fallback, std::int64_t least, std::int64_t most) const {
  if (!present()) return fallback;
  const std::optional<WideInt> value =
      node_->kind == Kind::kScalar ? ParseYamlInt(node_->text) : std::nullopt;
  if (value && *value >= least && *value <= most) return static_cast<std::int64_t>(*value);
  RefuseAsNot(most == kMaxInteger && value.value_or(0) <= most
                  ? fmt::format("a whole number, {} or more", least)
                  : fmt::format("a whole number from {} to {}", least, most));
  return fallback;
}

double Setting::Number(double fallback, double least, double most) const {
  if (!present()) return fallback;
  const std::optional<double> value =
      node_->kind == Kind::kScalar ? ParseNumber(node_->text) : std::nullopt;
  if (value && *value >= least && *value <= most) return *value;
  RefuseAsNot(std::isinf(most) ? fmt::format("a number, {} or more", least)
                               : fmt::format("a number from {} to {}", least, most));
  return fallback;
}

Duration Setting::Period(Duration fallback) const {
  if (!Is(Kind::kScalar, "a duration such as 90s")) return fallback;
  const StatusOr<Duration> value = ParseDuration(node_->text);
  if (!value.ok()) Refuse(Message(value.status()));
  return value.value_or(fallback);
}

std::int64_t Setting::Quantity(std::string_view resource, std::int64_t fallback) const {
  if (!Is(Kind::kScalar, "a quantity such as 2 or 8Gi")) return fallback;
  const StatusOr<std::int64_t> value = ParseAmount(resource, node_->text);
  if (!value.ok()) Refuse(Message(value.status()));
  return value.value_or(fallback);
}

std::vector<Setting> Setting::Items() const {
  std::vector<Setting> items;
  if (!Is(Kind::kList, "a list") || !Spend(node_->items.size())) return items;
  for (const YamlNode::Ptr& item : node_->items) {
    items.push_back(
        Setting(*reader_, item.get(), item->line, fmt::format("{}[{}]", path_, items.size()), {}));
    if (!items.back().present()) items.back().Refuse("the item is empty; fill it in or remove it");
  }
  return items;
}

std::vector<Setting> Setting::Entries() const {
  std::vector<Setting> entries;
  if (!Is(Kind::kMap, "a map") || !Spend(node_->entries.size())) return entries;
  std::set<std::string_view> seen;
  for (const YamlNode::Entry& entry : node_->entries) {
    entries.push_back(Child(entry.value.get(), entry.line, entry.key));
    if (entry.key.empty() || Printable(entry.key) != entry.key) {
      entries.back().Refuse("the key is not a name; write printable characters");
    }
    if (!seen.insert(entry.key).second) entries.back().Object("the key is given twice; keep one");
  }
  return entries;
}

Section Setting::Map(Keys keys, std::span<const std::string_view> ignored) const {
  return MapOf({keys.begin(), keys.end()}, ignored);
}

Section Setting::MapOf(std::span<const std::string_view> keys,
                       std::span<const std::string_view> ignored) const {
  if (!Is(Kind::kMap, "a map") || !Spend(node_->entries.size())) {
    return Section(Setting(*reader_, nullptr, line_, path_, key_));
  }
  std::set<std::string> seen;
  std::vector<std::string> idle;
  int first_idle_line = 0;
  for (const YamlNode::Entry& entry : node_->entries) {
    const std::string folded = Folded(entry.key);
    if (folded.starts_with("x-")) continue;
    const Setting child = Child(entry.value.get(), entry.line, entry.key);
    if (Lists(keys, folded)) {
      if (!seen.insert(folded).second) child.Object("the key is given twice; keep one");
    } else if (!Lists(ignored, folded)) {
      const std::vector<std::string> known(keys.begin(), keys.end());
      child.Object("unknown key; " + Suggest(entry.key, known));
    } else if (child.present()) {
      if (idle.empty()) first_idle_line = entry.line;
      idle.push_back(entry.key);
    }
  }
  if (!idle.empty()) {
    Setting(*reader_, node_, first_idle_line, path_, key_)
        .Warn(fmt::format("Armada's {} no effect here: {}",
                          idle.size() == 1 ? "key has" : "keys have", Join(idle, ", ")));
  }
  return Section(*this);
}

void Setting::Refuse(std::string_view problem) const {
  reader_->status_.Update(reader_->diagnostics_.Error(line_, Located(problem)));
}

void Setting::Warn(std::string_view problem) const {
  reader_->diagnostics_.Warn(key_ + std::string(problem), line_, [&] { return Located(problem); });
}

void Setting::NameResource(std::string name) const {
  reader_->resources_.emplace_back(std::move(name), *this);
}

void ConfigReader::WarnOfUnknownResources(std::vector<std::string> known) const {
  known.insert(known.end(), kUsualResources.begin(), kUsualResources.end());
  for (const auto& [name, setting] : resources_) {
    if (std::ranges::find(known, name) != known.end()) continue;
    setting.Warn(fmt::format("there is no resource '{}', so this has no effect; {}", Excerpt(name),
                             Suggest(name, known)));
  }
}

void Setting::RequireKnown(std::string_view name, std::string_view noun,
                           std::span<const std::string> known) const {
  if (std::ranges::find(known, name) != known.end()) return;
  Refuse(fmt::format("there is no {} '{}'; {}", noun, Excerpt(name), Suggest(name, known)));
}

Setting Setting::Child(const YamlNode* node, int line, std::string_view key) const {
  return {*reader_, node, line, path_.empty() ? Excerpt(key) : path_ + "." + Excerpt(key),
          std::string(key)};
}

std::string Setting::Located(std::string_view problem) const {
  return path_.empty() ? std::string(problem) : fmt::format("{}: {}", path_, problem);
}

bool Setting::Is(Kind kind, std::string_view wanted) const {
  if (present() && node_->kind != kind) RefuseAsNot(wanted);
  return present() && node_->kind == kind;
}

void Setting::RefuseAsNot(std::string_view wanted) const {
  Refuse(fmt::format("found {}; write {}", Describe(*node_), wanted));
}

void Setting::Object(std::string_view problem) const {
  if (reader_->diagnostics_.strict()) {
    Refuse(problem);
  } else {
    Warn(problem);
  }
}

bool Setting::Spend(std::size_t values) const {
  reader_->values_read_ += values;
  if (reader_->values_read_ <= kMaxValues) return true;
  Refuse(fmt::format("with its aliases the file has more than {} values; make it smaller",
                     Thousands(kMaxValues)));
  return false;
}

Setting Section::operator[](std::string_view key) const {
  const YamlNode::Entry* found = nullptr;
  if (map_.present()) {
    const std::string folded = Folded(key);
    for (const YamlNode::Entry& entry : map_.node_->entries) {
      if (Folded(entry.key) == folded) found = &entry;
    }
  }
  return found != nullptr ? map_.Child(found->value.get(), found->line, key)
                          : map_.Child(nullptr, map_.line_, key);
}

Setting Section::Required(std::string_view key) const {
  Setting value = (*this)[key];
  if (!value.present()) map_.Refuse(fmt::format("'{}' is missing; add it", key));
  return value;
}

Setting ConfigReader::Root(const YamlNode& node, std::string_view path) {
  return {*this, &node, std::max(node.line, 1), std::string(path), {}};
}

}  // namespace armada
