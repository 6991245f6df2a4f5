// Seeded random clusters under the real engine. A failure names its seed.

#include <algorithm>
#include <cstdlib>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "reference_scheduler.h"
#include "test_cluster.h"

namespace armada {
namespace {

// ARMADA_SEEDS=100 runs a hundred times as many.
unsigned Seeds(unsigned usual) {
  const char* times = std::getenv("ARMADA_SEEDS");
  return usual * (times != nullptr ? std::stoul(times) : 1);
}

// What the seeds came to, so that a test cannot pass by never meeting a case.
using Tally = std::map<std::string, int>;

std::vector<JobNumber> WithItsGang(const JobDb& db, JobNumber job) {
  const JobNumber gang = db.jobs().at(job).gang;
  return gang != 0 ? db.gang(gang).members : std::vector{job};
}

std::string Describe(const Plan& plan) {
  std::string text;
  for (const auto& [job, node, away] : plan.placements) {
    text += fmt::format("{} on {}{}\n", job, node, away ? fmt::format(" away at {}", *away) : "");
  }
  for (const auto& [job, taker, ground] : plan.preemptions) {
    text += fmt::format("{} out for {} on ground {}\n", job, taker, static_cast<int>(ground));
  }
  return text;
}

// The real scheduler, with each of its plans checked.
class CheckedScheduler final : public Scheduler {
 public:
  CheckedScheduler(Policy policy, Tally& tally)
      : real_(MakeFairScheduler(std::move(policy))), tally_(tally) {}

  Plan Schedule(const View& view) override {
    Plan plan = real_->Schedule(view);
    if (!policy().reservation.enabled) {
      EXPECT_EQ(Describe(plan), Describe(reference_.Schedule(view, policy())));
    }
    CheckProperties(view.db, plan);
    return plan;
  }

  const Policy& policy() const override { return real_->policy(); }
  void SetPolicy(Policy policy) override { real_->SetPolicy(std::move(policy)); }
  std::vector<JobNumber> NextInLine(const View& view, NodeId node, std::size_t limit) override {
    return real_->NextInLine(view, node, limit);
  }
  std::optional<std::string> WhyNever(const JobDb& db, const Demand& demand) override {
    return real_->WhyNever(db, demand);
  }
  bool MayUse(const JobDb& db, ShapeId shape, PoolId pool) override {
    return real_->MayUse(db, shape, pool);
  }
  std::vector<QueueShare> Shares(const View& view) override { return real_->Shares(view); }
  std::string WhyWaiting(const View& v, JobNumber job) override {
    return real_->WhyWaiting(v, job);
  }
  std::string SchedulingReport(const View& view) override { return real_->SchedulingReport(view); }
  std::string QueueReport(const View& v, QueueId id) override { return real_->QueueReport(v, id); }
  std::string JobReport(const View& v, JobNumber job) override { return real_->JobReport(v, job); }

 private:
  void CheckProperties(const JobDb& db, const Plan& plan) {
    const auto requests = [&](JobNumber job) { return db.shape(db.jobs().at(job).shape).requests; };
    std::vector<Resources> load;
    load.reserve(db.nodes().size());
    for (const Node& node : db.nodes()) load.push_back(node.allocated);
    std::set<JobNumber> placed;
    for (const Plan::Placement& placement : plan.placements) {
      EXPECT_TRUE(placed.insert(placement.job).second) << "job " << placement.job << " twice";
      load[placement.node] += requests(placement.job);
      ++tally_[placement.away_priority ? "guests" : "placements"];
    }
    for (const JobNumber job : placed) {
      for (const JobNumber member : WithItsGang(db, job)) EXPECT_TRUE(placed.contains(member));
      if (db.jobs().at(job).gang != 0) ++tally_["gang placements"];
    }
    for (const Plan::Preemption& preemption : plan.preemptions) {
      EXPECT_TRUE(db.shape(db.jobs().at(preemption.job).shape).preemptible);
      EXPECT_TRUE(placed.contains(preemption.for_job));
      for (const JobNumber job : WithItsGang(db, preemption.job)) {
        load[db.runs().at(job).node] -= requests(job);
      }
      ++tally_[fmt::format("preemptions on ground {}", static_cast<int>(preemption.ground))];
      if (db.jobs().at(preemption.job).gang != 0) ++tally_["gang preemptions"];
    }

    const auto bearable = [&](const std::vector<Resources>& loads) {
      return std::ranges::equal(db.nodes(), loads, &Node::Bears);
    };
    EXPECT_TRUE(bearable(load)) << "a node is overfilled";
    for (const Plan::Preemption& preemption : plan.preemptions) {
      std::vector<Resources> with = load;
      for (const JobNumber job : WithItsGang(db, preemption.job)) {
        with[db.runs().at(job).node] += requests(job);
      }
      EXPECT_FALSE(bearable(with)) << "job " << preemption.job << " could have stayed";
    }
  }

