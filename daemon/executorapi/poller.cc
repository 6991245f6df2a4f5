#include "daemon/executorapi/poller.h"

#include <algorithm>
#include <limits>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "daemon/cluster/assignments.h"
#include "daemon/cluster/executor_input.h"
#include "daemon/executorapi/lease_forms.h"
#include "daemon/executorapi/report_forms.h"

namespace armada {
namespace {

constexpr std::size_t kMostLeasesPerPoll = 1000;
constexpr std::size_t kCancelsPerMessage = 10'000;  // Far below gRPC's usual limit on size.

void AddCancels(const std::vector<std::string>& runs, Replies& replies) {
  for (std::size_t first = 0; first < runs.size(); first += kCancelsPerMessage) {
    executorapi::LeaseStreamMessage message;
    for (std::size_t i = first; i < std::min(runs.size(), first + kCancelsPerMessage); ++i) {
      message.mutable_cancel_runs()->add_job_run_ids_to_cancel(runs[i]);
    }
    replies.push_back(message.SerializeAsString());
  }
}

}  // namespace

StatusOr<Replies> Poller::Poll(const Caller& caller, const executorapi::LeaseRequest& request) {
  ASSIGN_OR_RETURN(logv1::NodesDeclared nodes, ReadNodes(request, options_));
  nodes.set_executor(request.executor_id());
  RETURN_IF_ERROR(PrepareNodes(caller, nodes));
  HeldRuns listed;
  std::vector<std::string> cancels;
  const auto list = [&](const std::string& text, bool has_pod) {
    if (const std::optional<Id> run = Id::FromUuid(text)) {
      listed[*run].has_pod |= has_pod;
    } else {
      cancels.push_back(text);  // Like any other run that the engine does not know.
    }
  };
  for (const executorapi::NodeInfo& node : request.nodes()) {
    for (const auto& [run, state] : node.run_ids_by_state()) list(run, /*has_pod=*/true);
  }
  for (const std::string& run : request.unassigned_job_run_ids()) list(run, /*has_pod=*/false);

  const std::scoped_lock lock(mutex_);
  RETURN_IF_ERROR(Reconcile(caller, request.executor_id(), std::move(listed), nodes));
  ASSIGN_OR_RETURN(std::vector<RunReport> ends, TakeOrders());
  for (const auto& [run, held] : held_) {
    if (held.unwanted) cancels.push_back(run.Uuid());
  }
  Replies replies;
  AddCancels(cancels, replies);
  const std::size_t most = std::min<std::size_t>(request.max_jobs_to_lease(), kMostLeasesPerPoll);
  const Status leased = AddLeases(most, nodes, replies, ends);
  RETURN_IF_ERROR(backend_.hub.Report(caller, session_, std::move(ends), {}, /*durably=*/true));
  RETURN_IF_ERROR(leased);

  executorapi::LeaseStreamMessage last;
  last.mutable_end();
  replies.push_back(last.SerializeAsString());
  return replies;
}

Status Poller::Report(const Caller& caller, std::vector<RunReport> reports) {
  std::unique_lock lock(mutex_);
  const SessionId session = session_;
  lock.unlock();
  return backend_.hub.Report(caller, session, std::move(reports), {}, /*durably=*/true);
}

Status Poller::Reconcile(const Caller& caller, const std::string& executor, HeldRuns listed,
                         logv1::NodesDeclared nodes) {
  bool in_step = backend_.hub.Identify(caller, session_).ok();
  std::vector<RunReport> reports;
  for (const auto& [run, held] : held_) {
    if (const auto still = listed.find(run); still != listed.end()) {
      still->second.has_pod |= held.has_pod;
      still->second.unwanted = held.unwanted;
    } else if (held.unwanted) {
      reports.push_back(InferredEnd(run, v1::CAUSE_STOPPED, "stopped by its executor"));
    } else if (held.has_pod) {
      // The engine may not have heard of the pod, and would order the run again.
      reports.push_back(
          InferredEnd(run, v1::CAUSE_LOST, "lost: its executor no longer has its pod"));
    } else {
      in_step = false;
    }
  }

  if (in_step) {
    for (const auto& [run, held] : listed) {
      if (!held_.contains(run)) reports.push_back({.run = run});
    }
    RETURN_IF_ERROR(backend_.hub.Report(caller, session_, std::move(reports), std::move(nodes),
                                        /*durably=*/true));
  } else {
    RETURN_IF_ERROR(Connect(caller, executor, listed, std::move(nodes), std::move(reports)));
  }
  held_ = std::move(listed);
  return OkStatus();
}

Status Poller::Connect(const Caller& caller, const std::string& executor, const HeldRuns& listed,
                       logv1::NodesDeclared nodes, std::vector<RunReport> ends) {
  ExecutorHub::Introduction introduction{.executor = executor,
                                         .polls = true,
                                         .address = caller.local ? "the socket" : caller.address,
                                         .epoch = std::string(kPollerEpoch),
                                         .nodes = std::move(nodes),
                                         .runs = std::move(ends)};
  for (const auto& [run, held] : listed) introduction.runs.push_back({.run = run});
  ASSIGN_OR_RETURN(session_, backend_.hub.Connect(caller, std::move(introduction), nullptr));
  waiting_.clear();
  return OkStatus();
}

StatusOr<std::vector<RunReport>> Poller::TakeOrders() {
  ASSIGN_OR_RETURN(ExecutorHub::Work work,
                   backend_.hub.TakeWork(session_, std::numeric_limits<std::size_t>::max()));
  std::vector<RunReport> ends;
  absl::flat_hash_set<Id> withdrawn;
  for (Order& order : work.orders) {
    if (order.kind == Order::Kind::kStart) {
      waiting_.push_back(std::move(order));
    } else if (const auto held = held_.find(order.run); held != held_.end()) {
      held->second.unwanted = true;
    } else if (withdrawn.insert(order.run).second && order.kind == Order::Kind::kStop) {
      ends.push_back(InferredEnd(order.run, v1::CAUSE_STOPPED, "stopped before it started"));
    }
  }
  std::erase_if(waiting_, [&](const Order& order) {
    return withdrawn.contains(order.run) || held_.contains(order.run);
  });
  return ends;
}

Status Poller::AddLeases(std::size_t most, const logv1::NodesDeclared& nodes, Replies& replies,
                         std::vector<RunReport>& ends) {
  const auto rest = waiting_.begin() + static_cast<std::ptrdiff_t>(std::min(most, waiting_.size()));
  const std::vector<Order> starts(waiting_.begin(), rest);
  if (starts.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const std::vector<linkv1::Orders> messages,
                   DescribeOrders(backend_.views, starts));
  waiting_.erase(waiting_.begin(), rest);

  absl::flat_hash_map<std::string, const logv1::Node*> by_key;
  for (const logv1::Node& node : nodes.nodes()) by_key[node.key()] = &node;
  const auto lease = [&](const linkv1::Orders& orders, const linkv1::Assignment& assignment,
                         Id run) -> Status {
    const auto node = by_key.find(assignment.node());
    if (node == by_key.end()) return NotFound("its node has left the cluster");
    api::JobSubmitRequestItem job;
    if (!job.ParseFromString(orders.specs(static_cast<int>(assignment.spec())))) {
      return absl::DataLossError("its spec is damaged");
    }
    executorapi::LeaseStreamMessage message;
    ASSIGN_OR_RETURN(*message.mutable_lease(),
                     ToLease({job, assignment, run, *node->second}, options_));
    replies.push_back(message.SerializeAsString());
    return OkStatus();
  };
  for (const linkv1::Orders& orders : messages) {
    for (const linkv1::Order& order : orders.orders()) {
      const Id run = Id::FromBytes(order.run());
      if (const Status status = lease(orders, order.assignment(), run); status.ok()) {
        held_[run] = {};
      } else {
        const v1::Cause cause =
            absl::IsNotFound(status) ? v1::CAUSE_RETURNED : v1::CAUSE_FAILED_TO_START;
        ends.push_back(InferredEnd(run, cause, std::string(Message(status))));
      }
    }
  }
  return OkStatus();
}

}  // namespace armada
