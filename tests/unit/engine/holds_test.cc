// Dependencies and arrays' limits, against a model that looks at every job's parents afresh.

#include <algorithm>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "test_cluster.h"

namespace armada {
namespace {

class Pipelines {
 public:
  explicit Pipelines(unsigned seed) : random_(seed) {}

  void Step() {
    const std::uint32_t roll = Below(20);
    const JobNumber job = 1 + Below(cluster_.db().last_job() + 1);
    if (roll < 3) {
      Submit();
    } else if (roll == 3 && cluster_.db().IsQueued(job)) {
      cluster_.engine().Cancel({&job, 1}, "user", "");
      good_[job] = false;
    } else if (roll == 4) {
      cluster_.engine().Reprioritize({&job, 1}, Below(3), "user");
    } else if (const std::vector<JobNumber> leased = cluster_.Leased(); !leased.empty()) {
      const JobNumber ending = leased[Below(leased.size())];
      good_[ending] = Below(10) > 0;
      cluster_.Report({cluster_.Exited(ending, good_[ending] ? 0 : 1)});
    }
    cluster_.Round(/*may_lease_ahead=*/false);
    Check();
    if (roll != 19 && roll != 18) return;
    const std::vector<std::string> before = cluster_.db().Snapshot();
    cluster_.Crash(/*from_snapshot=*/roll == 19);
    EXPECT_EQ(cluster_.db().Snapshot(), before);
    std::vector<RunReport> runs;
    for (const JobNumber running : cluster_.Leased()) runs.push_back(cluster_.Started(running));
    cluster_.Connect("boot", runs);
  }

  int skipped() const { return skipped_; }

 private:
  std::uint32_t Below(std::size_t bound) { return random_() % bound; }

  void Submit() {
    TestJobs jobs{.count = 1 + static_cast<int>(Below(6)), .max_running = Below(3)};
    jobs.rule = Below(2) == 0 ? v1::RULE_ALL_SUCCESS : v1::RULE_ANY_END;
    for (JobNumber job = 1; job <= cluster_.db().last_job(); ++job) {
      if (!good_.contains(job) && Below(4) == 0) jobs.after.push_back(job);
    }
    arrays_.emplace_back(jobs, cluster_.Submit(jobs));
  }

  // The node has room for all, so a job runs exactly when nothing holds it.
  void Check() {
    std::vector<JobNumber> want;
    for (const auto& [spec, elements] : arrays_) {
      const auto ended = [&](JobNumber job) { return good_.contains(job); };
      const bool doomed =
          spec.rule == v1::RULE_ALL_SUCCESS &&
          std::ranges::any_of(spec.after, [&](JobNumber job) { return ended(job) && !good_[job]; });
      std::uint32_t running = 0;
      for (const JobNumber job : elements) {
        if (doomed && good_.try_emplace(job, false).second) ++skipped_;
        EXPECT_EQ(cluster_.db().FindJob(job) == nullptr, ended(job)) << "job " << job;
        if (ended(job) || !std::ranges::all_of(spec.after, ended)) continue;
        if (spec.max_running == 0 || ++running <= spec.max_running) want.push_back(job);
      }
    }
    EXPECT_EQ(cluster_.Leased(), want);
  }

  std::mt19937 random_;
  TestCluster cluster_{TestNode{1000}};
  std::vector<std::pair<TestJobs, std::vector<JobNumber>>> arrays_;
  std::map<JobNumber, bool> good_;  // Of those that have ended.
  int skipped_ = 0;
};

TEST(Holds, JobsRunOrAreSkippedExactlyWhenTheirParentsAndLimitsSay) {
  int skipped = 0;
  for (unsigned seed = 1; seed <= 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Pipelines pipelines(seed);
    for (int step = 0; step < 200 && !HasFailure(); ++step) pipelines.Step();
    skipped += pipelines.skipped();
  }
  EXPECT_GT(skipped, 100);
}

TEST(Holds, AParentThatEndedSinceTheSubmitLookedIsCounted) {
  TestCluster cluster{TestNode{4}};
  cluster.Submit({.count = 2});
  cluster.Round();
  cluster.Report({cluster.Exited(1), cluster.Exited(2, 1)});

  cluster.Submit({.after = {1}});
  cluster.Submit({.after = {1, 2}});
  cluster.Round();

  EXPECT_EQ(cluster.Leased(), std::vector<JobNumber>{3});
  EXPECT_TRUE(cluster.EndOf(4).ends_with("which failed")) << cluster.EndOf(4);
}

TEST(Holds, ASubmitThatLookedTooLongAgoIsStale) {
  TestCluster cluster{TestNode{1}};
  cluster.engine().Cancel(cluster.Submit({.count = 20'000}), "user", "");
  Submission submission;
  logv1::JobsHeld& hold = submission.holds.emplace_back();
  hold.add_blocks()->mutable_jobs()->set_count(1);
  AppendJobs(1, 1, *hold.add_conditions()->mutable_awaited());

  EXPECT_TRUE(cluster.engine().Check(submission).stale);
}

TEST(RangeIndex, FindsExactlyTheRangesThatHoldAJob) {
  RangeIndex index;
  std::vector<RangeIndex::Entry> entries;
  for (JobNumber first = 1; first < 40; first += 3) {
    for (std::uint64_t count = 1; count < 40; ++count) {
      index.Insert(entries.emplace_back(first, count, entries.size()));
    }
  }
  for (JobNumber job = 1; job < 90; ++job) {
    std::set<RangeIndex::Entry> found;
    std::set<RangeIndex::Entry> want;
    index.VisitHolders(job, [&](const RangeIndex::Entry& entry) { found.insert(entry); });
    for (const RangeIndex::Entry& entry : entries) {
      if (entry.first <= job && job < entry.first + entry.count) want.insert(entry);
    }
    EXPECT_TRUE(found == want) << "job " << job;
  }
}

}  // namespace
}  // namespace armada
