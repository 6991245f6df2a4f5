#include "daemon/federation/federation_settings.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/config/section.h"
#include "core/spec/job_spec.h"
#include "core/spec/namespaces.h"

namespace armada {
namespace {

using armadad::log::v1::Route;

constexpr std::size_t kMostRemotes = 100;
constexpr Duration kDefaultWait = std::chrono::minutes(1);
constexpr auto kOwnKeys = std::to_array<std::string_view>(
    {"binocularsUrl", "defaultQueue", "defaultNamespace", "processes", "files", "patience"});

std::string ReadQueue(const Setting& setting) {
  std::string queue = setting.Text();
  if (!setting.present()) return queue;
  if (const auto problem = ValidateQueueName(queue)) setting.Refuse(problem->message);
  return queue;
}

std::string ReadNamespace(const Setting& setting) {
  std::string name = setting.Text();
  if (const Status status = CheckNamespace(name); !status.ok()) setting.Refuse(Message(status));
  return name;
}

void ReadRemote(const std::string& name, const Setting& setting, const std::string& path,
                FederationSettings& settings) {
  if (const Status status = CheckRemoteName(name); !status.ok()) setting.Refuse(Message(status));
  if (const auto known = settings.remotes.find(name); known != settings.remotes.end()) {
    setting.Refuse(fmt::format("{} defines this remote too; keep one", known->second.source));
  }
  if (settings.remotes.size() >= kMostRemotes) {
    setting.Refuse(fmt::format("there can be at most {} remotes; remove some", kMostRemotes));
  }
  std::error_code ignored;
  const Section fields = RemoteFields(setting, kOwnKeys);
  RemoteConfig remote{.name = name,
                      .source = path,
                      .connection = ReadRemoteSettings(
                          fields, std::filesystem::absolute(path, ignored).parent_path()),
                      .binoculars_url = fields["binocularsUrl"].Text(),
                      .default_queue = ReadQueue(fields["defaultQueue"]),
                      .default_namespace = ReadNamespace(fields["defaultNamespace"]),
                      .processes = fields["processes"].Bool(),
                      .files = fields["files"].Bool()};
  if (remote.connection.url.empty()) setting.Refuse("it has no address; add armadaUrl: HOST:PORT");
  if (const Status status = CheckRemoteAddress(remote.binoculars_url); !status.ok()) {
    fields["binocularsUrl"].Refuse(Message(status));
  }
  remote.patience = fields["patience"].Period(remote.patience);
  if (remote.patience < std::chrono::milliseconds(100)) {
    fields["patience"].Refuse("this is too short; give 100ms or more");
  }
  if (auto* command = std::get_if<CommandLogin>(&remote.connection.login)) {
    command->interactive = false;  // A daemon has no terminal.
  }
  settings.remotes[name] = std::move(remote);
}

void ReadTarget(const Setting& setting, const FederationSettings& settings, Route& route) {
  Route::Target target;
  if (setting.is_map()) {
    const Section fields = setting.Map({"remote", "queue", "namespace"});
    target.set_remote(fields.Required("remote").Name());
    target.set_queue(ReadQueue(fields["queue"]));
    target.set_namespace_(ReadNamespace(fields["namespace"]));
  } else {
    target.set_remote(setting.Name());
  }

  if (target.remote() == kLocalName) {
    if (route.here_first() || !route.targets().empty() || setting.is_map()) {
      setting.Refuse("local can only come first, by itself, as in [local, team]");
    }
    route.set_here_first(true);
    return;
  }
  std::vector<std::string> known = {std::string(kLocalName)};
  for (const auto& [name, remote] : settings.remotes) known.push_back(name);
  setting.RequireKnown(target.remote(), "remote", known);
  if (std::ranges::count(route.targets(), target.remote(), &Route::Target::remote) > 0) {
    setting.Refuse("the route names this remote twice; keep one");
  }
  *route.add_targets() = std::move(target);
}

// One place, or a list of them.
Route ReadPlaces(const Setting& setting, const FederationSettings& settings) {
  Route route;
  if (setting.present() && setting.node()->kind != YamlNode::Kind::kList) {
    ReadTarget(setting, settings, route);
  } else {
    for (const Setting& item : setting.Items()) ReadTarget(item, settings, route);
  }
  if (!route.here_first() && route.targets().empty()) {
    setting.Refuse(
        "the route leads nowhere; name local, a remote, or a list such as [local, team]");
  }
  route.set_wait_us(route.here_first() ? kDefaultWait.count() : 0);
  return route;
}

Route ReadRoute(const Setting& setting, const FederationSettings& settings) {
  if (!setting.is_map()) return ReadPlaces(setting, settings);
  const Section fields = setting.Map({"to", "after", "queue", "namespace"});
  Route route = ReadPlaces(fields.Required("to"), settings);
  if (fields["after"].present() && (!route.here_first() || route.targets().empty())) {
    fields["after"].Refuse("only an overflow waits; write `to: [local, REMOTE]`, or drop this");
  }
  route.set_wait_us(fields["after"].Period(Duration(route.wait_us())).count());
  const std::string queue = ReadQueue(fields["queue"]);
  const std::string space = ReadNamespace(fields["namespace"]);
  for (Route::Target& target : *route.mutable_targets()) {
    if (target.queue().empty()) target.set_queue(queue);
    if (target.namespace_().empty()) target.set_namespace_(space);
  }
  return route;
}

}  // namespace

Status ReadRemoteFiles(const std::string& folder, FederationSettings& settings) {
  constexpr std::string_view kEnding = ".yaml";
  if (!Exists(folder)) return OkStatus();
  ASSIGN_OR_RETURN(const Fd opened, OpenFile(folder, O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(const std::vector<std::string> files, ListFolder(opened.get()));
  for (const std::string& file : files) {
    if (!file.ends_with(kEnding) || file.starts_with('.')) continue;
    const std::string path = JoinPath(folder, file);
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
    ASSIGN_OR_RETURN(const YamlNode::Ptr root, ParseYaml(text, path));
    Diagnostics diagnostics(path, /*strict=*/true);
    ConfigReader reader(diagnostics);
    ReadRemote(file.substr(0, file.size() - kEnding.size()), reader.Root(*root), path, settings);
    RETURN_IF_ERROR(reader.status());
  }
  return OkStatus();
}

void ReadFederation(const Setting& remotes, const Setting& routes, const std::string& path,
                    FederationSettings& settings) {
  for (const Setting& remote : remotes.Entries()) ReadRemote(remote.key(), remote, path, settings);
  for (const Setting& route : routes.Entries()) {
    if (route.key() != FederationSettings::kAnyQueue) {
      if (const auto problem = ValidateQueueName(route.key())) route.Refuse(problem->message);
      if (route.key().find('*') != std::string::npos) {
        route.Refuse("a route has no patterns; name each queue, or write \"*\" for all others");
      }
    }
    settings.routes[route.key()] = ReadRoute(route, settings);
  }
}

}  // namespace armada
