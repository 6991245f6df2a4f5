#include "daemon/daemon.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "core/base/text.h"
#include "core/engine/retries.h"
#include "core/os/addresses.h"
#include "core/os/sockets.h"
#include "core/os/system.h"
#include "daemon/executor/abilities.h"
#include "daemon/executor/local_executor.h"
#include "daemon/federation/federation.h"
#include "daemon/home_mark.h"
#include "daemon/http/server.h"
#include "daemon/logging/logging.h"
#include "daemon/lookout/lookout.h"
#include "daemon/lost_records.h"
#include "daemon/metrics/metrics_page.h"
#include "daemon/metrics/recorder.h"
#include "daemon/notify/doorbell.h"
#include "daemon/reload/reloader.h"
#include "daemon/replica/dispatcher.h"
#include "daemon/rest/rest_api.h"
#include "daemon/retention/retention.h"
#include "daemon/rpc/grpc_server.h"
#include "daemon/rpc/standard_services.h"
#include "daemon/server/access.h"
#include "daemon/server/daemon_control.h"
#include "daemon/server/deduplication.h"
#include "daemon/server/join_tokens.h"
#include "daemon/server/joining.h"
#include "daemon/spark/run_methods.h"
#include "daemon/spark/runs_routes.h"
#include "daemon/stop_conditions.h"

namespace armada {
namespace {

Status WithRemedy(const Status& status, const LogSettings& log) {
  if (!absl::IsDataLoss(status)) return status;
  if (log.shared()) {
    return Error(status.code(), "{}; restore a backup into a new log, with `armadad restore`",
                 Message(status));
  }
  return Error(status.code(),
               "{}; restore the state folder from a backup, or run `armadad recover` to keep what "
               "can still be read",
               Message(status));
}

bool AdmitsExecutors(const AuthSettings& auth) {
  if (auth.join_tokens) return true;
  if (!auth.mappings) return auth.anonymous;
  const auto grants = [](const auto& entry) {
    return entry.second.test(static_cast<std::size_t>(Permission::kExecuteJobs));
  };
  return std::ranges::any_of(auth.mappings->groups, grants) ||
         std::ranges::any_of(auth.mappings->scopes, grants) ||
         std::ranges::any_of(auth.mappings->claims, grants);
}

// The daemon's parts. ~Daemon stops those that call each other before any is destroyed.
class Daemon {
 public:
  Daemon(const Home& home, const DaemonFlags& flags, const Settings& settings)
      : home_(home),
        flags_(flags),
        settings_(settings),
        machine_(OwnNodes(settings)),
        gpus_(settings.node.gpus),
        reject_unfit_(settings.sized_by_flag),
        stop_(home,
              [this] {
                if (router_) reloader_.ReloadSoon(/*even_if_unchanged=*/true);
              }),
        reloader_({.read = std::bind_front(ReadConfigText, std::cref(home), std::cref(flags)),
                   .adopt = std::bind_front(&Daemon::Reload, this)},
                  settings.text) {}

  ~Daemon() {
    reloader_.Stop();
    if (replica_) replica_->Retire();
    if (spark_) spark_->conductor().Stop();
    if (retention_) retention_->Stop();  // Or the server would wait for a long prune.
    http_server_.reset();
    server_.reset();
    lookout_.reset();
    retention_.reset();
    // These and the engine call each other.
    if (federation_) federation_->Stop();
    if (hub_) hub_->Stop();
    if (executor_) executor_->Stop();
    if (engine_) engine_->StepDown();
    replica_.reset();
  }

  // kCancelled if it is told to stop while it waits for the log's store.
  Status Start() {
    RETURN_IF_ERROR(CheckHomeFits(home_, settings_.log));
    ASSIGN_OR_RETURN(Recovered state, AwaitStores());
    ASSIGN_OR_RETURN(blobs_, OpenBlobStore(settings_.blobs, home_.blobs()));
    const std::size_t jobs = state.db.jobs().size();
    federation_.emplace(first_id_, home_.tokens(), *blobs_);
    federation_->Configure(settings_.federation);
    MakeEngine();
    MakeRouter();
    if (shared_log_ == nullptr) {
      Lead(std::move(state), 0);
      RETURN_IF_ERROR(Listen());
    } else {
      RETURN_IF_ERROR(StartReplica(std::move(state)));
    }
    reloader_.Configure(settings_.reload);
    LogInfo("armadad {} serves {} as process {}, with {} not ended", Version(), home_.folder(),
            getpid(), Count(jobs, "job"));
    return OkStatus();
  }

