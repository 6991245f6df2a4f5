// The engine and its scheduler on one thread, with 10,000 nodes and 100 queues. Times include
// applying the events and encoding them for the log, but not the disk.
//
// Usage: scheduler_bench [plain|mixed|preemption|gangs|distinct]...     (default: all)

#include <malloc.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <map>
#include <random>

#include "core/base/check.h"
#include "core/engine/engine.h"

namespace armada {
namespace {

constexpr int kNodes = 10'000;
constexpr int kQueues = 100;
constexpr int kShapes = 400;
constexpr std::size_t kMillion = 1'000'000;
constexpr std::int64_t kGi = std::int64_t{1} << 30U;
constexpr std::size_t kRounds = 200;
constexpr SessionId kSession = 1;

double SecondsOf(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double HeapBytes() {
  const struct mallinfo2 info = mallinfo2();
  return static_cast<double>(info.uordblks + info.hblkhd);
}

void Print(std::string_view what, const std::string& figure) {
  std::puts(fmt::format("  {:<52}{}", what, figure).c_str());
  std::fflush(stdout);
}

void AddAmount(google::protobuf::RepeatedPtrField<logv1::Amount>& to, const char* resource,
               std::int64_t amount) {
  logv1::Amount& added = *to.Add();
  added.set_resource(resource);
  added.set_amount(amount);
}

void AddLabel(google::protobuf::RepeatedPtrField<logv1::Label>& to, const char* key, int value) {
  logv1::Label& added = *to.Add();
  added.set_key(key);
  added.set_value(std::to_string(value));
}

// From half a cpu to 4, and from 1Gi to 13Gi. One in five is tied to a zone; one in forty has a
// gpu.
logv1::Shape ShapeOf(int index) {
  constexpr std::array kCpus = {500, 500, 500, 500, 750, 750, 1000, 1000, 1000, 1000, 4000};
  logv1::Shape shape;
  AddAmount(*shape.mutable_requests(), "cpu", kCpus[index % kCpus.size()]);
  AddAmount(*shape.mutable_requests(), "memory", kGi + (index * kGi / 32));
  if (index % 5 == 0) AddLabel(*shape.mutable_node_selector(), "zone", index % 3);
  if (index % 40 == 1) {
    AddAmount(*shape.mutable_requests(), "nvidia.com/gpu", 1);
    shape.add_tolerations()->set_key("gpu");
  }
  return shape;
}

struct Workload {
  int preemptible_shapes = 0;
  bool distinct = false;  // Every job asks for another amount of memory.
  int gang_size = 0;      // Half of the gangs must stay within a rack.
  int first_queue = 0;
  int queues = kQueues;
};

class Cluster {
 public:
  Cluster() : engine_(JobDb(), MakeFairScheduler(), 1) {
    engine_.SetTime(now_);
    logv1::NodesDeclared nodes;
    for (int i = 0; i < kNodes; ++i) {
      logv1::Node& node = *nodes.add_nodes();
      node.set_key(std::to_string(i));
      AddAmount(*node.mutable_capacity(), "cpu", 32'000);
      AddAmount(*node.mutable_capacity(), "memory", 256 * kGi);
      AddLabel(*node.mutable_labels(), "rack", i / 40);
      AddLabel(*node.mutable_labels(), "zone", i / 40 % 3);
      if (i % 20 != 0) continue;
      AddAmount(*node.mutable_capacity(), "nvidia.com/gpu", 8);
      node.add_taints()->set_key("gpu");
    }
    engine_.DeclareNodes(nodes);
    engine_.runs().Connect({.session = kSession, .epoch = "boot"});
    for (int i = 0; i < kQueues; ++i) {
      logv1::QueueUpserted queue;
      queue.set_name(fmt::format("q{}", i));
      queue.set_priority_factor(1 + (i % 2));
      engine_.UpsertQueue(queue);
    }
    engine_.TakeOutput();
  }

  std::size_t queued() const { return engine_.db().jobs().size() - engine_.db().runs().size(); }
  std::size_t placements() const { return placements_; }
  std::size_t preemptions() const { return preemptions_; }

  void Submit(const Workload& workload, std::size_t jobs) {
    constexpr std::size_t kJobsPerSubmit = 2000;
    for (std::size_t done = 0; done < jobs; done += kJobsPerSubmit) {
      Submission submission;
      logv1::JobsSubmitted& group = submission.groups.emplace_back();
      group.set_queue(fmt::format("q{}", workload.first_queue + (submits_++ % workload.queues)));
      FillGroup(workload, std::min(kJobsPerSubmit, jobs - done), group);
      const Admission admission = engine_.Check(submission);
      CHECK(admission.rejections.empty(), "{}", admission.rejections.front().reason);
      engine_.Submit(std::move(submission), admission);
      engine_.TakeOutput();
    }
  }

  // Rounds, until there is nothing left to do. Preempted runs stop at once.
  void Schedule() {
    for (bool again = true; again;) {
      again = engine_.Schedule(/*may_lease_ahead=*/false);
      std::vector<RunReport> stopped;
      for (const Order& order : engine_.TakeOutput().orders) {
        if (order.kind == Order::Kind::kStop)
          stopped.push_back(Ended(order.run, v1::CAUSE_STOPPED));
        if (order.kind == Order::Kind::kStart) started_.push_back(order.run);
        placements_ += order.kind == Order::Kind::kStart ? 1 : 0;
      }
      engine_.runs().Report(kSession, stopped);
      preemptions_ += stopped.size();
      again = again || !stopped.empty();
    }
  }

  // The median and the worst of many times: 100 runs end, and the room is filled again.
  std::pair<double, double> TimeRounds() {
    std::vector<double> times;
    while (times.size() < kRounds) {
      engine_.SetTime(now_ += std::chrono::seconds(1));
      std::vector<RunReport> reports;
      while (reports.size() < 100) {
        std::swap(started_[random_() % started_.size()], started_.back());
        if (engine_.db().FindJobOfRun(started_.back())) {
          reports.push_back(Ended(started_.back(), v1::CAUSE_EXITED));
        }
        started_.pop_back();
      }
      times.push_back(SecondsOf([&] {
        engine_.runs().Report(kSession, reports);
        Schedule();
      }));
    }
    std::ranges::sort(times);
    return {times[times.size() / 2], times.back()};
  }

 private:
  static RunReport Ended(Id run, v1::Cause cause) {
    v1::Outcome outcome;
    outcome.set_cause(cause);
    return {.run = run, .outcome = outcome};
  }

  void FillGroup(const Workload& workload, std::size_t jobs, logv1::JobsSubmitted& group) {
    std::map<int, int> specs;
    int kind = 0;
    for (std::size_t i = 0; i < jobs; ++i, ++jobs_) {
      const std::size_t size = std::max(workload.gang_size, 1);
      if (i % size == 0) kind = static_cast<int>(random_() % kShapes);
      if (workload.distinct || !specs.contains(kind)) {
        specs[kind] = group.specs_size();
        group.add_specs()->set_shape(group.shapes_size());
        logv1::Shape& shape = *group.add_shapes() = ShapeOf(kind);
        if (kind * 7 % kShapes < workload.preemptible_shapes)
          shape.set_priority_class("armada-preemptible");
        logv1::Amount& memory = *shape.mutable_requests(1);
        if (workload.distinct) memory.set_amount(memory.amount() + jobs_);
      }
      logv1::JobsSubmitted::Job& job = *group.add_jobs();
      job.set_spec(specs[kind]);
      if (workload.gang_size == 0) continue;
      job.mutable_gang()->set_id(std::to_string(jobs_ / workload.gang_size));
      job.mutable_gang()->set_cardinality(workload.gang_size);
      if (i / size % 2 == 0) job.mutable_gang()->set_uniformity_label("rack");
    }
  }

  Engine engine_;
  Time now_ = FromMicros(1'700'000'000'000'000);
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): runs must be alike.
  std::vector<Id> started_;
  int submits_ = 0;
  std::int64_t jobs_ = 0;
  std::size_t placements_ = 0;
  std::size_t preemptions_ = 0;
};

// Returns the median.
double ReportRounds(Cluster& cluster) {
  const std::string what = fmt::format("a round after 100 ends, {} queued", cluster.queued());
  const std::size_t before = cluster.preemptions();
  const auto [median, worst] = cluster.TimeRounds();
  Print(what, fmt::format("{:.2f} ms (worst {:.1f} ms; {} preemptions a round)", median * 1000,
                          worst * 1000, (cluster.preemptions() - before) / kRounds));
  return median;
}

// Returns the median time of a round with a million jobs queued.
double FillAndChurn(const Workload& workload) {
  Cluster cluster;
  const double before = HeapBytes();
  Print("submit 1000000 jobs",
        fmt::format("{:.2f} s", SecondsOf([&] { cluster.Submit(workload, kMillion); })));
  Print("memory for each queued job", fmt::format("{:.0f} B", (HeapBytes() - before) / kMillion));
  const double fill = SecondsOf([&] { cluster.Schedule(); });
  Print(fmt::format("fill the empty cluster, {} placements", cluster.placements()),
        fmt::format("{:.2f} s", fill));
  cluster.Submit(workload, kMillion - cluster.queued());
  cluster.Schedule();
  return ReportRounds(cluster);
}

void CompareDepths(const Workload& workload) {
  const double deep = FillAndChurn(workload);
  Cluster cluster;
  cluster.Submit(workload, 400'000);
  cluster.Schedule();
  const double shallow = ReportRounds(cluster);
  Print("the deeper queue's round over the shallower's", fmt::format("{:.2f}x", deep / shallow));
}

// Half of the queues fill the cluster with preemptible jobs, and then the others arrive.
void HeavyPreemption() {
  Workload workload{.preemptible_shapes = kShapes};
  Cluster cluster;
  workload.queues = kQueues / 2;
  cluster.Submit(workload, kMillion / 2);
  cluster.Schedule();
  workload.first_queue = kQueues / 2;
  cluster.Submit(workload, kMillion - cluster.queued());
  const std::size_t before = cluster.placements();
  const double time = SecondsOf([&] { cluster.Schedule(); });
  Print(fmt::format("{} preemptions for {} placements", cluster.preemptions(),
                    cluster.placements() - before),
        fmt::format("{:.2f} s", time));
  ReportRounds(cluster);
}

}  // namespace
}  // namespace armada

int main(int argc, char** argv) {
  const std::vector<std::pair<std::string, std::function<void()>>> scenarios = {
      {"plain", [] { armada::CompareDepths({}); }},
      {"mixed", [] { armada::CompareDepths({.preemptible_shapes = armada::kShapes / 2}); }},
      {"preemption", armada::HeavyPreemption},
      {"gangs", [] { armada::FillAndChurn({.gang_size = 8}); }},
      {"distinct", [] { armada::FillAndChurn({.distinct = true}); }}};
  const std::vector<std::string_view> chosen(argv + 1, argv + argc);
  for (const std::string_view name : chosen) {
    if (std::ranges::any_of(scenarios, [&](const auto& known) { return known.first == name; }))
      continue;
    std::fputs("usage: scheduler_bench [plain|mixed|preemption|gangs|distinct]...\n", stderr);
    return 2;
  }
  for (const auto& [name, run] : scenarios) {
    if (!chosen.empty() && std::ranges::count(chosen, name) == 0) continue;
    std::puts(name.c_str());
    run();
  }
}
