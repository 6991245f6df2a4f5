#include "executor.h"

#include <utility>

namespace armada::faults {
namespace {

constexpr Duration kLease = std::chrono::hours(1);

std::vector<RunReport> ReportsOf(
    const google::protobuf::RepeatedPtrField<linkv1::RunReport>& runs) {
  std::vector<RunReport> reports;
  for (const linkv1::RunReport& run : runs) {
    RunReport& report = reports.emplace_back(Id::FromBytes(run.run()), false, run.started_us());
    if (run.has_outcome()) report.outcome = run.outcome();
    if (run.has_detail()) report.detail = run.detail();
  }
  // A Hello lists them as a hash table has them, which differs from one process to the next.
  std::ranges::stable_sort(reports, {}, &RunReport::run);
  return reports;
}

linkv1::Order OnTheWire(const Order& order) {
  linkv1::Order sent;
  sent.set_kind(order.kind == Order::Kind::kStart  ? linkv1::Order::START
                : order.kind == Order::Kind::kStop ? linkv1::Order::STOP
                                                   : linkv1::Order::FORGET);
  sent.set_run(order.run.Bytes());
  sent.mutable_assignment()->set_job(order.job);
  sent.mutable_assignment()->set_node(order.node_key);
  return sent;
}

}  // namespace

void JoinedExecutor::Connect() {
  const SessionId earlier = std::exchange(last_session_, plane_.NewSession());
  life_ = plane_.life();
  connected_ = true;
  plane_.orders[last_session_];
  linkv1::Hello hello;
  table_.BeginSession(hello, /*max_bytes=*/1U << 20U);
  const ExecutorState state{name_, last_session_, "cluster", ReportsOf(hello.runs()), false};
  plane_.Execute({.run =
                      [earlier, state](Engine& engine) {
                        engine.runs().Disconnect(earlier);
                        engine.DeclareNodes(NodesOf({{kCpus}, {kCpus}}, state.executor));
                        engine.runs().Connect(state);
                      },
                  .on_reply =
                      [this, session = last_session_] {
                        welcomed_ = connected_ && session == last_session_;
                      }});
}

void JoinedExecutor::TakeOrders(int count) {
  if (!connected_) {
    if (dice_.OneIn(4)) Connect();
    return;
  }
  linkv1::Orders taken;
  for (auto& orders = plane_.orders[last_session_]; welcomed_ && count > 0 && !orders.empty();
       --count) {
    *taken.add_orders() = OnTheWire(orders.front());
    if (!dice_.OneIn(10)) orders.pop_front();
  }
  table_.Sift(taken, dice_.wall());
  to_obey_.insert(to_obey_.end(), taken.orders().begin(), taken.orders().end());
  if (life_ != plane_.life()) Cut();
}

void JoinedExecutor::SendReports() {
  if (!welcomed_ || !table_.HasNews()) return;
  linkv1::Reports reports;
  table_.TakeNews(reports, dice_.Below(200));
  Deliver(sent_.emplace_back(last_session_, ReportsOf(reports.runs())));
}

void JoinedExecutor::RepeatAReport() {
  if (sent_.empty()) return;
  referee_.Count("reports repeated");
  Deliver(*dice_.AnyOf(sent_));
}

void JoinedExecutor::Deliver(const Sent& sent) {
  plane_.Execute({[sent](Engine& engine) { engine.runs().Report(sent.session, sent.reports); }});
}

void JoinedExecutor::Cut() {
  if (!std::exchange(connected_, false)) return;
  welcomed_ = false;
  table_.EndSession();
  plane_.orders.erase(last_session_);
  if (dice_.OneIn(2)) return;
  plane_.Execute(
      {[session = last_session_](Engine& engine) { engine.runs().Disconnect(session); }});
}

void JoinedExecutor::Restart() {
  Cut();
  to_obey_.clear();
  std::vector<linkv1::RunReport> found;
  found.reserve(pods_.size());
  for (const auto& [run, pod] : pods_) found.push_back(pod);
  table_ = {};
  table_.Reset(std::move(found));
}

void JoinedExecutor::PassTheLease() {
  if (connected_) return;
  linkv1::Orders stops = table_.Lapse(dice_.wall(), kLease);
  std::ranges::sort(*stops.mutable_orders(), {}, [](const auto& order) { return order.run(); });
  if (!stops.orders().empty()) referee_.Count("leases passed");
  to_obey_.insert(to_obey_.end(), stops.orders().begin(), stops.orders().end());
  ObeyAll();
  for (const Id run : std::exchange(stopping_, {})) {
    if (pods_.contains(run)) End(pods_[run], v1::CAUSE_STOPPED);
  }
  if (dice_.OneIn(3)) return;
  plane_.Execute({[this, session = last_session_](Engine& engine) {
    engine.runs().Disconnect(session);
    engine.runs().Expire(name_, kLease);
  }});
}

void JoinedExecutor::ObeyAll() {
  for (const linkv1::Order& order : std::exchange(to_obey_, {})) Obey(order);
}

void JoinedExecutor::Obey(const linkv1::Order& order) {
  const Id run = Id::FromBytes(order.run());
  if (order.kind() == linkv1::Order::FORGET) {
    pods_.erase(run);
  } else if (order.kind() == linkv1::Order::STOP) {
    if (pods_.contains(run)) stopping_.insert(run);
  } else {
    const Plane::StoredJob& job = plane_.stored(order.assignment().job());
    referee_.OnPlaced(run, job.origin, name_ + "/" + order.assignment().node(), job.cpus, kCpus);
    linkv1::RunReport& report = pods_[run];
    report.set_run(order.run());
    report.mutable_detail()->set_pod_uid("uid");
    table_.Add(report);
  }
}

void JoinedExecutor::AdvanceAPod() {
  if (!dice_.OneIn(3)) ObeyAll();
  if (pods_.empty()) return;
  auto& [run, pod] = *dice_.AnyOf(pods_);
  if (stopping_.erase(run) > 0) return End(pod, v1::CAUSE_STOPPED);
  if (pod.has_outcome() || referee_.MustBeStopped(run)) return;
  if (pod.started_us() != 0) return End(pod, v1::CAUSE_EXITED);
  if (dice_.OneIn(8)) return End(pod, v1::CAUSE_RETURNED);
  referee_.OnStarted(run);
  pod.set_started_us(1);
  table_.Add(pod);
}

void JoinedExecutor::End(linkv1::RunReport& pod, v1::Cause cause) {
  if (pod.has_outcome()) return;
  v1::Outcome& outcome = *pod.mutable_outcome();
  outcome.set_cause(cause);
  outcome.set_exit_code(cause == v1::CAUSE_EXITED && !dice_.OneIn(4) ? 0 : 1);
  outcome.set_ended_us(ToMicros(dice_.wall()));
  referee_.OnGone(Id::FromBytes(pod.run()), outcome.exit_code() == 0);
  table_.Add(pod);
}

}  // namespace armada::faults
