#include "daemon/federation/federation.h"

#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr auto kProbeTimeout = std::chrono::seconds(5);
// Each has a thread.
constexpr int kMostLogCopies = 256;

}  // namespace

void Federation::Start(EngineHost& engine, Views& views, FederationSettings settings) {
  {
    const std::scoped_lock lock(mutex_);
    engine_ = &engine;
    views_ = &views;
  }
  Configure(std::move(settings));
}

void Federation::Configure(FederationSettings settings) {
  const std::scoped_lock configuring(configure_mutex_);
  StopLiaisons();
  {
    const std::scoped_lock lock(mutex_);
    settings_ = std::make_shared<const FederationSettings>(std::move(settings));
  }
  StartLiaisons();
}

void Federation::Stop() {
  const std::scoped_lock configuring(configure_mutex_);
  {
    const std::scoped_lock lock(mutex_);
    engine_ = nullptr;
  }
  StopLiaisons();
}

// Not under mutex_, since a liaison may be waiting for the engine, and that calls Wake.
void Federation::StopLiaisons() {
  std::unique_lock lock(mutex_);
  const std::map<std::string, Remote> remotes = std::exchange(remotes_, {});
  lock.unlock();
  for (const auto& [name, remote] : remotes) remote.liaison->Stop();
}

void Federation::StartLiaisons() {
  const std::scoped_lock lock(mutex_);
  if (engine_ == nullptr) return;
  TellEngine(*engine_);
  const auto on_health = [this] {
    ++health_version_;
    notifier_.NotifyAll();
  };
  for (const auto& [name, config] : settings_->remotes) {
    remotes_[name] = {
        std::make_shared<Liaison>(config, Liaison::Surroundings{*engine_, *views_, blobs_, own_id_,
                                                                token_folder_, on_health}),
        std::make_shared<RemoteClient>(config, token_folder_)};
  }
}

void Federation::TellEngine(EngineHost& engine) const {
  std::vector<std::string> names;
  names.reserve(settings_->remotes.size());
  for (const auto& [name, config] : settings_->remotes) names.push_back(name);
  engine.Post([names](Engine& rebuilt) { rebuilt.forwards().SetRemotes(names); });
}

void Federation::Wake(const std::string& remote) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = remotes_.find(remote); found != remotes_.end()) {
    found->second.liaison->Wake();
  }
}

void Federation::OnRebuild() {
  const std::scoped_lock lock(mutex_);
  if (engine_ == nullptr) return;
  TellEngine(*engine_);
  for (const auto& [name, remote] : remotes_) remote.liaison->Restart();
}

std::shared_ptr<const FederationSettings> Federation::settings() const {
  const std::scoped_lock lock(mutex_);
  return settings_;
}

std::vector<Federation::Report> Federation::Probe(const std::string& name) const {
  std::unique_lock lock(mutex_);
  const std::map<std::string, Remote> remotes = remotes_;
  lock.unlock();
  std::vector<std::pair<const Remote*, std::uint64_t>> asked;
  for (const auto& [each, remote] : remotes) {
    if (name.empty() || name == each) asked.emplace_back(&remote, remote.liaison->Probe());
  }
  const Liaison::Clock::time_point deadline = Liaison::Clock::now() + kProbeTimeout;
  std::vector<Report> reports;
  reports.reserve(asked.size());
  for (const auto& [remote, ticket] : asked) {
    reports.push_back(
        {remote->for_readers->config(), remote->liaison->AwaitProbe(ticket, deadline)});
  }
  return reports;
}

StatusOr<std::size_t> Federation::Abandon(const std::string& name, const std::string& requestor) {
  const std::scoped_lock configuring(configure_mutex_);
  if (engine_ == nullptr) return Unavailable("the daemon is stopping");
  StopLiaisons();
  std::size_t jobs = 0;
  Status status = engine_->Execute([&](Engine& engine) {
    jobs = engine.forwards().Abandon(
        name,
        fmt::format("lost: {} abandoned it on remote {}, where it may run on", requestor, name));
  });
  StartLiaisons();
  if (!status.ok()) return status;
  return jobs;
}

std::shared_ptr<RemoteClient> Federation::ClientOf(const std::string& remote) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = remotes_.find(remote); found != remotes_.end())
    return found->second.for_readers;
  // There is none during a reload.
  const auto config = settings_->remotes.find(remote);
  if (config == settings_->remotes.end()) return nullptr;
  return std::make_shared<RemoteClient>(config->second, token_folder_);
}

Status Federation::Call(const std::string& remote, const std::string& path,
                        const RemoteClient::Proto& request, RemoteClient::Proto& reply) const {
  const std::shared_ptr<RemoteClient> client = ClientOf(remote);
  if (client == nullptr) return FailedPrecondition("remote {} is no longer configured", remote);
  const Status status = client->Call(path, request, reply, {});
  if (status.ok() || absl::IsNotFound(status)) return WithContext(status, "remote " + remote);
  return FailedPrecondition("remote {}: {}", remote, Message(status));
}

StatusOr<std::unique_ptr<LogCopy>> Federation::CopyLogs(ViewReader& views, const JobRow& job,
                                                        const RunRow& run, bool follow,
                                                        Waker waker) {
  const bool ran = run.started_us != 0 || (run.outcome && run.outcome->has_exit_code());
  if (!run.detail.has_remote() || !ran) return nullptr;
  ASSIGN_OR_RETURN(const bool whole, blobs_.Has(WholeCopyKey(job.number, job.id, run.attempt)));
  if (whole) return nullptr;

  LogCopy::Source source{.job = job.number,
                         .job_id = job.id,
                         .attempt = run.attempt,
                         .place = run.detail.remote(),
                         .ended = run.outcome.has_value(),
                         .follow = follow};
  api::JobSubmitRequestItem spec;
  RETURN_IF_ERROR(views.Spec(job.spec, spec));
  for (const auto* list : {&spec.pod_spec().initcontainers(), &spec.pod_spec().containers()}) {
    for (const k8s::Container& container : *list) {
      source.containers.push_back(Printable(container.name()));
    }
  }
  if (run.attempt < job.attempts) {
    ASSIGN_OR_RETURN(const RunRow next, views.Run(job.number, run.attempt + 1));
    source.superseded = next.detail.remote().job_id() == source.place.job_id();
  }

  std::shared_ptr<RemoteClient> client = ClientOf(source.place.name());
  if (client == nullptr) {
    return std::make_unique<LogCopy>(
        fmt::format("output may be missing, as it is on remote {}, which is no longer configured",
                    source.place.name()));
  }
  std::shared_ptr<void> permit(this, [this](void*) { --log_copies_; });
  if (++log_copies_ > kMostLogCopies) {
    return Error(StatusCode::kResourceExhausted,
                 "the output of {} remote jobs is being read already; try again later",
                 kMostLogCopies);
  }
  return std::make_unique<LogCopy>(std::move(client), blobs_, std::move(source), std::move(waker),
                                   std::move(permit));
}

}  // namespace armada
