#include "machine.h"

#include <utility>

namespace armada::faults {

void Machine::Connect() {
  plane_.orders.erase(session_);
  life_ = plane_.life();
  session_ = plane_.NewSession();
  plane_.orders[session_];
  reports_.clear();
  waiting_.clear();
  for (auto& [run, order] : running_) order.slot = 0;
  ExecutorState state{"local", session_, epoch_};
  for (const auto& [run, report] : records_) state.runs.push_back(report);
  plane_.Execute({[state](Engine& engine) {
    engine.runs().Connect(state);
    engine.DeclareNodes(NodesOf({{kCpus}}, "local"));
  }});
}

void Machine::TakeOrders(int count) {
  // What a dead daemon had sent is still read.
  std::deque<Order>& orders = plane_.orders[session_];
  for (; count > 0 && !orders.empty(); --count) {
    const Order order = orders.front();
    orders.pop_front();
    const bool known = records_.contains(order.run);
    std::erase_if(waiting_, [&](const Order& other) { return other.run == order.run; });
    if (order.kind == Order::Kind::kStart && !known) Start(order);
    if (order.kind == Order::Kind::kStartWhenFree && !known) waiting_.push_back(order);
    if (order.kind == Order::Kind::kRecall && !known) reports_.push_back({order.run, true});
    if (order.kind == Order::Kind::kForget) records_.erase(order.run);
    if (order.kind == Order::Kind::kStop && running_.contains(order.run))
      stopping_.insert(order.run);
  }
  if (life_ != plane_.life()) Connect();
}

void Machine::SendReports() {
  if (reports_.empty() || life_ != plane_.life()) return;
  plane_.Execute({[session = session_, reports = std::exchange(reports_, {})](Engine& engine) {
    engine.runs().Report(session, reports);
  }});
}

void Machine::Start(const Order& order) {
  const Plane::StoredJob& job = plane_.stored(order.job);
  referee_.OnPlaced(order.run, job.origin, plane_.name(), job.cpus, kCpus);
  referee_.OnStarted(order.run);
  running_[order.run] = order;
  reports_.push_back(records_[order.run] = {.run = order.run, .started_us = 1});
}

void Machine::EndARun() {
  if (running_.empty()) return;
  const Id run = dice_.AnyOf(running_)->first;
  if (stopping_.erase(run) > 0) {
    RunReport report{.run = run, .started_us = 1};
    report.outcome.emplace().set_cause(v1::CAUSE_STOPPED);
    return End(run, report);
  }
  if (!referee_.MustBeStopped(run)) End(run, TestCluster::Exited(run, dice_.OneIn(4) ? 1 : 0));
}

void Machine::End(Id run, const RunReport& report) {
  const std::uint32_t slot = running_.extract(run).mapped().slot;
  const v1::Outcome outcome = report.outcome.value_or(v1::Outcome());
  referee_.OnGone(run, outcome.cause() == v1::CAUSE_EXITED && outcome.exit_code() == 0);
  reports_.push_back(records_[run] = report);
  if (waiting_.empty() || waiting_.front().slot != slot) return;
  referee_.Count("leases ahead taken");
  Start(waiting_.front());
  waiting_.pop_front();
}

void Machine::LosePower() {
  for (const auto& [run, order] : std::exchange(running_, {})) referee_.OnGone(run, false);
  epoch_ += "+";
  records_.clear();
  waiting_.clear();
  plane_.orders[session_].clear();
}

}  // namespace armada::faults
