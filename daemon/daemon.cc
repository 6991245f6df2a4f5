#include "daemon/daemon.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <thread>

#include <spdlog/spdlog.h>

#include "core/base/text.h"
#include "core/os/sockets.h"
#include "core/os/system.h"
#include "daemon/executor/abilities.h"
#include "daemon/executor/local_executor.h"
#include "daemon/federation/federation.h"
#include "daemon/http/server.h"
#include "daemon/notify/doorbell.h"
#include "daemon/rest/rest_api.h"
#include "daemon/retention/retention.h"
#include "daemon/rpc/grpc_server.h"
#include "daemon/rpc/standard_services.h"
#include "daemon/server/access.h"
#include "daemon/server/daemon_control.h"
#include "daemon/server/deduplication.h"
#include "daemon/server/join_tokens.h"
#include "daemon/server/joining.h"
#include "daemon/stop_conditions.h"

namespace armada {
namespace {

using std::chrono::milliseconds;

Status WithRemedy(const Status& status) {
  if (!absl::IsDataLoss(status)) return status;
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

void WarnOfLostPolicies(const Engine& engine, std::vector<std::string>& warnings) {
  for (const Queue& queue : engine.db().queues()) {
    const auto& names = queue.settings.retry_policies();
    if (!queue.exists || names.empty() || engine.policy().retries.policies.contains(names[0]))
      continue;
    warnings.push_back(
        fmt::format("queue {} has the retry policy '{}', which is no longer defined; define it, or "
                    "update the queue",
                    queue.name, Excerpt(names[0])));
  }
}

// The parts, in the order that they start. They stop in the opposite order.
class Daemon {
 public:
  Daemon(const Home& home, const DaemonFlags& flags, const Settings& settings)
      : home_(home),
        flags_(flags),
        settings_(settings),
        machine_(OwnNodes(settings)),
        gpus_(settings.node.gpus),
        reject_unfit_(settings.sized_by_flag),
        stop_(home, [this] { Reload().IgnoreError(); }) {}

  ~Daemon() {
    if (retention_) retention_->Stop();  // Or the server would wait for a long prune.
    http_server_.reset();
    server_.reset();
    retention_.reset();
    // These and the engine call each other.
    if (federation_) federation_->Stop();
    if (hub_) hub_->Stop();
    if (executor_) executor_->Stop();
  }

  Status Start() {
    ASSIGN_OR_RETURN(log_, OpenSqliteLog(home_.event_log()));
    ASSIGN_OR_RETURN(Recovered state, Recover(*log_));
    ASSIGN_OR_RETURN(views_, Views::Open(home_.views(), *log_, state.position));
    ASSIGN_OR_RETURN(blobs_, OpenBlobStore(settings_.blobs, home_.blobs()));
    const std::size_t jobs = state.db.jobs().size();
    StartEngine(std::move(state));
    RETURN_IF_ERROR(StartServer());
    spdlog::info("armadad {} serves {} as process {}, with {} not ended", Version(), home_.folder(),
                 getpid(), Count(jobs, "job"));
    return OkStatus();
  }

  void RunUntilStopped() {
    std::optional<std::string_view> cause;
    while (!cause) cause = stop_.Await();
    spdlog::info("stopping, as {}", *cause);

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
  }

 private:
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

  void StartEngine(Recovered state) {
    // Jobs that were started here before the node was disabled are seen to their end.
    const bool runs_here =
        settings_.node_enabled || std::ranges::any_of(state.db.runs(), [&](const auto& entry) {
          return state.db.nodes()[entry.second.node].executor == kLocalExecutor;
        });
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
    federation_.emplace(log_->id(), home_.tokens());
    engine_.emplace(*log_, std::move(state),
                    EngineHost::Listeners{
                        .on_commit = [this](Position position) { views_->OnCommit(position); },
                        .on_orders =
                            [this, runs_here](const std::vector<Order>& orders) {
                              if (runs_here) executor_->Send(orders);
                              hub_->Send(orders);
                            },
                        .on_rebuild =
                            [this] {
                              executor_->Reconnect();
                              hub_->DismissAll();
                              federation_->OnRebuild();
                            },
                        .on_remote_work = std::bind_front(&Federation::Wake, &*federation_)},
                    settings_.policy);
    hub_.emplace(*engine_, settings_.leases);
    executor_->SetGpus(gpus_);
    if (runs_here) executor_->Start();
    // What happened while we were away is in the log before any client can ask.
    engine_->Execute([this](Engine& engine) { DeclareMachine(engine); }).IgnoreError();
    federation_->Start(*engine_, *views_, *blobs_, settings_.federation);
  }

  void DeclareMachine(Engine& engine) const {
    engine.DeclareNodes(machine_);
    // A size that was only detected may be an accident of how we were started, such as by a mere
    // `get jobs` after a stop, and that must not cost anybody their queued jobs.
    if (reject_unfit_) engine.RejectWhatCannotFit();
  }

  // Logs how it went, since a signal has nobody to answer to.
  StatusOr<v1::ReloadReply> Reload() {
    const std::scoped_lock lock(reload_mutex_);
    StatusOr<Settings> settings = LoadSettings(home_, flags_);
    Status status = settings.ok() ? Adopt(*settings) : settings.status();
    if (!status.ok()) {
      spdlog::error("keeping the old configuration: {}", Message(status));
      return status;
    }

    v1::ReloadReply reply;
    reply.set_path(Printable(settings->path));
    if (!settings->file_exists) {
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
    for (const std::string& warning : reply.warnings()) spdlog::warn("{}", warning);
    spdlog::info("reloaded {}", reply.path());
    return reply;
  }

  Status Adopt(Settings& settings) {
    if (settings.server != settings_.server) {  // The ports stay as they are until a restart.
      RETURN_IF_ERROR(CheckExposure(settings_.server, settings.auth, settings.warnings));
    }
    const auto put_in_force = [this](Policy policy, logv1::NodesDeclared machine,
                                     std::vector<std::string> gpus) {
      return [this, policy = std::move(policy), machine = std::move(machine),
              gpus = std::move(gpus)](Engine& engine) {
        gpus_ = gpus;
        executor_->SetGpus(gpus_);
        engine.SetPolicy(policy);
        machine_ = machine;
        reject_unfit_ = false;  // The next reload may undo a slip in this one.
        DeclareMachine(engine);
      };
    };
    EngineHost::Command undo;
    const auto adopt = put_in_force(settings.policy, OwnNodes(settings), settings.node.gpus);
    // Leases ahead were given under the old configuration.
    Status status = engine_->ExecuteAfterRecall([&](Engine& engine) {
      undo = put_in_force(engine.policy(), machine_, gpus_);
      adopt(engine);
      WarnOfLostPolicies(engine, settings.warnings);
    });
    if (!status.ok() && undo) engine_->Post(std::move(undo));
    if (!status.ok()) return status;
    retention_->SetPolicy(settings.retention);
    hub_->SetTerms(settings.leases);
    federation_->Configure(settings.federation);
    std::shared_ptr<Authenticator> successor = authenticator_->Successor(settings.auth);
    access_->SetAuthenticator(successor);
    join_tokens_->SetEnabled(settings.auth.join_tokens);
    authenticator_ = std::move(successor);
    return OkStatus();
  }

  Status StartServer() {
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
    retention_.emplace(Stores{backend, *log_, home_.folder()}, settings_.retention);
    AddPruneMethod(router, *retention_);
    AddJoining(router, backend, *join_tokens_, [this] {
      const std::scoped_lock lock(facts_mutex_);
      return Entrance{{facts_.grpc_address(), settings_.server.grpc.tls}, advertised_};
    });
    AddStandardServices(router);
    AddDaemonControl(router, backend,
                     {.describe = [this](v1::DaemonStatus& status) { Describe(status); },
                      .stop =
                          [this](bool cancelled_jobs) {
                            await_jobs_ = cancelled_jobs;
                            stop_.Request();
                          },
                      .reload = [this] { return Reload(); }});

    if (const ServerSettings& server = settings_.server; !server.http.address.empty()) {
      ASSIGN_OR_RETURN(http_server_,
                       HttpServer::Start(RestApi(router), {server.http, server.allowed_hosts,
                                                           server.allowed_origins}));
    }
    ASSIGN_OR_RETURN(Fd socket, ListenAt(home_.socket()));
    const std::scoped_lock lock(facts_mutex_);
    ASSIGN_OR_RETURN(server_,
                     GrpcServer::Start(router, {std::move(socket), settings_.server.grpc}));
    facts_.set_grpc_address(server_->tcp_address());
    if (http_server_) facts_.set_http_address(http_server_->address());
    NoteFacts(settings_);
    for (const std::string& warning : facts_.warnings()) spdlog::warn("{}", warning);
    return OkStatus();
  }

  // With facts_mutex_ held.
  void NoteFacts(const Settings& settings) {
    advertised_ = settings.advertised_address;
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
    const std::scoped_lock lock(facts_mutex_);
    status.MergeFrom(facts_);
  }

  const Home& home_;
  const DaemonFlags& flags_;
  const Settings& settings_;  // As at the start.
  // These three are the engine thread's own.
  logv1::NodesDeclared machine_;
  std::vector<std::string> gpus_;
  bool reject_unfit_;
  std::mutex reload_mutex_;
  const Time started_ = Now();
  StopConditions stop_;
  std::atomic<bool> await_jobs_ = false;
  std::mutex facts_mutex_;
  v1::DaemonStatus facts_;  // The addresses and the warnings.
  std::string advertised_;

  std::unique_ptr<EventLog> log_;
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
  std::unique_ptr<HttpServer> http_server_;
  std::unique_ptr<GrpcServer> server_;
};

}  // namespace

StatusOr<Fd> LockHome(const Home& home) {
  // A daemon that holds the lock and does not answer is starting or stopping.
  constexpr milliseconds kLookInterval(10);
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  ASSIGN_OR_RETURN(Fd lock, OpenFile(home.daemon_lock(), O_RDWR | O_CREAT));
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return SystemError(errno, "cannot lock the state folder");
    if (ConnectTo(home.socket()).ok()) {
      return Error(StatusCode::kAlreadyExists,
                   "a daemon already serves {}; `armadactl daemon stop` stops it", home.folder());
    }
    if (std::chrono::steady_clock::now() > give_up) {
      return Unavailable("another armadad holds {} and does not answer; end that process",
                         home.daemon_lock());
    }
    std::this_thread::sleep_for(kLookInterval);
  }
  return lock;
}

Status Serve(const Home& home, const DaemonFlags& flags, const Settings& settings,
             const std::function<void()>& on_ready) {
  Daemon daemon(home, flags, settings);
  RETURN_IF_ERROR(WithRemedy(daemon.Start()));
  on_ready();
  daemon.RunUntilStopped();
  // Before any client is cut off, so that none takes this for a crash and starts us again.
  unlink(home.socket().c_str());
  return OkStatus();
}

}  // namespace armada