  // An error if it stopped because it cannot serve its log.
  Status RunUntilStopped() {
    std::optional<std::string> cause;
    while (!cause) cause = stop_.Await();
    LogInfo("stopping, as {}", *cause);
    if (replica_ && !runs_here_) {
      replica_->Retire();
      const std::scoped_lock lock(facts_mutex_);
      return fatal_;
    }

    // Leases ahead are recalled, since a reboot would count them as lost.
    bool busy = false;
    // A cancel that a remote has not confirmed by then is delivered after the next start.
    const auto remotes_until = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    const auto settle = [&](Engine& engine) {
      engine.SetPaused(true);
      const bool in_time = std::chrono::steady_clock::now() < remotes_until;
      busy = await_jobs_ && (AwaitsRuns(engine) || (in_time && AwaitsRemotes(engine)));
    };
    constexpr int kLookIntervalMs = 10;
    while (engine_->ExecuteAfterRecall(settle).ok() && busy && !stop_.Await(kLookIntervalMs)) {
    }
    // So that those who wait for jobs hear of the last ends.
    views_->Read([](ViewReader&) { return OkStatus(); }).IgnoreError();
    const std::scoped_lock lock(facts_mutex_);
    return fatal_;
  }

 private:
  StatusOr<Recovered> OpenStores() {
    if (settings_.log.shared()) {
      ASSIGN_OR_RETURN(std::unique_ptr<SharedLog> log, OpenSharedLog(settings_.log));
      shared_log_ = log.get();
      log_ = std::move(log);
    } else {
      ASSIGN_OR_RETURN(log_, OpenWholeLog(home_));
      // What is committed to a deleted file is lost.
      stop_.Require(home_.event_log());
      stop_.Require(home_.event_log() + "-wal");
    }
    ASSIGN_OR_RETURN(Recovered state, shared_log_ != nullptr ? RecoverLive(*log_) : Recover(*log_));
    RETURN_IF_ERROR(CheckNotMoved(state.db));
    first_id_ = FirstIdOf(state.db, *log_);
    if (shared_log_ != nullptr) {
      ASSIGN_OR_RETURN(mark_, AdoptSharedLog(home_, settings_.log, *shared_log_, state.db,
                                             settings_.node_enabled));
    }
    ASSIGN_OR_RETURN(views_, Views::Open(home_.views(), *log_, state.position));
    return state;
  }

  // A replica that starts while its store is down waits for it, with no port open.
  StatusOr<Recovered> AwaitStores() {
    constexpr int kRetryDelayMs = 500;
    for (Status told;;) {
      StatusOr<Recovered> state = OpenStores();
      if (!absl::IsUnavailable(state.status()) || !settings_.log.shared() || flags_.by_armadactl) {
        return state;
      }
      if (std::exchange(told, state.status()) != state.status()) {
        LogWarning("waiting for the event log: {}", Message(told));
      }
      if (stop_.Await(kRetryDelayMs)) return absl::CancelledError();
    }
  }

