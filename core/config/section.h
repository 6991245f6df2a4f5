#pragma once

// Typed reading of a configuration file.
//
//   ConfigReader reader(diagnostics);
//   const Section root = reader.Root(node).Map({"name", "nodes"});
//   const std::string name = root.Required("name").Name();
//   for (const Setting& item : root["nodes"].Items()) { ... }
//   RETURN_IF_ERROR(reader.status());
//
// Reading goes on after a fault, with fallback values, and the reader keeps the first fault. So use
// nothing that was read until status() is OK. Errors are "<file>:<line>: <key path>: <cause>;
// <fix>". A Setting or Section must not outlive its reader or its YamlNode.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/api/codec/diagnostics.h"
#include "core/api/codec/yaml.h"
#include "core/base/time.h"

namespace armada {

class ConfigReader;
class Section;

using Keys = std::initializer_list<std::string_view>;

// One value and where it stands. It may be absent, as a null is; getters then give their fallback.
class Setting {
 public:
  static constexpr std::int64_t kMaxInteger = std::numeric_limits<std::int64_t>::max();
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  bool present() const { return node_ != nullptr; }
  bool is_map() const { return present() && node_->kind == YamlNode::Kind::kMap; }
  const YamlNode* node() const { return node_; }
  const std::string& key() const { return key_; }  // Empty for an item of a list.
  const std::string& path() const { return path_; }

  std::string Text(std::string_view fallback = {}) const;
  // Text that is not empty, of at most 253 bytes, with no control character.
  std::string Name(std::string_view fallback = {}) const;
  // One of `choices`, written in any case. Returns it as `choices` spells it.
  std::string_view Choice(Keys choices, std::string_view fallback = {}) const;
  bool Bool(bool fallback = false) const;
  std::int64_t Integer(std::int64_t fallback = 0, std::int64_t least = 0,
                       std::int64_t most = kMaxInteger) const;
  // Infinity is "inf", "+inf" or .inf, in any case.
  double Number(double fallback = 0, double least = 0, double most = kInfinity) const;
  // As ParseDuration reads it: "90s", "1h30m".
  Duration Period(Duration fallback = {}) const;
  // As ParseAmount reads it: thousandths for cpu, ones for all else.
  std::int64_t Quantity(std::string_view resource, std::int64_t fallback = 0) const;

  // Of a list. None may be null.
  std::vector<Setting> Items() const;
  // Of a map whose keys the writer chooses, such as labels. Null values are included, as absent.
  std::vector<Setting> Entries() const;
  // A map with these `keys`, in any case and with or without underscores. Those of `ignored` get a
  // warning, and a key that begins "x-" is skipped. Any other is a fault if the diagnostics are
  // strict, and otherwise a warning.
  Section Map(Keys keys, std::span<const std::string_view> ignored = {}) const;
  Section MapOf(std::span<const std::string_view> keys,
                std::span<const std::string_view> ignored = {}) const;

  // Records a fault here. `problem` is "<cause>; <fix>".
  void Refuse(std::string_view problem) const;
  void Warn(std::string_view problem) const;
  // Notes that a resource is named here, for ConfigReader::WarnOfUnknownResources.
  void NameResource(std::string name) const;
  // Refuses this unless `name` is among `known`, each of which is a `noun`.
  void RequireKnown(std::string_view name, std::string_view noun,
                    std::span<const std::string> known) const;

 private:
  friend class ConfigReader;
  friend class Section;

  Setting(ConfigReader& reader, const YamlNode* node, int line, std::string path, std::string key);

  Setting Child(const YamlNode* node, int line, std::string_view key) const;
  std::string Located(std::string_view problem) const;
  // Whether it is present and of that kind. Refuses any other kind as not being `wanted`.
  bool Is(YamlNode::Kind kind, std::string_view wanted) const;
  void RefuseAsNot(std::string_view wanted) const;
  // A fault if the diagnostics are strict, and otherwise a warning.
  void Object(std::string_view problem) const;
  // Counts values against the bound on one reading. False once it is passed.
  bool Spend(std::size_t values) const;

  ConfigReader* reader_;
  const YamlNode* node_;
  int line_;  // If absent, that of the map which lacks it.
  std::string path_;
  std::string key_;
};

// A map whose keys have been checked. An absent one reads as empty.
class Section {
 public:
  Setting operator[](std::string_view key) const;
  // Refuses the map if it lacks the key.
  Setting Required(std::string_view key) const;

 private:
  friend class Setting;

  explicit Section(Setting map) : map_(std::move(map)) {}

  Setting map_;
};

// One reading of one file.
class ConfigReader {
 public:
  explicit ConfigReader(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}
  ConfigReader(const ConfigReader&) = delete;
  ConfigReader& operator=(const ConfigReader&) = delete;

  // `path` is the keys that lead to `node`, and is empty for a whole file.
  Setting Root(const YamlNode& node, std::string_view path = {});

  // The first fault, which is kInvalidArgument.
  const Status& status() const { return status_; }

  // Once all is read, and so it is known which resources there are besides the usual ones.
  void WarnOfUnknownResources(std::vector<std::string> known) const;

 private:
  friend class Setting;

  std::vector<std::pair<std::string, Setting>> resources_;
  Diagnostics& diagnostics_;
  Status status_;
  std::size_t values_read_ = 0;  // Aliases can make a small file read as a vast one.
};

}  // namespace armada
