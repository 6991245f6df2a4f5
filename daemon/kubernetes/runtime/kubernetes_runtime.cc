#include "daemon/kubernetes/runtime/kubernetes_runtime.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "core/base/text.h"
#include "daemon/kubernetes/api/watch.h"
#include "daemon/kubernetes/cluster/pod_ports.h"
#include "daemon/kubernetes/objects/names.h"
#include "daemon/kubernetes/runtime/pod_run.h"
#include "daemon/kubernetes/runtime/surveys.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using Clock = TaskLoop::Clock;
using std::chrono::seconds;

// How often runs look at their deadlines. Nothing else waits for it.
constexpr Duration kTick = seconds(1);
constexpr Duration kEventInterval = seconds(3);
constexpr Duration kSweepRetry = seconds(30);
// After this long without the API server, new jobs are better off in another cluster.
constexpr Duration kOutageToCordon = seconds(30);
// Beside those for creates, so that a burst of them holds up nothing else.
constexpr std::size_t kOtherConnections = 16;

// Every member but the constructor, the destructor and Obey runs on the thread of loop_.
class KubernetesRuntime final : public Runtime {
 public:
  KubernetesRuntime(std::string owner, KubernetesSettings settings,
                    std::unique_ptr<KubeClient> client, Uplink& uplink)
      : settings_(std::move(settings)),
        client_(std::move(client)),
        uplink_(uplink),
        context_{.settings = settings_,
                 .owner = std::move(owner),
                 .client = *client_,
                 .loop = loop_,
                 .advance = [this](Id id) { Advance(id); },
                 .creates = Turnstile(settings_.concurrent_creates)} {
    // On the loop, so that no news is handled before all the parts are there.
    loop_.Post([this] { StartParts(); });
  }

  ~KubernetesRuntime() override {
    loop_.Stop();
    chores_.Stop();
    // These post to the loop for as long as they live.
    watch_.reset();
    ports_.reset();
    sources_.reset();
    logs_.reset();
    usage_.reset();
    tracker_.reset();
    client_.reset();
  }

  void Obey(linkv1::Orders orders) override {
    loop_.Post([this, orders = std::move(orders)]() mutable { CarryOut(orders); });
  }

 private:
  void StartParts() {
    tracker_ = std::make_unique<NodeTracker>(*client_, settings_.nodes, [this](linkv1::Nodes all) {
      loop_.Post([this, all = std::move(all)]() mutable { OnNodes(std::move(all)); });
    });
    usage_ = std::make_unique<PodUsage>(*client_, *tracker_, uplink_, settings_.usage);
    logs_ = std::make_unique<PodLogs>(*client_, uplink_);
    ports_ = std::make_unique<PortCaller>(uplink_);
    sources_ = std::make_unique<PodSources>(
        *client_, uplink_, settings_.folder, [this](Id id, const Status& why) {
          Visit(id,
                [why](PodRun& run) { run.Stop({Halt::Kind::kFail, ClusterText(Message(why))}); });
        });
    audience_ = std::make_unique<RunAudience>(RunAudience{
        uplink_, *logs_, *usage_, *sources_,
        [this](Id id, std::function<void(PodRun&)> act) { Visit(id, std::move(act)); }});

    const auto pass_on = [this](bool removed) {
      return [this, removed](k8s::Pod pod) {
        const std::optional<Id> id = RunOf(pod, context_.owner);
        if (!id) return;
        Slim(pod);
        loop_.PostWhenThereIsRoom([this, id = *id, removed, pod = std::move(pod)]() mutable {
          OnPod(id, std::move(pod), removed);
        });
      };
    };
    watch_ = std::make_unique<KubeWatch>(
        *client_, KubeSelection{.kind = kKubePods, .labels = settings_.usage.own_pods},
        KubeWatcher<k8s::Pod>{.list_begins = [this] { loop_.Post([this] { OnListBegins(); }); },
                              .list_ends = [this] { loop_.Post([this] { OnListEnds(); }); },
                              .changed = pass_on(false),
                              .deleted = pass_on(true),
                              .health =
                                  [this](const Status& status) {
                                    loop_.Post([this, ok = status.ok()] { OnHealth(ok); });
                                  }});
  }