  Status StartReplica(Recovered state) {
    join_tokens_->Adopt(state.db);
    replica_.emplace(*shared_log_, settings_.log, *views_, std::move(state), mark_.term,
                     Replica::Listeners{
                         .lead = std::bind_front(&Daemon::Lead, this),
                         .step_down = [this] { StepDown(); },
                         .on_follow = [this](const JobDb& db) { join_tokens_->Adopt(db); },
                         .on_term =
                             [this](Term term) {
                               mark_.term = term;
                               mark_.Save(home_).IgnoreError();  // At worst the views are rebuilt.
                             },
                         .on_fatal =
                             [this](const Status& status) {
                               const std::scoped_lock lock(facts_mutex_);
                               fatal_ = status;
                               stop_.Request();
                             }});
    dispatcher_ = MakeDispatcher(*replica_);
    router_->SetDispatcher(*dispatcher_);
    RETURN_IF_ERROR(Listen());

    Replica::Identity identity{settings_.replica.name, settings_.replica.address};
    if (identity.name.empty()) identity.name = Printable(HostName());
    if (identity.address.empty() && !server_->tcp_address().empty()) {
      ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Parse(server_->tcp_address()));
      if (endpoint.IsWildcard()) endpoint.host = OutwardHost();
      identity.address = endpoint.str();
    }
    if (const auto& tls = settings_.server.grpc.tls) identity.certificate = tls->certificate;
    identity.runs_jobs = settings_.node_enabled;
    replica_->Start(std::move(identity));
    const std::scoped_lock lock(facts_mutex_);
    return fatal_;
  }

  logv1::NodesDeclared OwnNodes(const Settings& latest) const {
    logv1::NodesDeclared nodes = DescribeMachine(latest.node, home_.folder());
    // Where there can be no other node, each job is judged as it is submitted and as it starts.
    // That gives a better reason, and finds an engine that has just been installed.
    const bool alone = settings_.server.grpc.address.empty() || !AdmitsExecutors(latest.auth);
    nodes.mutable_nodes(0)->set_lacks(alone ? std::uint32_t{v1::ABILITY_KUBERNETES}
                                            : AbilitiesLacking(settings_.runtime));
    if (!settings_.node_enabled) nodes.clear_nodes();
    return nodes;
  }

  void MakeEngine() {
    executor_.emplace(
        home_, settings_.runtime, *views_, *blobs_,
        LocalExecutor::Listeners{
            .on_connect =
                [this](ExecutorState observed) {
                  engine_->Post([this, observed = std::move(observed)](Engine& engine) {
                    engine.runs().Connect(observed);
                    DeclareMachine(engine);
                  });
                },
            .on_reports =
                [this](SessionId session, std::vector<RunReport> reports) {
                  engine_->Post([session, reports = std::move(reports)](Engine& engine) {
                    engine.runs().Report(session, reports);
                  });
                },
            .on_disconnect =
                [this](SessionId session) {
                  engine_->Post([session](Engine& engine) { engine.runs().Disconnect(session); });
                }});
    EngineHost::Listeners listeners{
        .on_commit = [this](Position position) { views_->OnCommit(position); },
        .on_orders =
            [this](const std::vector<Order>& orders) {
              if (runs_here_) executor_->Send(orders);
              hub_->Send(orders);
            },
        .on_rebuild =
            [this] {
              executor_->Reconnect();
              hub_->DismissAll();
              federation_->OnRebuild();
            },
        .on_remote_work = std::bind_front(&Federation::Wake, &*federation_)};
    if (shared_log_ != nullptr) {
      listeners.on_commit = [this](Position position) { replica_->OnCommit(position); };
      listeners.on_deposed = [this] { replica_->OnDeposed(); };
    }
    if (!settings_.server.http.address.empty()) {
      listeners.meter = &recorder_;
      views_->SetTransitionSink(recorder_);
    }
    engine_.emplace(*log_, std::move(listeners));
    hub_.emplace(*engine_, settings_.leases);
    executor_->SetGpus(gpus_);
  }

  // Starts all that only one daemon of a log may do.
  void Lead(Recovered state, Term term) {
    const std::scoped_lock lock(reload_mutex_);
    leading_ = true;
    blobs_->DropCache();
    // Jobs that were started here before the node was disabled are seen to their end.
    const bool ran_here = runs_here_;
    runs_here_ = ran_here || settings_.node_enabled || CountLocalRuns(state.db) > 0;
    join_tokens_->Adopt(state.db);
    engine_->Lead(std::move(state), policy_,
                  [this, term](const Engine& engine) { hub_->Resume(engine.db(), term); });
    if (ran_here) {
      executor_->Reconnect();
    } else if (runs_here_) {
      executor_->Start();
    }
    // What happened while we were away is in the log before any client can ask.
    engine_->Execute([this](Engine& engine) { DeclareMachine(engine); }).IgnoreError();
    federation_->Start(*engine_, *views_, *federation_->settings());
    retention_->Start();
    spark_->conductor().Start();
  }

