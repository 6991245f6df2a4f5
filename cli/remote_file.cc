#include "cli/remote_file.h"

#include <filesystem>
#include <memory>
#include <utility>

#include "cli/client/config_files.h"
#include "cli/ui/terminal.h"
#include "core/api/codec/emit.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/config/section.h"

namespace armada {
namespace {

using Kind = YamlNode::Kind;

void Set(YamlNode& map, const std::string& key, YamlNode value) {
  std::erase_if(map.entries,
                [&](const YamlNode::Entry& entry) { return EqualsIgnoringCase(entry.key, key); });
  map.entries.push_back({.key = key, .value = std::make_shared<YamlNode>(std::move(value))});
}

void SetText(YamlNode& map, const std::string& key, const std::string& text) {
  if (!text.empty()) Set(map, key, {.kind = Kind::kScalar, .quoted = true, .text = text});
}

void SetFlag(YamlNode& map, const std::string& key, bool on) {
  if (on) Set(map, key, {.kind = Kind::kScalar, .text = "true"});
}

// The daemon would find a missing file only at its first call.
StatusOr<std::string> ExistingFile(std::string_view flag, const std::string& path) {
  if (path.empty()) return path;
  if (!Exists(path)) return InvalidArgument("{}: there is no file {}", flag, Printable(path));
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored).lexically_normal().string();
}

StatusOr<YamlNode> CopyContext(const RemoteFlags& flags, const TargetFlags& target) {
  if (target.context.empty() && !target.url.empty()) return YamlNode{.kind = Kind::kMap};
  ASSIGN_OR_RETURN(const ConfigFiles config, ConfigFiles::Load(target.config));
  const std::string& name = target.context.empty() ? flags.name : target.context;
  if (!config.FindContext(name)) {
    return InvalidArgument(
        "there is no context '{}' to copy; give the remote's address, as in `armadactl remote add "
        "{} HOST:PORT`, or name a context with --context",
        Excerpt(name), flags.name);
  }
  std::vector<std::string> warnings;
  ASSIGN_OR_RETURN(const RemoteSettings settings, config.Settings(name, warnings));
  for (const std::string& warning : warnings) Warn(warning);
  YamlNode copy = config.CopyContext(name, settings.login_source);
  if (settings.url.empty()) SetText(copy, "armadaUrl", config.TopUrl());
  return copy;
}

}  // namespace

StatusOr<std::string> DescribeRemote(const RemoteFlags& flags, const TargetFlags& target) {
  RETURN_IF_ERROR(CheckRemoteAddress(target.url));
  ASSIGN_OR_RETURN(YamlNode remote, CopyContext(flags, target));
  ASSIGN_OR_RETURN(const std::string ca_path, ExistingFile("--ca-file", flags.ca_path));
  ASSIGN_OR_RETURN(const std::string token_path, ExistingFile("--token-file", flags.token_path));
  SetText(remote, "armadaUrl", target.url);
  SetText(remote, "caPath", ca_path);
  SetText(remote, "binocularsUrl", flags.binoculars_url);
  SetText(remote, "defaultQueue", flags.queue);
  SetText(remote, "defaultNamespace", flags.kubernetes_namespace);
  SetFlag(remote, "forceNoTls", flags.no_tls);
  SetFlag(remote, "processes", flags.processes);
  SetFlag(remote, "files", flags.files);
  if (!token_path.empty()) {
    std::erase_if(remote.entries,
                  [](const YamlNode::Entry& entry) { return IsLoginKey(entry.key); });
    YamlNode login{.kind = Kind::kMap};
    SetText(login, "tokenPath", token_path);
    Set(remote, "tokenAuth", std::move(login));
  }
  return EmitYaml(remote);
}

StatusOr<RemoteSettings> ReadRemote(const std::string& name, const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(text, path));
  const YamlNode* remotes = root->Find("remotes");
  const YamlNode* node = remotes != nullptr ? remotes->Find(name) : root.get();
  if (node == nullptr) {
    return NotFound("{} no longer has remote {}; run `armadactl daemon reload`", path, name);
  }
  // The keys that only the daemon knows are of no concern here.
  Diagnostics diagnostics(path, /*strict=*/false);
  ConfigReader reader(diagnostics);
  RemoteSettings settings = ReadRemoteSettings(RemoteFields(reader.Root(*node)),
                                               std::filesystem::path(path).parent_path());
  RETURN_IF_ERROR(reader.status());
  return settings;
}

}  // namespace armada