  std::unique_ptr<Scheduler> real_;
  ReferenceScheduler reference_;
  Tally& tally_;
};

class RandomCluster {
 public:
  struct Options {
    int most_nodes = 6;
    int most_jobs_at_once = 6;
    bool reservations = false;
    bool rate_limits = true;
  };

  RandomCluster(unsigned seed, const Options& options, Tally& tally)
      : random_(seed),
        options_(options),
        pools_(OneIn(3) ? 2 : 1),
        nodes_(RandomNodes()),
        cluster_(nodes_, std::make_unique<CheckedScheduler>(RandomPolicy(), tally)) {
    for (const char* name : {"c", "a", "d", "b"}) SetQueue(name, /*cordoned=*/false);
  }

  TestCluster& cluster() { return cluster_; }

  TestJobs RandomJobs() {
    TestJobs jobs{.count = 1 + Below(options_.most_jobs_at_once),
                  .queue = AnyQueue(),
                  .cpus = Pick({1, 1, 1, 2, 3, 5}),
                  .memory = Pick({0, 1, 2, 6}),
                  .priority = Pick({0U, 0U, 1U, 2U}),
                  .priority_class = Pick({"armada-preemptible", "armada-preemptible",
                                          "armada-preemptible", "armada-default", "low", "high"}),
                  .tolerates = OneIn(5) ? "gpu" : "",
                  .time_limit_s = Pick({0, 0, 5}),
                  .retries = OneIn(3) ? 1U : 0U};
    if (OneIn(8)) jobs.others["nvidia.com/gpu"] = 1;
    if (OneIn(10)) jobs.others["licence"] = 1 + Below(2);
    if (OneIn(6)) jobs.selector["zone"] = Pick({"x", "y"});
    if (pools_ > 1 && OneIn(2)) jobs.selector[std::string(kPoolLabel)] = Pick({"p0", "p1"});
    return jobs;
  }

  // One or two kinds of member.
  std::vector<TestJobs> RandomGang() {
    TestJobs first = RandomJobs();
    first.count = 2;
    first.gang = fmt::format("g{}", ++gangs_);
    first.cardinality = 2 + Below(3);
    first.uniformity = OneIn(2) ? "zone" : "";
    first.retries = 0;
    TestJobs rest = first;
    rest.count = static_cast<int>(first.cardinality) - 2;
    rest.cpus = Pick({1, 2});
    return rest.count == 0 ? std::vector{first} : std::vector{first, rest};
  }

  void Step() {
    cluster_.Pass(std::chrono::seconds(1));
    for (int submits = Below(3); submits > 0; --submits) {
      for (const TestJobs& jobs : OneIn(4) ? RandomGang() : std::vector{RandomJobs()}) {
        cluster_.Submit(jobs);
      }
    }
    const std::vector<JobNumber> any = {1 + (random_() % (cluster_.db().last_job() + 1))};
    if (OneIn(6)) cluster_.engine().Reprioritize(any, Below(3), "user");
    if (OneIn(10)) cluster_.engine().Cancel(any, "user", "");
    if (OneIn(5)) {
      const std::vector<JobNumber> leased = cluster_.Leased();
      if (!leased.empty())
        cluster_.engine().Preempt({&leased[random_() % leased.size()], 1}, "user", "");
    }
    if (OneIn(15)) SetQueue(AnyQueue(), /*cordoned=*/OneIn(2));
    if (OneIn(15)) {
      nodes_[Below(static_cast<int>(nodes_.size()))].cordoned ^= true;
      cluster_.DeclareNodes(nodes_);
    }
    Round();

    // Some runs end, and some that were told to stop take their time.
    for (const JobNumber job : std::set(started_)) {
      const Run& run = cluster_.db().runs().at(job);
      const bool stopping = run.preempted || run.cancel_requested;
      if (!OneIn(stopping ? 2 : 8)) continue;
      started_.erase(job);
      cluster_.Report({stopping ? cluster_.Stopped(job) : cluster_.Exited(job, Below(2))});
    }
  }

