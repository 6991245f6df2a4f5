#include "daemon/kubernetes/api/kubeconfig.h"

#include <algorithm>
#include <map>
#include <utility>

#include <absl/strings/escaping.h>

#include "core/api/codec/yaml.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/login/remote_settings.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Kind = YamlNode::Kind;

constexpr std::size_t kMaxFileBytes = std::size_t{16} << 20U;

// A map in one of the files. Reading goes on after a fault, and `fault` keeps the first.
class Fields {
 public:
  Fields(const YamlNode* map, std::string file, Status& fault)
      : map_(map), file_(std::move(file)), fault_(&fault) {}

  bool present() const { return map_ != nullptr; }

  void Refuse(std::string_view key, std::string_view problem) const {
    const YamlNode* at = present() ? map_->Find(key) : nullptr;
    if (at == nullptr) at = map_;
    fault_->Update(InvalidArgument("{}:{}: {}: {}", Printable(file_), at != nullptr ? at->line : 1,
                                   Excerpt(key), problem));
  }

  Fields Map(std::string_view key) const {
    return {Find(key, Kind::kMap, "a map"), file_, *fault_};
  }

  std::string Text(std::string_view key) const {
    const YamlNode* node = Find(key, Kind::kScalar, "text");
    return node != nullptr ? Checked(key, node->text) : "";
  }

  bool Bool(std::string_view key) const {
    const std::string word = Lower(Text(key));
    if (word == "true" || word == "yes" || word == "on") return true;
    if (!word.empty() && word != "false" && word != "no" && word != "off") {
      Refuse(key, "write true or false");
    }
    return false;
  }

  std::vector<std::string> Texts(std::string_view key) const {
    std::vector<std::string> texts;
    for (const YamlNode* item : Items(key, Kind::kScalar, "a list of text")) {
      texts.push_back(Checked(key, item->text));
    }
    return texts;
  }

  std::vector<Fields> Maps(std::string_view key) const {
    std::vector<Fields> maps;
    for (const YamlNode* item : Items(key, Kind::kMap, "a list of maps")) {
      maps.emplace_back(item, file_, *fault_);
    }
    return maps;
  }

  std::vector<std::string> Keys() const {
    std::vector<std::string> keys;
    if (!present()) return keys;
    for (const YamlNode::Entry& entry : map_->entries) keys.push_back(entry.key);
    return keys;
  }

  // A relative one starts from the file's folder.
  std::string Path(std::string_view key) const {
    std::string path = Text(key);
    if (path.empty() || path.starts_with('/')) return path;
    return file_.substr(0, file_.rfind('/') + 1) + path;
  }

  // From KEY-data, or else from the file that KEY names.
  KubeSecret Pem(const std::string& key) const {
    std::string encoded = Text(key + "-data");
    std::erase_if(encoded, [](char c) { return c == ' ' || c == '\n' || c == '\r'; });
    if (encoded.empty()) return {.file = Path(key)};
    KubeSecret pem;
    if (!absl::Base64Unescape(encoded, &pem.text) ||
        pem.text.find("-----BEGIN") == std::string::npos) {
      Refuse(key + "-data",
             "it is not PEM in base 64; `kubectl config view` hides such data without --raw");
    }
    return pem;
  }

 private:
  const YamlNode* Find(std::string_view key, Kind kind, std::string_view wanted) const {
    const YamlNode* node = present() ? map_->Find(key) : nullptr;
    if (node == nullptr || node->kind == Kind::kNull) return nullptr;
    if (node->kind == kind) return node;
    Refuse(key, fmt::format("it must be {}", wanted));
    return nullptr;
  }

  std::vector<const YamlNode*> Items(std::string_view key, Kind kind,
                                     std::string_view wanted) const {
    std::vector<const YamlNode*> items;
    const YamlNode* list = Find(key, Kind::kList, wanted);
    if (list == nullptr) return items;
    for (const YamlNode::Ptr& item : list->items) {
      if (item->kind != kind) {
        Refuse(key, fmt::format("it must be {}", wanted));
        break;
      }
      items.push_back(item.get());
    }
    return items;
  }

  std::string Checked(std::string_view key, const std::string& text) const {
    if (text.find('\0') != std::string::npos) Refuse(key, "it has a NUL in it");
    return text;
  }

  const YamlNode* map_;
  std::string file_;
  Status* fault_;
};

