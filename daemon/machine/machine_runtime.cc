#include "daemon/machine/machine_runtime.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/quantity.h"
#include "daemon/executor/abilities.h"
#include "daemon/executor/pod_plan.h"
#include "daemon/executor/runtime_check.h"
#include "daemon/executor/supervisor_client.h"
#include "daemon/link/port_calls.h"
#include "daemon/machine/shipper.h"
#include "daemon/machine/snapshot_cache.h"
#include "daemon/workspace/snapshots.h"

namespace armada {
namespace {

using linkv1::Order;

// The node is the same though the host's name changes.
constexpr std::string_view kNodeKey = "machine";
constexpr auto kAbilitiesInterval = std::chrono::seconds(5);

// 10Gi, or a tenth of a smaller disk.
std::int64_t RoomForSnapshots(const logv1::Node& node) {
  std::int64_t bytes = std::int64_t{10} << 30U;
  for (const logv1::Amount& amount : node.capacity()) {
    if (amount.resource() == kEphemeralStorage) bytes = std::min(bytes, amount.amount() / 10);
  }
  return bytes;
}

// The end of a run that the supervisor was never told of.
linkv1::RunReport NeverStarted(Id run, v1::Cause cause, std::string_view message) {
  linkv1::RunReport report;
  report.set_run(run.Bytes());
  v1::Outcome& outcome = *report.mutable_outcome();
  outcome.set_cause(cause);
  outcome.set_message(Printable(message));
  outcome.set_attempted(cause == v1::CAUSE_RETURNED);
  outcome.set_logs(v1::Outcome::LOGS_EMPTY);
  outcome.set_ended_us(ToMicros(Now()));
  return report;
}

void AddOrder(supervisor::Order::Kind kind, Id run, supervisor::Orders& message) {
  supervisor::Order& order = *message.add_orders();
  order.set_kind(kind);
  order.set_run(run.Bytes());
}

// It keeps no record of its own. All but Obey runs on the thread of the supervisor's client.
class MachineRuntime final : public Runtime {
 public:
  MachineRuntime(const Home& home, const NodeOverrides& node, ProcessRuntimeOptions options,
                 Uplink& uplink)
      : scratch_(home.scratch()),
        options_(std::move(options)),
        gpus_(node.gpus),
        node_(DescribeMachine(node, home.folder()).nodes(0)),
        uplink_(uplink),
        blobs_(MakeFolderBlobStore(home.blobs())),
        files_(*blobs_, home.blobs()),
        shipper_(files_, uplink),
        client_(home, {.on_reports = std::bind_front(&MachineRuntime::OnReports, this),
                       .take_orders = std::bind_front(&MachineRuntime::TakeOrders, this),
                       .on_disconnect = [this] { DropCopies(); }}),
        snapshots_(*blobs_, uplink, RoomForSnapshots(node_)) {
    client_.Start();
    watcher_ = std::jthread([this](const std::stop_token& stop) { WatchAbilities(stop); });
  }

  ~MachineRuntime() override { client_.Stop(); }

  void Obey(linkv1::Orders orders) override {
    for (const Order& order : orders.orders()) {
      if (order.kind() == Order::FOLLOW) shipper_.Follow(Id::FromBytes(order.run()));
      if (order.kind() == Order::UNFOLLOW) shipper_.Unfollow(Id::FromBytes(order.run()));
    }
    for (const linkv1::PortCall& call : orders.calls()) ports_.Make(call, CallLoopbackPort);
    const std::scoped_lock lock(mutex_);
    orders_.push_back(std::move(orders));
    client_.Ring();
  }

 private:
  // A run that waits for its snapshot.
  struct Copying {
    PodOrder order;
    std::stop_source unwanted;
  };
  struct Copied {
    Id run;
    std::stop_token unwanted;
    Status status;
  };

  linkv1::Nodes Nodes(std::uint32_t lacks) const {
    linkv1::Nodes nodes;
    logv1::Node& node = *nodes.add_nodes() = node_;
    node.set_key(std::string(kNodeKey));
    node.set_lacks(lacks);
    return nodes;
  }

  // On a thread of its own.
  void WatchAbilities(const std::stop_token& stop) {
    while (SleepFor(kAbilitiesInterval, stop)) {
      const std::scoped_lock lock(declaring_);
      const std::uint32_t lacks = AbilitiesLacking(options_);
      if (std::exchange(lacks_, lacks) != lacks) uplink_.DeclareNodes(Nodes(lacks));
    }
  }

