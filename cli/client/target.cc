#include "cli/client/target.h"

#include <vector>

#include <absl/strings/escaping.h>

#include "core/api/codec/yaml.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::string_view kLocalContext = "local";
constexpr std::string_view kArmadaDefaultUrl = "localhost:50051";

// One place in each of several files. The first that has a key gives its value.
class Section {
 public:
  void Add(const YamlNode* node) {
    if (node != nullptr && node->kind != YamlNode::Kind::kNull) layers_.push_back(node);
  }

  bool exists() const { return !layers_.empty(); }

  Section operator[](std::string_view key) const {
    Section inner;
    for (const YamlNode* layer : layers_) inner.Add(layer->Find(key));
    return inner;
  }

  std::string text() const { return exists() ? layers_.front()->text : ""; }

  std::vector<std::string> Keys() const {
    std::vector<std::string> keys;
    for (const YamlNode* layer : layers_) {
      for (const YamlNode::Entry& entry : layer->entries) keys.push_back(Excerpt(entry.key));
    }
    return keys;
  }

 private:
  std::vector<const YamlNode*> layers_;
};

std::vector<std::string> ConfigFiles(const TargetFlags& flags) {
  std::vector<std::string> paths;
  if (!flags.config.empty()) paths.push_back(flags.config);
  const std::string home = UserFolder();
  for (const char* name : {"/.armadactl.json", "/.armadactl.yaml", "/.armadactl.yml"}) {
    if (paths.empty() && Exists(home + name)) paths.push_back(home + name);
  }
  if (std::string defaults = ProgramFolder() + "/armadactl-defaults.yaml"; Exists(defaults)) {
    paths.push_back(std::move(defaults));
  }
  return paths;
}

StatusOr<YamlNode::Ptr> ReadConfig(const std::string& path) {
  const StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return InvalidArgument("{}", Message(text.status()));
  ASSIGN_OR_RETURN(YamlNode::Ptr root, ParseYaml(*text, path));
  if (root->kind != YamlNode::Kind::kMap && root->kind != YamlNode::Kind::kNull) {
    return InvalidArgument("{}:{}: expected keys such as `armadaUrl: HOST:PORT`", path, root->line);
  }
  return root;
}

std::string FirstOf(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

bool IsTrue(const std::string& text) {
  const std::string word = Lower(text);
  return word == "true" || word == "yes" || word == "on" || word == "1";
}

Target RemoteTarget(std::string url, const Section& settings) {
  Target target{.url = std::move(url)};
  // The test for localhost is Armada's own, and its users' files rely on it.
  target.tls = !IsTrue(FirstOf({GetEnv("FORCENOTLS"), settings["forceNoTls"].text()})) &&
               target.url.find("localhost") == std::string::npos &&
               !target.url.starts_with("unix:");
  if (const Section basic = settings["basicAuth"]; !basic["username"].text().empty()) {
    target.authorization =
        "basic " + absl::Base64Escape(basic["username"].text() + ":" + basic["password"].text());
    return target;
  }
  for (const std::string& key : settings.Keys()) {
    if (Lower(key).ends_with("auth") && !EqualsIgnoringCase(key, "basicAuth")) {
      target.unsupported_auth = key;
    }
  }
  return target;
}

}  // namespace

StatusOr<Target> ResolveTarget(const TargetFlags& flags) {
  if (flags.context == kLocalContext) {
    if (flags.url.empty()) return Target();
    return InvalidArgument("--context local and --armadaUrl name different servers; drop one");
  }

  std::vector<YamlNode::Ptr> files;
  Section config;
  for (const std::string& path : ConfigFiles(flags)) {
    ASSIGN_OR_RETURN(files.emplace_back(), ReadConfig(path));
    config.Add(files.back().get());
  }

  const std::string url = FirstOf({flags.url, GetEnv("ARMADAURL")});
  const std::string name =
      FirstOf({flags.context, GetEnv("CURRENTCONTEXT"), config["currentContext"].text()});
  const Section contexts = config["contexts"];
  if (const Section context = contexts[name]; !name.empty() && context.exists()) {
    return RemoteTarget(FirstOf({url, context["armadaUrl"].text(), config["armadaUrl"].text(),
                                 std::string(kArmadaDefaultUrl)}),
                        context);
  }
  if (name == kLocalContext) return url.empty() ? Target() : RemoteTarget(url, config);

  std::vector<std::string> choices = contexts.Keys();
  choices.emplace_back(kLocalContext);
  if (!name.empty()) {
    return InvalidArgument("there is no context '{}' in the configuration; use one of: {}",
                           Excerpt(name), Join(choices, ", "));
  }
  if (std::string named = FirstOf({url, config["armadaUrl"].text()}); !named.empty()) {
    return RemoteTarget(std::move(named), config);
  }
  if (choices.size() > 1) {
    return InvalidArgument(
        "the configuration has contexts but no currentContext; set it, or pass --context with one "
        "of: {}",
        Join(choices, ", "));
  }
  return Target();
}

}  // namespace armada