  // What has been told to start must fit beside what has not yet stopped, and gangs start whole.
  void Round() {
    const JobDb& db = cluster_.db();
    const std::vector<JobNumber> starts = JobsOf(cluster_.Round(false), Order::Kind::kStart);
    for (const JobNumber job : starts) EXPECT_TRUE(started_.insert(job).second);
    std::vector<Resources> load(db.nodes().size());
    for (const JobNumber job : started_) {
      load[db.runs().at(job).node] += db.shape(db.jobs().at(job).shape).requests;
    }
    EXPECT_TRUE(std::ranges::equal(db.nodes(), load, &Node::Bears));
    for (const JobNumber job : starts) {
      for (const JobNumber member : WithItsGang(db, job)) EXPECT_TRUE(started_.contains(member));
    }
    if (!db.preemptions().empty()) return;
    for (const JobNumber job : cluster_.Leased()) EXPECT_TRUE(started_.contains(job)) << job;
  }

  int Below(int bound) { return static_cast<int>(random_() % bound); }
  bool OneIn(int odds) { return Below(odds) == 0; }

 private:
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return std::data(choices)[Below(static_cast<int>(choices.size()))];
  }

  const char* AnyQueue() { return Pick({"a", "b", "c", "d"}); }

  void SetQueue(const std::string& name, bool cordoned) {
    logv1::QueueUpserted queue;
    queue.set_name(name);
    queue.set_priority_factor(Pick({1, 1, 2, 3}));
    queue.set_cordoned(cordoned);
    if (OneIn(6)) {
      logv1::QueueUpserted::Limit& limit = *queue.add_limits();
      limit.set_priority_class("armada-preemptible");
      limit.set_pool(Pick({"", "p0"}));
      limit.set_resource(Pick({"cpu", "memory"}));
      limit.set_fraction(Pick({0.25, 0.75}));
    }
    cluster_.engine().UpsertQueue(queue);
  }

  std::vector<TestNode> RandomNodes() {
    std::vector<TestNode> nodes(1 + Below(options_.most_nodes));
    for (TestNode& node : nodes) {
      node = {.cpus = Pick({2, 4, 6, 8}),
              .memory = Pick({8, 12, 20}),
              .pool = fmt::format("p{}", Below(pools_)),
              .taint = OneIn(5) ? "gpu" : ""};
      if (!OneIn(8)) node.labels["zone"] = Pick({"x", "y"});
      node.others["nvidia.com/gpu"] = OneIn(3) ? 2 : 0;
      node.others["pods"] = OneIn(5) ? 3 : 0;
    }
    return nodes;
  }

  Policy RandomPolicy() {
    Policy policy = TestPolicy();
    policy.reservation = {options_.reservations, std::chrono::seconds(1), std::chrono::seconds(4)};
    policy.protected_fraction = Pick({1.0, 1.0, 0.0, 0.5, 1.5});
    policy.floating["licence"] = {{"p0", 4}, {"p1", 2}};
    if (OneIn(4)) policy.fairness_resources.emplace_back("licence");
    if (OneIn(4)) policy.packing_resources = {"memory", "cpu"};
    if (OneIn(2)) policy.pools = {{"p1", {"p0"}}, {"p0", {"p1"}, Pick({0.0, 1.0})}};
    if (OneIn(5)) policy.classes["high"].limit_per_queue["cpu"] = 0.5;
    if (OneIn(8)) policy.classes["high"].limit_per_queue_by_pool["p0"]["cpu"] = 0.25;
    if (OneIn(2)) {
      logv1::Toleration gpu;
      gpu.set_key("gpu");
      policy.classes["armada-preemptible"].away = {{Pick({100, 1000}), {gpu}}};
    }
    if (OneIn(10)) policy.most_per_round["cpu"] = 0.25;
    if (options_.rate_limits && OneIn(8)) policy.rate = {.per_second = 2, .burst = 5};
    if (options_.rate_limits && OneIn(8)) policy.rate_per_queue = {.per_second = 1, .burst = 3};
    return policy;
  }