using Definitions = std::map<std::string, Fields>;

void Define(const Fields& root, const std::string& noun, Definitions& known) {
  for (const Fields& item : root.Maps(noun + "s")) known.emplace(item.Text("name"), item.Map(noun));
}

StatusOr<Fields> LookUp(const Definitions& known, std::string_view noun, const std::string& name,
                        const std::string& files) {
  if (const auto found = known.find(name); found != known.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [each, fields] : known) names.push_back(each);
  return InvalidArgument("{} has no {} '{}'; it has {}", Printable(files), noun, Excerpt(name, 200),
                         names.empty() ? "none" : Excerpt(Join(names, ", "), 500));
}

void ReadCluster(const Fields& cluster, KubeAccess& access) {
  access.server = Trim(cluster.Text("server"));
  if (access.server.empty()) cluster.Refuse("server", "the cluster has none; give its URL");
  if (access.server.find("://") == std::string::npos) access.server.insert(0, "https://");
  while (access.server.ends_with('/')) access.server.pop_back();
  if (const Status fault = CheckSecureUrl(access.server); !fault.ok()) {
    cluster.Refuse("server", Message(fault));
  }
  if (access.server.find_first_of("?#") != std::string::npos) {
    cluster.Refuse("server", "the URL has a query; leave it out");
  }

  access.tls_server_name = cluster.Text("tls-server-name");
  if (std::ranges::any_of(access.tls_server_name, [](unsigned char c) {
        return std::isalnum(c) == 0 && c != '-' && c != '.' && c != '_' && c != ':';
      })) {
    cluster.Refuse("tls-server-name", "write a host's name alone");
  }
  std::string& proxy = access.proxy_url = cluster.Text("proxy-url");
  if (proxy.starts_with("socks5://")) {
    proxy.insert(proxy.find(':'), "h");  // As with kubectl, the proxy resolves the name.
  } else if (!proxy.empty() && !proxy.starts_with("http://") && !proxy.starts_with("https://")) {
    cluster.Refuse("proxy-url", "it must begin with http://, https:// or socks5://");
  }
  access.authority = cluster.Pem("certificate-authority");
  access.insecure = cluster.Bool("insecure-skip-tls-verify");
  if (access.insecure && access.authority.given()) {
    cluster.Refuse("insecure-skip-tls-verify", "the cluster has an authority too; keep only that");
  }
}

KubePlugin ReadPlugin(const Fields& exec) {
  KubePlugin plugin{.api_version = exec.Text("apiVersion"),
                    .argv = exec.Texts("args"),
                    .install_hint = exec.Text("installHint"),
                    .wants_cluster = exec.Bool("provideClusterInfo")};
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    exec.Refuse("apiVersion",
                "write client.authentication.k8s.io/v1, or v1beta1 for an old plugin");
  }
  const std::string command = exec.Text("command");
  if (command.empty()) exec.Refuse("command", "the plugin has none; name its program");
  plugin.argv.insert(plugin.argv.begin(),
                     command.find('/') == std::string::npos ? command : exec.Path("command"));
  for (const Fields& variable : exec.Maps("env")) {
    plugin.environment.emplace_back(variable.Text("name"), variable.Text("value"));
  }
  if (exec.Text("interactiveMode") == "Always") {
    exec.Refuse("interactiveMode", "an executor has no terminal; use a service account's token");
  }
  return plugin;
}

void ReadHeaders(const Fields& user, NamedValues& headers) {
  const auto add = [&](std::string_view key, const std::string& name, const std::string& value) {
    if (value.find_first_of("\r\n") != std::string::npos) user.Refuse(key, "it has a line break");
    if (!value.empty()) headers.emplace_back(name, value);
  };
  add("as", "Impersonate-User", user.Text("as"));
  add("as-uid", "Impersonate-Uid", user.Text("as-uid"));
  for (const std::string& group : user.Texts("as-groups")) {
    add("as-groups", "Impersonate-Group", group);
  }
  const Fields extra = user.Map("as-user-extra");
  for (const std::string& key : extra.Keys()) {
    for (const std::string& value : extra.Texts(key)) {
      add("as-user-extra", "Impersonate-Extra-" + PercentEncode(key), value);
    }
  }
  if (const std::string name = user.Text("username"); !name.empty()) {
    add("username", "Authorization",
        "Basic " + absl::Base64Escape(name + ":" + user.Text("password")));
  }
}

