#include "test_cluster.h"

#include <algorithm>
#include <numeric>

#include "core/base/check.h"

namespace armada {
namespace {

using Amounts = google::protobuf::RepeatedPtrField<logv1::Amount>;
using Labels = google::protobuf::RepeatedPtrField<logv1::Label>;

void SetAmounts(const auto& from, Amounts& amounts) {
  std::map<std::string, int> all = from.others;
  all.insert({{"cpu", from.cpus * 1000}, {"memory", from.memory}});
  for (const auto& [resource, value] : all) {
    if (value == 0) continue;
    logv1::Amount& amount = *amounts.Add();
    amount.set_resource(resource);
    amount.set_amount(value);
  }
}

void SetLabels(const std::map<std::string, std::string>& from, Labels& labels) {
  for (const auto& [key, value] : from) {
    logv1::Label& label = *labels.Add();
    label.set_key(key);
    label.set_value(value);
  }
}

logv1::JobsHeld HoldOf(const TestJobs& jobs) {
  logv1::JobsHeld hold;
  logv1::JobsHeld::Block& block = *hold.add_blocks();
  block.mutable_jobs()->set_first(kOwnJobs);
  block.mutable_jobs()->set_count(jobs.count);
  block.set_limit(jobs.max_running);
  if (jobs.after.empty()) return hold;
  Condition& condition = *hold.add_conditions();
  condition.set_rule(jobs.rule);
  condition.set_pending(jobs.after.size());
  for (const JobNumber parent : jobs.after) AppendJobs(parent, 1, *condition.mutable_awaited());
  return hold;
}

}  // namespace

Policy TestPolicy() {
  Policy policy;
  policy.classes["low"] = {.priority = 500, .preemptible = true};
  policy.classes["high"] = {.priority = 2000, .preemptible = true};
  return policy;
}

TestCluster::TestCluster(const std::vector<TestNode>& nodes, std::unique_ptr<Scheduler> scheduler)
    : engine_(std::make_unique<Engine>(JobDb(), std::move(scheduler), 0)) {
  engine_->SetTime(now_);
  DeclareNodes(nodes);
  Connect("boot");
  Round();
}

void TestCluster::DeclareNodes(const std::vector<TestNode>& nodes, const std::string& executor) {
  engine_->DeclareNodes(NodesOf(nodes, executor));
}

logv1::NodesDeclared NodesOf(const std::vector<TestNode>& nodes, const std::string& executor) {
  logv1::NodesDeclared declared;
  declared.set_executor(executor);
  for (const TestNode& node : nodes) {
    const std::string name = fmt::format("node-{}", declared.nodes_size());
    logv1::Node& added = *declared.add_nodes();
    added.set_key(name);
    added.set_name(name);
    added.set_pool(node.pool);
    added.set_cordoned(node.cordoned);
    added.set_lacks(node.lacks);
    SetAmounts(TestNode{.cpus = node.foreign_cpus}, *added.mutable_foreign());
    if (!node.taint.empty()) added.add_taints()->set_key(node.taint);
    SetAmounts(node, *added.mutable_capacity());
    SetLabels(node.labels, *added.mutable_labels());
  }
  return declared;
}

void TestCluster::SetQueue(const std::string& name, double priority_factor, bool cordoned) {
  logv1::QueueUpserted queue;
  queue.set_name(name);
  queue.set_priority_factor(priority_factor);
  queue.set_cordoned(cordoned);
  engine_->UpsertQueue(queue);
}

std::vector<JobNumber> SubmitTo(Engine& engine, const TestJobs& jobs) {
  Submission submission;
  logv1::JobsSubmitted& group = submission.groups.emplace_back();
  group.set_queue(jobs.queue);
  group.add_specs();
  logv1::Shape& shape = *group.add_shapes();
  shape.set_priority_class(jobs.priority_class);
  shape.set_time_limit_s(jobs.time_limit_s);
  shape.set_retries(jobs.retries);
  shape.set_fail_fast(jobs.fail_fast);
  shape.set_needs(jobs.needs);
  if (jobs.route) *shape.mutable_route() = *jobs.route;
  if (!jobs.tolerates.empty()) shape.add_tolerations()->set_key(jobs.tolerates);
  SetAmounts(jobs, *shape.mutable_requests());
  SetLabels(jobs.selector, *shape.mutable_node_selector());
  for (int i = 0; i < jobs.count; ++i) {
    logv1::JobsSubmitted::Job& job = *group.add_jobs();
    job.set_priority(jobs.priority);
    if (jobs.gang.empty()) continue;
    job.mutable_gang()->set_id(jobs.gang);
    job.mutable_gang()->set_cardinality(jobs.cardinality);
    job.mutable_gang()->set_uniformity_label(jobs.uniformity);
  }
  if (jobs.max_running > 0 || !jobs.after.empty()) submission.holds.push_back(HoldOf(jobs));
  const Admission admission = engine.Check(submission);
  engine.Submit(std::move(submission), admission);
  std::vector<JobNumber> numbers(jobs.count);
  std::iota(numbers.begin(), numbers.end(), admission.first_job);
  return numbers;
}

void TestCluster::Pass(Duration time) { engine_->SetTime(now_ += time); }

void TestCluster::Connect(const std::string& epoch, std::vector<RunReport> runs) {
  engine_->runs().Connect({"test", ++session_, epoch, std::move(runs)});
}

void TestCluster::Report(const std::vector<RunReport>& reports) {
  engine_->runs().Report(session_, reports);
}

RunReport TestCluster::Started(JobNumber job) const {
  return {.run = db().runs().at(job).id, .started_us = ToMicros(now_)};
}

RunReport TestCluster::Exited(JobNumber job, int exit_code) const {
  return Exited(db().runs().at(job).id, exit_code);
}

RunReport TestCluster::Exited(Id run, int exit_code) {
  v1::Outcome outcome;
  outcome.set_cause(v1::CAUSE_EXITED);
  outcome.set_exit_code(exit_code);
  return {.run = run, .started_us = 1, .outcome = outcome};
}

RunReport TestCluster::Stopped(JobNumber job) const {
  RunReport report = Exited(job, 143);
  report.outcome->set_cause(v1::CAUSE_STOPPED);
  return report;
}

std::vector<JobNumber> TestCluster::Settle() {
  std::vector<JobNumber> preempted;
  for (Round(false); !db().preemptions().empty(); Round(false)) {
    std::map<JobNumber, RunReport> reports;
    for (const auto& [job, unused] : db().preemptions()) reports[job] = Stopped(job);
    for (const auto& [job, report] : reports) {
      preempted.push_back(job);
      Report({report});
    }
  }
  return preempted;
}

std::vector<Order> TestCluster::Round(bool may_lease_ahead) {
  while (engine_->Schedule(may_lease_ahead)) {
  }
  Output output = engine_->TakeOutput();
  for (const std::string& bytes : output.records) {
    CHECK(log_.emplace_back().ParseFromString(bytes), "a record cannot be read");
  }
  return std::move(output.orders);
}

JobDb TestCluster::Replay() const {
  JobDb db;
  for (const logv1::Record& record : log_) {
    for (const logv1::Event& event : record.events()) db.Apply(event, FromMicros(record.time_us()));
  }
  return db;
}

void TestCluster::Crash(bool from_snapshot) {
  JobDb db = Replay();
  if (from_snapshot) {
    for (const std::string& bytes : std::exchange(db, {}).Snapshot()) {
      logv1::SnapshotPart part;
      CHECK(part.ParseFromString(bytes), "a snapshot cannot be read");
      db.Restore(part);
    }
  }
  engine_ =
      std::make_unique<Engine>(std::move(db), MakeFairScheduler(engine_->policy()), ++session_);
  engine_->SetTime(now_);
}

std::vector<JobNumber> TestCluster::Leased() const {
  std::vector<JobNumber> jobs;
  for (const auto& [job, run] : db().runs()) {
    if (!db().IsQueued(job) && !run.preempted) jobs.push_back(job);
  }
  std::ranges::sort(jobs);
  return jobs;
}

std::map<std::string, int> TestCluster::LeasedByQueue() const {
  std::map<std::string, int> counts;
  for (const JobNumber job : Leased()) ++counts[db().queues()[db().jobs().at(job).queue].name];
  return counts;
}

std::string TestCluster::EndOf(JobNumber job) const {
  std::string detail;
  for (const logv1::Record& record : log_) {
    for (const logv1::Event& event : record.events()) {
      if (event.has_run_ended() && event.run_ended().job() == job) {
        detail = v1::Cause_Name(event.run_ended().outcome().cause());
      }
      const logv1::JobsEnded& ended = event.jobs_ended();
      if (std::ranges::find(ended.jobs(), job) == ended.jobs().end()) continue;
      detail += ended.reason();
      return api::JobState_Name(ended.state()) + (detail.empty() ? "" : ": " + detail);
    }
  }
  return "";
}

std::vector<JobNumber> JobsOf(const std::vector<Order>& orders, Order::Kind kind) {
  std::vector<JobNumber> jobs;
  for (const Order& order : orders) {
    if (order.kind == kind) jobs.push_back(order.job);
  }
  return jobs;
}

}  // namespace armada