  void OnReports(const supervisor::Reports& message) {
    std::vector<linkv1::RunReport> reports;
    std::vector<linkv1::RunReport> to_ship;
    for (const supervisor::Report& said : message.reports()) {
      linkv1::RunReport& report = reports.emplace_back();
      report.set_run(said.run());
      report.set_started_us(said.started_us());
      if (!said.has_outcome()) continue;
      const bool silent = files_.LeftNothing(Id::FromBytes(said.run()));
      v1::Outcome& outcome = *(silent ? report : to_ship.emplace_back(report)).mutable_outcome();
      outcome = said.outcome();
      if (silent) outcome.set_logs(v1::Outcome::LOGS_EMPTY);
    }
    if (message.has_hello()) {
      Begin(message.hello().epoch(), std::move(reports));
    } else {
      for (linkv1::RunReport& report : reports) uplink_.Report(std::move(report));
    }
    for (linkv1::RunReport& ending : to_ship) shipper_.Finish(std::move(ending));
  }

  void Begin(const std::string& epoch, std::vector<linkv1::RunReport> runs) {
    known_.clear();
    for (const linkv1::RunReport& run : runs) known_.insert(Id::FromBytes(run.run()));
    files_.RemoveAllBut(known_);
    {
      const std::scoped_lock lock(mutex_);
      orders_.clear();
    }
    const std::scoped_lock lock(declaring_);
    lacks_ = AbilitiesLacking(options_);
    uplink_.Begin(epoch, Nodes(lacks_), std::move(runs));
  }

  void DropCopies() {
    for (auto& [run, copying] : std::exchange(copying_, {})) copying.unwanted.request_stop();
  }

  Status TakeOrders(supervisor::Orders& message) {
    std::unique_lock lock(mutex_);
    const std::vector<linkv1::Orders> batches = std::exchange(orders_, {});
    const std::vector<Copied> copies = std::exchange(copied_, {});
    lock.unlock();

    for (const linkv1::Orders& batch : batches) {
      for (const Order& order : batch.orders()) {
        const Id run = Id::FromBytes(order.run());
        if (order.kind() == Order::START && known_.insert(run).second) {
          Conclude(run, Admit(run, order.assignment(), batch, message));
        } else if (order.kind() == Order::STOP) {
          Stop(run, message);
        } else if (order.kind() == Order::FORGET) {
          known_.erase(run);
          files_.Remove(run);
          AddOrder(supervisor::Order::FORGET, run, message);
        }
      }
    }
    for (const Copied& copied : copies) {
      if (copied.unwanted.stop_requested()) continue;
      PodOrder order = std::move(copying_.extract(copied.run).mapped().order);
      Conclude(copied.run, StartFromCopy(std::move(order), copied.status, message));
    }
    return OkStatus();
  }

  // A run that no machine could start fails. One that only this machine cannot is given back.
  void Conclude(Id run, const Status& start) {
    if (start.ok()) return;
    uplink_.Report(
        absl::IsInvalidArgument(start)
            ? NeverStarted(run, v1::CAUSE_FAILED_TO_START,
                           fmt::format("failed to start: {}", Message(start)))
            : NeverStarted(run, v1::CAUSE_RETURNED,
                           fmt::format("{} cannot run it: {}", node_.name(), Message(start))));
  }

  StatusOr<PodOrder> Read(Id run, const linkv1::Assignment& assignment,
                          const linkv1::Orders& batch) const {
    PodOrder order{.run = run,
                   .job = assignment.job(),
                   .job_id = Id::FromBytes(assignment.job_id()),
                   .queue = assignment.queue(),
                   .job_set = assignment.job_set(),
                   .owner = assignment.owner(),
                   .from_network = assignment.from_network(),
                   .array_item = assignment.array_item(),
                   .memory_growth = assignment.memory_growth(),
                   .log_key = std::bind_front(RunFiles::LogKey, run),
                   .outputs_key = RunFiles::OutputsKey(run),
                   .node = node_};
    if (assignment.has_array_index()) order.array_index = assignment.array_index();
    if (std::cmp_greater_equal(assignment.spec(), batch.specs_size()) ||
        !order.spec.ParseFromString(batch.specs(static_cast<int>(assignment.spec())))) {
      return InvalidArgument("its spec cannot be read");
    }
    return order;
  }