  // Runs

  PodRun& Add(Id id) { return *(runs_[id] = std::make_unique<PodRun>(context_, *audience_, id)); }

  PodRun* Find(Id id) {
    const auto found = runs_.find(id);
    return found == runs_.end() ? nullptr : found->second.get();
  }

  void Advance(Id id) {
    if (PodRun* run = Find(id)) {
      run->Advance();
      if (run->done()) runs_.erase(id);
    }
    context_.creates.Admit();
  }

  // From any thread.
  void Visit(Id id, std::function<void(PodRun&)> act) {
    loop_.Post([this, id, act = std::move(act)] {
      if (PodRun* run = Find(id)) act(*run);
      Advance(id);
    });
  }

  void Tick() {
    const bool cut_off = !context_.in_touch && Clock::now() - context_.since > kOutageToCordon;
    if (std::exchange(cordoned_, cut_off) != cut_off) uplink_.DeclareNodes(NodesToDeclare());
    std::vector<Id> ids;
    ids.reserve(runs_.size());
    for (const auto& [id, run] : runs_) ids.push_back(id);
    for (const Id id : ids) Advance(id);
    loop_.PostAfter(kTick, [this] { Tick(); });
  }

  // Orders

  void CarryOut(linkv1::Orders& orders) {
    if (!begun_) return;
    std::vector<PodCreation::Job> jobs;
    for (const std::string& spec : orders.specs()) {
      auto job = std::make_shared<api::JobSubmitRequestItem>();
      jobs.push_back(job->ParseFromString(spec) ? std::move(job) : nullptr);
    }
    for (linkv1::Order& order : *orders.mutable_orders()) {
      const Id id = Id::FromBytes(order.run());
      PodRun* run = Find(id);
      const std::size_t spec = order.assignment().spec();
      switch (order.kind()) {
        case linkv1::Order::START:
          if (run != nullptr) break;
          Start(id, spec < jobs.size() ? jobs[spec] : nullptr,
                std::move(*order.mutable_assignment()));
          break;
        case linkv1::Order::STOP:
          (run != nullptr ? *run : Add(id))
              .Stop({Halt::Kind::kStop, "on the control plane's order"});
          break;
        case linkv1::Order::FORGET:
          if (run != nullptr) run->Forget();
          break;
        case linkv1::Order::FOLLOW:
          logs_->Follow(id, run != nullptr ? run->pod() : k8s::Pod::default_instance());
          break;
        case linkv1::Order::UNFOLLOW:
          run != nullptr ? logs_->Unfollow(id) : logs_->Forget(id);
          break;
        default:
          break;
      }
      Advance(id);
    }
    for (const linkv1::PortCall& call : orders.calls()) {
      const PodRun* run = Find(Id::FromBytes(call.run()));
      ports_->Make(
          call, run != nullptr ? WayToPod(*client_, run->pod(), settings_.in_cluster) : AnswerGone);
    }
  }

  void Start(Id id, PodCreation::Job job, linkv1::Assignment assignment) {
    if (job == nullptr) {
      return Add(id).Stop({Halt::Kind::kFail, "its executor could not read its spec"});
    }
    SweepOnce(job->namespace_());
    Add(id).Start(std::move(job), std::move(assignment));
  }

  // News from the cluster

  void OnNodes(linkv1::Nodes nodes) {
    context_.nodes.clear();
    for (const logv1::Node& node : nodes.nodes()) context_.nodes[node.key()] = node;
    nodes_ = std::move(nodes);
    begun_ ? uplink_.DeclareNodes(NodesToDeclare()) : BeginIfListed();
  }

  linkv1::Nodes NodesToDeclare() const {
    linkv1::Nodes nodes = nodes_.value_or(linkv1::Nodes());
    for (logv1::Node& node : *nodes.mutable_nodes()) {
      if (!cordoned_ || node.cordoned()) continue;
      node.set_cordoned(true);
      node.set_cordon_reason("its executor cannot reach the API server");
    }
    return nodes;
  }