  void StepDown() {
    const std::scoped_lock lock(reload_mutex_);
    leading_ = false;
    spark_->conductor().Stop();
    retention_->Stop();
    federation_->Stop();
    engine_->StepDown();
    hub_->Suspend();
  }

  void DeclareMachine(Engine& engine) {
    engine.DeclareNodes(machine_);
    // A size that was only detected may be an accident of how we were started, such as by a mere
    // `get jobs` after a stop, and that must not cost anybody their queued jobs.
    if (!reject_unfit_) return;
    const std::size_t before = engine.db().jobs().size();
    engine.RejectWhatCannotFit();
    ended_by_size_ += before - engine.db().jobs().size();
  }

  StatusOr<v1::ReloadReply> Reload(const Reloader::Text& text) {
    const std::scoped_lock lock(reload_mutex_);
    StatusOr<Settings> settings = ParseSettings(home_, flags_, text);
    RETURN_IF_ERROR(settings.ok() ? Adopt(*settings) : settings.status());

    v1::ReloadReply reply;
    reply.set_path(Printable(settings->path));
    if (!text) {
      reply.add_warnings(fmt::format("there is no {}, so the defaults apply", reply.path()));
    }
    {
      const std::scoped_lock facts_lock(facts_mutex_);
      NoteFacts(*settings);
      reply.mutable_warnings()->MergeFrom(facts_.warnings());
    }
    for (const std::string& warning : NeedsRestart(settings_, *settings)) {
      reply.add_warnings(warning);
    }
    for (const std::string& warning : reply.warnings()) LogWarning("{}", warning);
    LogInfo("reloaded {}", reply.path());
    return reply;
  }

  Status TellEngine(Settings& settings) {
    const auto put_in_force = [this](Policy policy, logv1::NodesDeclared machine,
                                     std::vector<std::string> gpus) {
      return [this, policy = std::move(policy), machine = std::move(machine),
              gpus = std::move(gpus)](Engine& engine) {
        gpus_ = gpus;
        executor_->SetGpus(gpus_);
        engine.SetPolicy(policy);
        machine_ = machine;
        reject_unfit_ = false;  // The next reload may undo a slip in this one.
        ended_by_size_ = 0;
        DeclareMachine(engine);
      };
    };
    EngineHost::Command undo;
    const auto adopt = put_in_force(settings.policy, OwnNodes(settings), settings.node.gpus);
    // Leases ahead were given under the old configuration.
    Status status = engine_->ExecuteAfterRecall([&](Engine& engine) {
      undo = put_in_force(engine.policy(), machine_, gpus_);
      adopt(engine);
      for (std::string& warning : RetryPolicyWarnings(engine.policy().retries, engine.db())) {
        settings.warnings.push_back(std::move(warning));
      }
    });
    if (!status.ok() && undo) engine_->Post(std::move(undo));
    return status;
  }

  Status Adopt(Settings& settings) {
    if (settings.server != settings_.server) {  // The ports stay as they are until a restart.
      RETURN_IF_ERROR(CheckExposure(settings_.server, settings.auth, settings.warnings));
    }
    // On a shared log an engine that fails is gone, and the next is given what is kept here.
    const Status told = leading_ ? TellEngine(settings) : absl::UnavailableError("");
    if (shared_log_ == nullptr || absl::IsDeadlineExceeded(told)) RETURN_IF_ERROR(told);
    if (!told.ok()) {
      machine_ = OwnNodes(settings);
      gpus_ = settings.node.gpus;
      executor_->SetGpus(gpus_);
    }
    policy_ = settings.policy;
    anonymous_metrics_ = settings.anonymous_metrics;
    SetLogFormat(settings.log_format);
    retention_->SetPolicy(settings.retention);
    hub_->SetTerms(settings.leases);
    federation_->Configure(settings.federation);
    spark_->Configure(settings.spark);
    reloader_.Configure(settings.reload);
    std::shared_ptr<Authenticator> successor = authenticator_->Successor(settings.auth);
    access_->SetAuthenticator(successor);
    lookout_->OfferLogins(settings.auth);
    join_tokens_->SetEnabled(settings.auth.join_tokens);
    authenticator_ = std::move(successor);
    return OkStatus();
  }

