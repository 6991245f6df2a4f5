#include "cli/client/config_files.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "cli/client/config_edit.h"
#include "core/api/codec/scalars.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/config/section.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Kind = YamlNode::Kind;

constexpr std::string_view kCurrentKey = "currentContext";
constexpr std::string_view kContextsKey = "contexts";

std::string DefaultPath() {
  const std::string home = UserFolder();
  for (const char* name : {"/.armadactl.json", "/.armadactl.yaml", "/.armadactl.yml"}) {
    if (Exists(home + name)) return home + name;
  }
  return home + "/.armadactl.yaml";
}

bool IsOtherThan(const YamlNode* node, Kind kind) {
  return node != nullptr && node->kind != kind && node->kind != Kind::kNull;
}

StatusOr<YamlNode::Ptr> ReadConfig(const std::string& path) {
  const StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return InvalidArgument("{}", Message(text.status()));
  ASSIGN_OR_RETURN(YamlNode::Ptr root, ParseYaml(*text, path));
  if (IsOtherThan(root.get(), Kind::kMap)) {
    return InvalidArgument("{}:{}: expected keys such as `armadaUrl: HOST:PORT`", path, root->line);
  }
  if (const YamlNode* current = root->Find(kCurrentKey); IsOtherThan(current, Kind::kScalar)) {
    return InvalidArgument("{}:{}: {} is not a name; write that of a context", path, current->line,
                           kCurrentKey);
  }
  if (const YamlNode* contexts = root->Find(kContextsKey); IsOtherThan(contexts, Kind::kMap)) {
    return InvalidArgument(
        "{}:{}: {} is not a map; write `NAME: {{armadaUrl: HOST:PORT}}` under it", path,
        contexts->line, kContextsKey);
  }
  return root;
}

YamlNode WithoutContexts(YamlNode root) {
  std::erase_if(root.entries, [](const YamlNode::Entry& entry) {
    return EqualsIgnoringCase(entry.key, kCurrentKey) ||
           EqualsIgnoringCase(entry.key, kContextsKey);
  });
  return root;
}

std::string FolderOf(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, std::max<std::size_t>(slash, 1));
}

// With absolute paths, and fit to be emitted.
YamlNode::Ptr Portable(const YamlNode& node, const std::string& key, const std::string& folder) {
  YamlNode copy = node;
  const bool is_path = key == "capath" || key == "tokenpath" || key == "serviceaccountpath";
  if (is_path && !copy.text.empty() && !copy.text.starts_with("~/")) {
    std::error_code ignored;
    copy.text = std::filesystem::absolute(std::filesystem::path(folder) / copy.text, ignored);
  }
  if (copy.kind == Kind::kScalar && !ParseYamlBool(copy.text) && !ParseInt(copy.text)) {
    copy.quoted = true;
  }
  for (YamlNode::Ptr& item : copy.items) item = Portable(*item, "", folder);
  for (YamlNode::Entry& entry : copy.entries) {
    entry.value = Portable(*entry.value, Folded(entry.key), folder);
  }
  return std::make_shared<YamlNode>(std::move(copy));
}

}  // namespace

StatusOr<ConfigFiles> ConfigFiles::Load(const std::string& path) {
  ConfigFiles config;
  config.user_path_ = path.empty() ? DefaultPath() : path;
  for (const std::string& each :
       {ProgramFolder() + "/armadactl-defaults.yaml", config.user_path_}) {
    if (each != path && !Exists(each)) continue;
    ASSIGN_OR_RETURN(YamlNode::Ptr root, ReadConfig(each));
    config.files_.push_back({each, std::move(root)});
  }
  return config;
}

std::string ConfigFiles::TopText(std::string_view key) const {
  std::string text;
  for (const File& file : files_) {
    const YamlNode* node = file.root->Find(key);
    if (node != nullptr && node->kind == Kind::kScalar) text = Trim(node->text);
  }
  return text;
}

std::string ConfigFiles::CurrentContext() const { return TopText(kCurrentKey); }

std::string ConfigFiles::TopUrl() const { return TopText("armadaUrl"); }

std::vector<std::string> ConfigFiles::Contexts() const {
  std::vector<std::string> names;
  for (const File& file : files_) {
    const YamlNode* contexts = file.root->Find(kContextsKey);
    if (contexts == nullptr) continue;
    for (const YamlNode::Entry& entry : contexts->entries) {
      if (entry.value->kind != Kind::kNull) names.push_back(entry.key);
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::optional<std::string> ConfigFiles::FindContext(std::string_view name) const {
  std::optional<std::string> found;
  for (const std::string& each : Contexts()) {
    if (each == name) return each;
    if (EqualsIgnoringCase(each, name)) found = each;
  }
  return found;
}

std::string ConfigFiles::Choices() const {
  std::vector<std::string> names = Contexts();
  if (!FindContext(kLocalContext)) names.emplace_back(kLocalContext);
  return "use one of: " + Excerpt(Join(names, ", "), 1000);
}

StatusOr<RemoteSettings> ConfigFiles::Settings(std::string_view context,
                                               std::vector<std::string>& warnings) const {
  RemoteSettings settings;
  for (const File& file : files_) {
    const YamlNode top = WithoutContexts(*file.root);
    const YamlNode* node = context.empty() ? &top : file.root->Find(kContextsKey);
    if (!context.empty() && node != nullptr) node = node->Find(context);
    if (node == nullptr) continue;

    Diagnostics diagnostics(file.path, /*strict=*/false);
    ConfigReader reader(diagnostics);
    const std::string keys =
        context.empty() ? "" : fmt::format("{}.{}", kContextsKey, Excerpt(context));
    settings = ReadRemoteSettings(RemoteFields(reader.Root(*node, keys)), FolderOf(file.path),
                                  std::move(settings));
    RETURN_IF_ERROR(reader.status());
    for (std::string& warning : diagnostics.Warnings()) warnings.push_back(std::move(warning));
  }
  return settings;
}

YamlNode ConfigFiles::CopyContext(std::string_view context, std::string_view login_key) const {
  std::map<std::string, YamlNode::Entry> entries;
  for (const File& file : files_) {
    const YamlNode* contexts = file.root->Find(kContextsKey);
    const YamlNode* node = contexts == nullptr ? nullptr : contexts->Find(context);
    if (node == nullptr) continue;
    for (const YamlNode::Entry& entry : node->entries) {
      const std::string key = Folded(entry.key);
      if (entry.value->kind == Kind::kNull) continue;
      if (IsLoginKey(key) && !EqualsIgnoringCase(key, login_key)) continue;
      entries[key] = {entry.key, 0, Portable(*entry.value, key, FolderOf(file.path))};
    }
  }
  YamlNode copy{.kind = Kind::kMap};
  for (auto& [key, entry] : entries) copy.entries.push_back(std::move(entry));
  return copy;
}

Status ConfigFiles::UseContext(const std::string& name) const {
  return SetTopLevelKey(user_path_, kCurrentKey, name);
}

}  // namespace armada