  // The control plane judged the job by its own configuration, and perhaps as one that runs in its
  // submitter's folder.
  Status Judge(const PodOrder& order) const {
    std::optional<std::string> user;
    if (order.from_network) {
      user = order.owner;
      RETURN_IF_ERROR(options_.accounts.AccountFor(order.owner).status());
    }
    const std::optional<Problem> problem =
        RuntimeCheck(options_, /*has_context=*/false, user).Add(order.spec);
    if (!problem) return OkStatus();
    return Error(StatusCode::kPermissionDenied, "{}: {}", problem->field, problem->message);
  }

  Status Admit(Id run, const linkv1::Assignment& assignment, const linkv1::Orders& batch,
               supervisor::Orders& message) {
    ASSIGN_OR_RETURN(PodOrder order, Read(run, assignment, batch));
    RETURN_IF_ERROR(Judge(order));
    const std::optional<JobSource> source = SourceOf(order.spec);
    if (!source) return Start(std::move(order), message);
    SnapshotCache::Want want{run, ShelfName(order.owner, order.from_network),
                             SnapshotPartOf(*source)};
    if (snapshots_.Has(want.shelf, want.snapshot)) return Start(std::move(order), message);

    Copying& copying = copying_[run];
    copying.order = std::move(order);
    want.stop = copying.unwanted.get_token();
    want.done = [this, run, unwanted = want.stop](const Status& status) {
      const std::scoped_lock lock(mutex_);
      copied_.push_back({run, unwanted, status});
      client_.Ring();
    };
    snapshots_.Fetch(std::move(want));
    return OkStatus();
  }

  Status StartFromCopy(PodOrder order, const Status& copy, supervisor::Orders& message) {
    // Without one, the step that makes the checkout fetches the URL, or says that it is gone.
    if (!absl::IsNotFound(copy)) RETURN_IF_ERROR(WithContext(copy, "cannot copy its snapshot"));
    return Start(std::move(order), message);
  }

  Status Start(PodOrder order, supervisor::Orders& message) {
    const Id run = order.run;
    ASSIGN_OR_RETURN(supervisor::PodSpec pod,
                     PlanPod(std::move(order), *blobs_, scratch_, options_, gpus_));
    RETURN_IF_ERROR(client_.Prepare(pod));
    AddOrder(supervisor::Order::START, run, message);
    *message.mutable_orders()->rbegin()->mutable_pod() = std::move(pod);
    return OkStatus();
  }

  void Stop(Id run, supervisor::Orders& message) {
    const auto copying = copying_.find(run);
    if (copying == copying_.end() && known_.contains(run)) {
      shipper_.Hurry(run);
      return AddOrder(supervisor::Order::STOP, run, message);
    }
    if (copying != copying_.end()) {
      copying->second.unwanted.request_stop();
      copying_.erase(copying);
    }
    uplink_.Report(NeverStarted(run, v1::CAUSE_STOPPED, "stopped before it started"));
  }

  const std::string scratch_;
  const ProcessRuntimeOptions options_;
  const std::vector<std::string> gpus_;
  const logv1::Node node_;
  Uplink& uplink_;
  const std::unique_ptr<BlobStore> blobs_;
  const RunFiles files_;

  absl::flat_hash_set<Id> known_;
  std::map<Id, Copying> copying_;

  std::mutex mutex_;
  std::vector<linkv1::Orders> orders_;
  std::vector<Copied> copied_;

  std::mutex declaring_;  // Held until the uplink has the nodes, so that it keeps the latest.
  std::uint32_t lacks_ = 0;

  PortCaller ports_{uplink_};
  Shipper shipper_;
  SupervisorClient client_;
  SnapshotCache snapshots_;
  std::jthread watcher_;
};

}  // namespace

StatusOr<std::unique_ptr<Runtime>> StartMachineRuntime(const Home& home, const NodeOverrides& node,
                                                       ProcessRuntimeOptions options,
                                                       Uplink& uplink) {
  RETURN_IF_ERROR(MakeFolders(home.blobs()));
  return std::make_unique<MachineRuntime>(home, node, std::move(options), uplink);
}

}  // namespace armada