  void MakeRouter() {
    const Backend backend{*engine_,          *views_, *blobs_,      claims_,
                          settings_.runtime, *hub_,   *federation_, settings_.node_enabled};
    join_tokens_.emplace(*engine_).SetEnabled(settings_.auth.join_tokens);
    access_.emplace(*views_, *join_tokens_, Printable(UserName()));
    authenticator_ = Authenticator::Create(settings_.auth);
    access_->SetAuthenticator(authenticator_);
    Router& router = router_.emplace(*access_);
    if (!settings_.server.extensions) router.HideExtensions();
    AddJobMethods(router, backend);
    AddExecutorApi(router, backend, settings_.executor_api);
    AddLending(router, backend, std::bind_front(&LocalExecutor::LendGpus, &*executor_));
    retention_.emplace(
        Stores{backend, *log_, home_.folder(), settings_.blobs.shared() ? first_id_ : ""},
        settings_.retention);
    AddPruneMethod(router, *retention_);
    AddJoining(router, backend, *join_tokens_, [this] {
      const std::scoped_lock lock(facts_mutex_);
      return Entrance{
          {facts_.grpc_address(), settings_.server.grpc.tls}, advertised_, replica_addresses_};
    });
    lookout_.emplace(router, backend, settings_.lookout, home_.folder(), [this] {
      const std::scoped_lock lock(facts_mutex_);
      return Lookout::Door{{facts_.http_address(), settings_.server.http.tls},
                           Endpoint::Parse(advertised_).value_or(Endpoint()).host};
    });
    lookout_->OfferLogins(settings_.auth);
    spark_.emplace(router, backend, settings_.spark, settings_.lookout.url);
    AddStandardServices(router);
    DaemonHooks hooks{.describe = [this](v1::DaemonStatus& status) { Describe(status); },
                      .stop =
                          [this](bool cancelled_jobs) {
                            await_jobs_ = cancelled_jobs;
                            stop_.Request();
                          },
                      .reload = [this] { return reloader_.ReloadNow(); }};
    if (shared_log_ != nullptr) hooks.inspect = [this](auto visit) { replica_->Inspect(visit); };
    AddDaemonControl(router, backend, hooks);
  }

  Status Listen() {
    const Router& router = *router_;
    if (const ServerSettings& server = settings_.server; !server.http.address.empty()) {
      std::vector<HttpRoute> routes = RestApi(router);
      std::ranges::move(lookout_->Routes(), std::back_inserter(routes));
      std::ranges::move(SparkRunsRoutes(router, server.http.tls.has_value()),
                        std::back_inserter(routes));
      routes.push_back(reloader_.SnsRoute());
      routes.push_back(MetricsRoute({*access_, anonymous_metrics_, recorder_, *engine_, *views_,
                                     replica_ ? &*replica_ : nullptr}));
      ASSIGN_OR_RETURN(http_server_,
                       HttpServer::Start(std::move(routes), {server.http, server.allowed_hosts,
                                                             server.allowed_origins}));
    }
    ASSIGN_OR_RETURN(Fd socket, ListenAt(home_.socket()));
    stop_.Require(home_.socket());  // Without it we would only keep the next daemon out.
    const std::scoped_lock lock(facts_mutex_);
    ASSIGN_OR_RETURN(server_,
                     GrpcServer::Start(router, {std::move(socket), settings_.server.grpc}));
    facts_.set_grpc_address(server_->tcp_address());
    if (http_server_) facts_.set_http_address(http_server_->address());
    NoteFacts(settings_);
    for (const std::string& warning : facts_.warnings()) LogWarning("{}", warning);
    return OkStatus();
  }