  std::mt19937 random_;
  Options options_;
  int pools_;
  std::vector<TestNode> nodes_;
  TestCluster cluster_;
  int gangs_ = 0;
  std::set<JobNumber> started_;
};

void RunWorlds(unsigned seeds, int steps, const RandomCluster::Options& options,
               int least_of_each) {
  Tally tally;
  for (unsigned seed = 0; seed < Seeds(seeds) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    RandomCluster world(seed, options, tally);
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) world.Step();
    world.Round();

    TestCluster& cluster = world.cluster();
    const View view = cluster.engine().runs().view();
    Scheduler& scheduler = cluster.engine().scheduler();
    EXPECT_FALSE(scheduler.SchedulingReport(view).empty());
    EXPECT_FALSE(scheduler.QueueReport(view, 0).empty());
    if (!view.db.jobs().empty()) {
      EXPECT_FALSE(scheduler.JobReport(view, view.db.jobs().begin()->first).empty());
    }
    const std::vector<std::string> live = cluster.db().Snapshot();
    cluster.Crash(/*from_snapshot=*/seed % 2 == 0);
    EXPECT_EQ(cluster.db().Snapshot(), live);
  }
  EXPECT_EQ(tally.size(), 7);
  for (const auto& [what, count] : tally) EXPECT_GE(count, least_of_each) << what;
}

TEST(RandomClusters, GetTheReferenceSchedulersDecisions) { RunWorlds(3000, 12, {}, 200); }

// Enough nodes for the index of them to have several blocks.
TEST(RandomClusters, GetThemOnHundredsOfNodesToo) {
  RunWorlds(6, 14, {.most_nodes = 200, .most_jobs_at_once = 120, .rate_limits = false}, 1);
}

TEST(RandomClusters, KeepThePropertiesWithReservations) {
  RunWorlds(1000, 20, {.reservations = true}, 100);
}

// No job ends by itself, and what is preempted is submitted again.
TEST(RandomClusters, StopPreemptingUnderFixedDemand) {
  constexpr int kPatience = 60;
  Tally tally;
  int resubmitted = 0;
  for (unsigned seed = 0; seed < Seeds(2000) && !HasFailure(); ++seed) {
    RandomCluster world(seed, {.reservations = true, .rate_limits = false}, tally);
    TestCluster& cluster = world.cluster();
    std::map<JobNumber, std::vector<TestJobs>> origins;  // By first job.
    const auto submit = [&](const std::vector<TestJobs>& parts) {
      origins[cluster.db().last_job() + 1] = parts;
      for (const TestJobs& jobs : parts) cluster.Submit(jobs);
    };

    int quiet_steps = 0;
    for (int step = 0; step < kPatience && quiet_steps < 8; ++step) {
      if (step < 8 && world.OneIn(4)) submit(world.RandomGang());
      TestJobs jobs = world.RandomJobs();
      jobs.retries = 0;
      for (int left = std::exchange(jobs.count, 1); step < 8 && left > 0; --left) submit({jobs});
      cluster.Pass(std::chrono::seconds(1));
      cluster.Settle();
      quiet_steps = step < 8 ? 0 : quiet_steps + 1;
      for (const auto& [first, parts] : std::exchange(origins, {})) {
        if (cluster.db().FindJob(first) != nullptr) {
          origins.emplace(first, parts);
        } else if (cluster.EndOf(first).starts_with("PREEMPTED")) {
          submit(parts);
          ++resubmitted;
          quiet_steps = 0;
        }
      }
    }
    EXPECT_EQ(quiet_steps, 8) << "seed " << seed;
  }
  EXPECT_GT(resubmitted, 2000);
}

}  // namespace
}  // namespace armada