void ReadUser(const Fields& user, KubeAccess& access) {
  // As with kubectl, the file wins.
  access.token.file = user.Path("tokenFile");
  if (access.token.file.empty()) access.token.text = user.Text("token");
  access.certificate = user.Pem("client-certificate");
  access.key = user.Pem("client-key");
  if (access.certificate.given() != access.key.given()) {
    user.Refuse("client-key", "a client certificate and its key go together; give both");
  }
  if (const Fields exec = user.Map("exec"); exec.present()) access.plugin = ReadPlugin(exec);
  if (user.Map("auth-provider").present()) {
    user.Refuse("auth-provider", "it is not supported; use the provider's exec plugin");
  }
  if (!user.Text("username").empty() && (access.token.given() || access.plugin)) {
    user.Refuse("username", "the user has a token or a plugin too; keep one");
  }
  // And a plugin is not run for a user who has credentials without it.
  if (access.token.given() || access.certificate.given()) access.plugin.reset();
  ReadHeaders(user, access.headers);
}

}  // namespace

StatusOr<KubeAccess> ReadKubeconfig(std::string files, const std::string& context) {
  if (files.empty()) files = GetEnv("KUBECONFIG");
  if (files.empty()) files = UserFolder() + "/.kube/config";

  Status fault;
  std::vector<YamlNode::Ptr> roots;
  Definitions contexts;
  Definitions clusters;
  Definitions users;
  std::string current = context;
  // A name with a colon in it is one file, if there is such a file.
  for (const std::string_view name :
       Exists(files) ? std::vector<std::string_view>{files} : Split(files, ':')) {
    std::string file(name);
    if (file.empty() || !Exists(file)) continue;
    if (!file.starts_with('/')) {
      ASSIGN_OR_RETURN(const std::string folder, CurrentFolder());
      file.insert(0, folder + "/");
    }
    ASSIGN_OR_RETURN(const std::string text, ReadFile(file, kMaxFileBytes));
    ASSIGN_OR_RETURN(roots.emplace_back(), ParseYaml(text, file));
    if (roots.back()->kind != Kind::kMap && roots.back()->kind != Kind::kNull) {
      return InvalidArgument("{} is not a kubeconfig", Printable(file));
    }
    const Fields root(roots.back().get(), file, fault);
    if (current.empty()) current = root.Text("current-context");
    Define(root, "context", contexts);
    Define(root, "cluster", clusters);
    Define(root, "user", users);
  }
  RETURN_IF_ERROR(fault);
  if (roots.empty()) return InvalidArgument("there is no kubeconfig at {}", Printable(files));
  if (current.empty()) {
    return InvalidArgument("{} has no current-context; set one, or kubernetes.context",
                           Printable(files));
  }

  KubeAccess access{.context = current};
  ASSIGN_OR_RETURN(const Fields chosen, LookUp(contexts, "context", current, files));
  const std::string cluster_name = chosen.Text("cluster");
  const std::string user_name = chosen.Text("user");
  RETURN_IF_ERROR(fault);
  ASSIGN_OR_RETURN(const Fields cluster, LookUp(clusters, "cluster", cluster_name, files));
  ReadCluster(cluster, access);
  if (!user_name.empty()) {
    ASSIGN_OR_RETURN(const Fields user, LookUp(users, "user", user_name, files));
    ReadUser(user, access);
  }
  RETURN_IF_ERROR(fault);
  return access;
}

StatusOr<KubeAccess> InClusterAccess() {
  std::string host = GetEnv("KUBERNETES_SERVICE_HOST");
  const std::string port = GetEnv("KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty()) {
    return FailedPrecondition(
        "this is not a pod: KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is not set; give a "
        "kubeconfig instead");
  }
  if (host.find(':') != std::string::npos) host = fmt::format("[{}]", host);
  KubeAccess access{.server = fmt::format("https://{}:{}", host, port),
                    .authority = {.file = fmt::format("{}/ca.crt", kServiceAccountFolder)},
                    .token = {.file = fmt::format("{}/token", kServiceAccountFolder)}};
  RETURN_IF_ERROR(CheckUrl(access.server));
  if (!Exists(access.token.file)) {
    return FailedPrecondition("this pod has no {}; set automountServiceAccountToken: true",
                              access.token.file);
  }
  return access;
}

}  // namespace armada