  // With facts_mutex_ held.
  void NoteFacts(const Settings& settings) {
    advertised_ = settings.advertised_address;
    replica_addresses_ = settings.replica_addresses;
    facts_.mutable_warnings()->Assign(settings.warnings.begin(), settings.warnings.end());
    for (const std::string& address : {facts_.grpc_address(), facts_.http_address()}) {
      if (address.empty() || !settings.auth.anonymous) continue;
      facts_.add_warnings(fmt::format("anyone who can reach {} can run commands as {}", address,
                                      Printable(UserName())));
    }
  }

  void Describe(v1::DaemonStatus& status) {
    const LocalExecutor::SupervisorInfo supervisor = executor_->supervisor();
    status.set_pid(getpid());
    status.set_supervisor_pid(supervisor.pid);
    status.set_memory_enforcement(supervisor.memory_enforcement);
    status.set_version(std::string(Version()));
    status.set_started_us(ToMicros(started_));
    if (replica_) replica_->Describe(status);
    const Status trouble = reloader_.trouble();
    const std::scoped_lock lock(facts_mutex_);
    status.MergeFrom(facts_);
    if (const std::size_t ended = ended_by_size_; ended > 0) {
      status.add_warnings(
          fmt::format("this daemon's --cpus or --memory ended {} that could no longer run; see "
                      "`armadactl get jobs --state REJECTED`, and `armadactl rerun`",
                      Count(ended, "queued job")));
    }
    if (!trouble.ok()) {
      status.add_warnings(
          fmt::format("the last good configuration is in force: {}", Printable(Message(trouble))));
    }
  }

  const Home& home_;
  const DaemonFlags& flags_;
  const Settings& settings_;  // As at the start.
  // These three are the engine thread's own, while there is one.
  logv1::NodesDeclared machine_;
  std::vector<std::string> gpus_;
  bool reject_unfit_;
  std::atomic<std::size_t> ended_by_size_ = 0;  // Since the start, or until a reload.
  std::mutex reload_mutex_;
  Policy policy_ = settings_.policy;  // These two are under it.
  bool leading_ = false;
  std::atomic<bool> runs_here_ = false;
  const Time started_ = Now();
  StopConditions stop_;
  Reloader reloader_;
  std::atomic<bool> await_jobs_ = false;
  std::mutex facts_mutex_;
  v1::DaemonStatus facts_;  // The addresses and the warnings.
  std::string advertised_;
  std::vector<std::string> replica_addresses_;
  Status fatal_;
  std::atomic<bool> anonymous_metrics_ = settings_.anonymous_metrics;

  MetricsRecorder recorder_;
  std::unique_ptr<EventLog> log_;
  SharedLog* shared_log_ = nullptr;  // The same, if it is shared.
  std::string first_id_;
  HomeMark mark_;
  std::unique_ptr<Views> views_;
  std::unique_ptr<BlobStore> blobs_;
  std::optional<LocalExecutor> executor_;
  std::optional<ExecutorHub> hub_;
  std::optional<Federation> federation_;
  std::optional<EngineHost> engine_;
  Claims claims_;
  std::optional<Retention> retention_;
  std::shared_ptr<Authenticator> authenticator_;
  std::optional<JoinTokenStore> join_tokens_;
  std::optional<Access> access_;
  std::optional<Router> router_;
  std::optional<Replica> replica_;
  std::unique_ptr<Dispatcher> dispatcher_;
  std::optional<Lookout> lookout_;
  std::optional<SparkRunService> spark_;
  std::unique_ptr<HttpServer> http_server_;
  std::unique_ptr<GrpcServer> server_;
};

}  // namespace

Status Serve(const Home& home, const DaemonFlags& flags, const Settings& settings,
             const std::function<void()>& on_ready) {
  Daemon daemon(home, flags, settings);
  const Status started = daemon.Start();
  if (absl::IsCancelled(started)) return OkStatus();
  RETURN_IF_ERROR(WithRemedy(started, settings.log));
  on_ready();
  Status status = daemon.RunUntilStopped();
  // Before any client is cut off, so that none takes this for a crash and starts us again.
  unlink(home.socket().c_str());
  return status;
}

}  // namespace armada
