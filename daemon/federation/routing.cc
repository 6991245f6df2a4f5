#include "daemon/federation/routing.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/runtimes.h"
#include "core/spec/workspace.h"

namespace armada {
namespace {

using Item = api::JobSubmitRequestItem;
using ConfiguredRoute = Routing::Route;

constexpr std::size_t kMostHops = 8;

struct Obstacle {
  std::string cause;
  std::string fix;
};

bool NeedsHostProcesses(const Item& job) {
  const auto lacks_image = [](const k8s::Container& each) { return each.image().empty(); };
  return StatedRuntime(job) == JobRuntime::kProcess ||
         std::ranges::any_of(job.pod_spec().containers(), lacks_image) ||
         std::ranges::any_of(job.pod_spec().initcontainers(), lacks_image);
}

bool MountsHostPath(const k8s::PodSpec& pod) {
  return std::ranges::any_of(pod.volumes(), [](const k8s::Volume& volume) {
    return volume.volumesource().has_hostpath();
  });
}

bool IsPathOfThisMachine(std::string_view url) {
  return url.starts_with('/') || url.starts_with("file:") ||
         url.find(':') == std::string_view::npos;
}

std::optional<Obstacle> FindObstacle(const Item& job, const RemoteConfig& remote, bool overflows) {
  const auto if_armadad = [&](const char* key) {
    return fmt::format("if remote {} is an armadad, give it `{}: true`", remote.name, key);
  };
  const std::optional<JobSource> source = SourceOf(job);
  if (source && !remote.files) return Obstacle{"it needs a git checkout", if_armadad("files")};
  if (source && source->snapshot.empty() && IsPathOfThisMachine(source->address->url)) {
    return Obstacle{"its repository is on this machine only", "name one on a server"};
  }
  if (!remote.files && !OutputsOf(job).empty())
    return Obstacle{"it keeps outputs", if_armadad("files")};
  if (NeedsHostProcesses(job) && !remote.processes) {
    return Obstacle{StatedRuntime(job) == JobRuntime::kProcess ? "it asks for host processes"
                                                               : "it has no image",
                    "give it an image, as with --image, or " + if_armadad("processes")};
  }
  // On a route that only leads away, the path is meant for the remote's nodes.
  if (overflows && MountsHostPath(job.pod_spec())) {
    return Obstacle{"it mounts a path of this machine", "do without the hostPath"};
  }
  return std::nullopt;
}

}  // namespace

Verdict Routing::Choose(const std::string& queue, const Item& job,
                        std::optional<ConfiguredRoute>& route) {
  route.reset();
  RETURN_IF_PROBLEM(InAnnotation(annotation::kVia, CheckPath(job)));
  ConfiguredRoute wanted;
  RETURN_IF_PROBLEM(InAnnotation(annotation::kOn, Wanted(queue, job, wanted)));
  if (wanted.targets().empty()) return std::nullopt;

  const std::string first = wanted.targets(0).remote();
  std::optional<Obstacle> obstacle;
  for (ConfiguredRoute::Target& target : std::exchange(*wanted.mutable_targets(), {})) {
    const RemoteConfig& remote = settings_->remotes.at(target.remote());
    if (std::optional<Obstacle> found = FindObstacle(job, remote, wanted.here_first())) {
      if (!obstacle) obstacle = std::move(found);
      continue;
    }
    if (target.queue().empty()) {
      target.set_queue(remote.default_queue.empty() ? queue : remote.default_queue);
    }
    if (target.namespace_().empty() && job.namespace_() == "default") {
      target.set_namespace_(remote.default_namespace);
    }
    *wanted.add_targets() = std::move(target);
  }
  if (!wanted.targets().empty()) {
    route = std::move(wanted);
  } else if (wanted.here_first()) {
    kept_because_.insert(obstacle->cause);
  } else {
    return Refuse("", "the job cannot run on remote {}, because {}; {}{}", first, obstacle->cause,
                  obstacle->fix, from_network_ ? "" : ", or run it here with --on local");
  }
  return std::nullopt;
}

Verdict Routing::CheckPath(const Item& job) const {
  const std::string* via = FindAnnotation(job, annotation::kVia);
  if (via == nullptr) return std::nullopt;
  const std::vector<std::string_view> daemons = Split(*via, ',');
  if (std::ranges::count(daemons, own_id_) > 0) {
    return Refuse("",
                  "the job has come back to a daemon that forwarded it, so the routes form a "
                  "loop; have one of them keep this queue's jobs");
  }
  if (daemons.size() < kMostHops) return std::nullopt;
  return Refuse("", "the job has been forwarded {} times, which is the most; shorten its routes",
                kMostHops);
}

Verdict Routing::Wanted(const std::string& queue, const Item& job, ConfiguredRoute& route) const {
  auto configured = settings_->routes.find(queue);
  if (configured == settings_->routes.end()) {
    configured = settings_->routes.find(std::string(FederationSettings::kAnyQueue));
  }
  if (configured != settings_->routes.end()) route = configured->second;
  const std::string* on = FindAnnotation(job, annotation::kOn);
  if (on == nullptr) return std::nullopt;

  const ConfiguredRoute whole = std::exchange(route, {});
  const bool here = *on == kLocalName;
  const auto listed = std::ranges::find(whole.targets(), *on, &ConfiguredRoute::Target::remote);
  const bool on_route =
      here ? whole.here_first() || whole.targets().empty() : listed != whole.targets().end();
  if (from_network_ && !on_route) {
    return Refuse("", "the route of queue {} does not lead to '{}'; ask the server's administrator",
                  queue, Excerpt(*on));
  }
  if (here) return std::nullopt;
  if (!settings_->remotes.contains(*on)) {
    std::vector<std::string> names = {std::string(kLocalName)};
    for (const auto& [name, remote] : settings_->remotes) names.push_back(name);
    return Refuse("", "there is no remote '{}'; name one of {}, or run `armadactl remote add`",
                  Excerpt(*on), Join(names, ", "));
  }
  ConfiguredRoute::Target& target = *route.add_targets();
  if (on_route) target = *listed;
  target.set_remote(*on);
  return std::nullopt;
}

std::optional<std::string> Routing::Notice() const {
  if (kept_because_.empty()) return std::nullopt;
  const std::vector<std::string> causes(kept_because_.begin(), kept_because_.end());
  return "a job will not overflow to a remote, because " + Join(causes, ", or ");
}

}  // namespace armada