  void OnHealth(bool ok) {
    if (std::exchange(context_.in_touch, ok) != ok) context_.since = Clock::now();
  }

  void OnListBegins() {
    listed_ = false;
    first_pods_.clear();
    unlisted_.clear();
    for (const auto& [id, run] : runs_) unlisted_.insert(id);
  }

  void OnListEnds() {
    listed_ = true;
    for (const Id id : std::exchange(unlisted_, {})) {
      if (PodRun* run = Find(id); run != nullptr && run->has_pod()) run->Doubt();
    }
    if (!begun_) BeginIfListed();
  }

  void OnPod(Id id, k8s::Pod pod, bool removed) {
    PodRun* run = Find(id);
    if (run == nullptr && (removed || IsReleased(pod))) {
      first_pods_.erase(id);
      return;
    }
    if (!begun_) {
      first_pods_[id] = std::move(pod);
      return;
    }
    if (run == nullptr) {
      // Once it is reported, the control plane says whether it is wanted.
      run = &Add(id);
      SweepOnce(pod.metadata().namespace_());
    }
    unlisted_.erase(id);
    removed ? run->ObserveRemoval(std::move(pod)) : run->Observe(std::move(pod));
    Advance(id);
  }

  void BeginIfListed() {
    if (!listed_ || !nodes_) return;
    std::vector<linkv1::RunReport> known;
    for (const auto& [id, pod] : first_pods_) known.emplace_back().set_run(id.Bytes());
    LogInfo("the cluster at {} has {}, and {} of this executor", client_->server(),
            Count(context_.nodes.size(), "node"), Count(known.size(), "pod"));
    // In another cluster, or under another label, there is no record of the runs that were begun.
    uplink_.Begin(fmt::format("{} {}", context_.owner, client_->server()), NodesToDeclare(),
                  std::move(known));
    begun_ = true;
    for (auto& [id, pod] : std::exchange(first_pods_, {})) OnPod(id, std::move(pod), false);
    // The shipped role allows no list across namespaces, so each is also swept when first used.
    SweepOnce("");
    SweepOnce("default");
    Tick();
    PollEvents();
  }

  // Surveys

  // Deletes the services and ingresses that have outlived their pods.
  void SweepOnce(const std::string& space) {
    if (!swept_.insert(space).second) return;
    // By way of the loop, so that every pod which has been listed is adopted first.
    loop_.Post([this, space] { chores_.Post([this, space] { Sweep(space); }); });
  }

  // On the thread of chores_.
  void Sweep(const std::string& space) {
    const auto again = [this, space] {
      chores_.PostAfter(kSweepRetry, [this, space] { Sweep(space); });
    };
    auto found = FindCompanions(*client_, space, context_.owner, chores_.stopping());
    if (!found.ok()) {
      if (found.status().code() != StatusCode::kPermissionDenied) again();
      return;
    }
    loop_.Post([this, again, found = *std::move(found)]() mutable {
      std::erase_if(found, [&](const FoundCompanion& each) { return runs_.contains(each.run); });
      chores_.Post([this, again, orphans = std::move(found)] {
        for (const FoundCompanion& orphan : orphans) {
          const KubeReply reply = client_->Call(orphan.deletion, chores_.stopping());
          if (reply.transient()) return again();
          if (reply.ok()) LogInfo("deleted {}, whose pod is gone", orphan.deletion.path);
        }
      });
    });
  }

  // One list for each namespace in which a pod is slow to start, however many are.
  void PollEvents() {
    std::map<std::string, EventsByUid> wanted;
    for (const auto& [id, run] : runs_) {
      const metav1::ObjectMeta& metadata = run->pod().metadata();
      if (run->WantsEvents()) wanted[metadata.namespace_()].try_emplace(metadata.uid());
    }
    chores_.Post([this, wanted = std::move(wanted)]() mutable {
      const Instant began = Clock::now();
      const bool warnings_only = std::ranges::all_of(
          settings_.pending.events, [](const auto& rule) { return rule.event_type == "Warning"; });
      EventsByUid all;
      for (auto& [space, events] : wanted) {
        const Status read =
            ReadPodEvents(*client_, space, warnings_only, events, chores_.stopping());
        if (read.ok()) all.merge(events);
        if (read.code() == StatusCode::kPermissionDenied && without_events_.insert(space).second) {
          LogWarning("stuck pods are judged without their events: {}", Message(read));
        }
      }
      // However many events there are, this takes little of the API server's time.
      const auto rest = std::chrono::duration_cast<Duration>(10 * (Clock::now() - began));
      loop_.Post([this, all = std::move(all)]() mutable { OnEvents(all); });
      loop_.PostAfter(std::clamp<Duration>(rest, kEventInterval, std::chrono::minutes(1)),
                      [this] { PollEvents(); });
    });
  }

  void OnEvents(EventsByUid& events) {
    if (events.empty()) return;
    for (const auto& [id, run] : runs_) {
      const auto found = events.find(run->pod().metadata().uid());
      if (found != events.end()) run->SetEvents(std::move(found->second));
    }
  }

  const KubernetesSettings settings_;
  std::unique_ptr<KubeClient> client_;
  Uplink& uplink_;
  TaskLoop loop_;
  TaskLoop chores_;  // For calls that block.
  RunContext context_;

  std::unique_ptr<NodeTracker> tracker_;
  std::unique_ptr<PodUsage> usage_;
  std::unique_ptr<PodLogs> logs_;
  std::unique_ptr<PortCaller> ports_;
  std::unique_ptr<PodSources> sources_;
  std::unique_ptr<RunAudience> audience_;
  std::unique_ptr<KubeWatch> watch_;

  absl::flat_hash_map<Id, std::unique_ptr<PodRun>> runs_;
  std::optional<linkv1::Nodes> nodes_;
  bool cordoned_ = false;
  bool listed_ = false;
  bool begun_ = false;
  absl::flat_hash_map<Id, k8s::Pod> first_pods_;  // Until it has begun.
  absl::flat_hash_set<Id> unlisted_;              // Not yet in the list that is under way.
  std::set<std::string> swept_;
  std::set<std::string> without_events_;  // On the thread of chores_.
};

// A server that does not answer may only be restarting, so that is no reason to give up.
Status CheckAccess(KubeClient& client, const KubernetesSettings& settings) {
  for (const KubeSelection& selection :
       {KubeSelection{.kind = kKubeNodes, .labels = settings.nodes.node_selector},
        KubeSelection{.kind = kKubePods, .labels = settings.usage.own_pods}}) {
    KubeRequest request = KubeList(selection);
    request.timeout = seconds(10);
    request.patience = Duration::zero();
    const KubeReply reply = client.Call(request, {});
    if (reply.ok()) continue;
    if (reply.transient() && reply.code != 401) break;
    return WithContext(reply.status(), fmt::format("cannot list the {} of the cluster at {}",
                                                   selection.kind.plural, client.server()));
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<Runtime>> StartKubernetesRuntime(const KubernetesOwner& owner,
                                                          KubernetesSettings settings,
                                                          Uplink& uplink) {
  std::string label = settings.owner;
  // No label's value has a '/', so this one always ends in a hash of the whole.
  if (label.empty()) label = LabelValue(fmt::format("{}/{}", owner.executor, owner.control_plane));
  settings.objects.executor = owner.executor;
  settings.usage.own_pods = fmt::format("{}={}", kOwnerLabel, label);
  settings.nodes.foreign_pods = fmt::format("{}!={}", kOwnerLabel, label);
  if (!settings.pool.empty()) settings.nodes.pool = settings.pool;

  ASSIGN_OR_RETURN(auto client, KubeClient::Create({
                                    .kubeconfig = settings.kubeconfig,
                                    .context = settings.context,
                                    .in_cluster = settings.in_cluster,
                                    .connections = settings.concurrent_creates + kOtherConnections,
                                }));
  RETURN_IF_ERROR(CheckAccess(*client, settings));
  return std::make_unique<KubernetesRuntime>(std::move(label), std::move(settings),
                                             std::move(client), uplink);
}

}  // namespace armada
