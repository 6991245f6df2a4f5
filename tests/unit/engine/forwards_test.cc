// What the engine hands to remotes, and what it makes of their word.

#include <array>
#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "test_cluster.h"

namespace armada {
namespace {

using NewsKind = RemoteNews::Kind;
using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

logv1::Route RouteTo(std::initializer_list<const char*> remotes,
                     std::optional<Duration> after = {}) {
  logv1::Route route;
  for (const char* remote : remotes) route.add_targets()->set_remote(remote);
  route.set_here_first(after.has_value());
  route.set_wait_us(after.value_or(Duration()).count());
  return route;
}

Forwards& ForwardsOf(TestCluster& cluster) {
  Forwards& forwards = cluster.engine().forwards();
  forwards.SetRemotes({"a", "b"});
  return forwards;
}

std::vector<JobNumber> Take(TestCluster& cluster, const std::string& remote,
                            std::size_t room = 99) {
  ForwardsOf(cluster);
  cluster.Round(false);
  std::vector<JobNumber> jobs;
  for (const ForwardOrder& order : ForwardsOf(cluster).TakeWork(remote, room).orders) {
    jobs.push_back(order.job);
  }
  cluster.Round(false);
  return jobs;
}

void Tell(TestCluster& cluster, JobNumber job, RemoteNews news) {
  news.job = job;
  news.key = cluster.db().forwards().at(job).key;
  ForwardsOf(cluster).Report({&news, 1});
}

RemoteNews Ended(api::JobState state) {
  RemoteNews news{.kind = NewsKind::kEnded, .state = state};
  news.outcome.set_cause(v1::CAUSE_EXITED);
  return news;
}

TEST(Forwards, AJobThatMustLeaveIsNeverPlacedHereNorCountsAsDemand) {
  TestCluster cluster({{4}});
  const auto jobs = cluster.Submit({.count = 2, .route = RouteTo({"a"})});
  cluster.Round();

  EXPECT_THAT(cluster.Leased(), IsEmpty());
  EXPECT_THAT(cluster.db().FindQueue("q")->queued, IsEmpty());
  EXPECT_EQ(Take(cluster, "a"), jobs);
}

TEST(Forwards, ALaterRemoteGetsJobsOnlyWhileThoseBeforeItAreDown) {
  TestCluster cluster({{1}});
  const auto jobs = cluster.Submit({.count = 2, .route = RouteTo({"a", "b"})});
  EXPECT_THAT(Take(cluster, "b"), IsEmpty());

  ForwardsOf(cluster).SetHealth("a", /*down=*/true, "no answer");
  EXPECT_THAT(Take(cluster, "b", 1), ElementsAre(jobs[0]));
  ForwardsOf(cluster).SetHealth("a", /*down=*/false, "");
  EXPECT_THAT(Take(cluster, "b"), IsEmpty());
  EXPECT_THAT(Take(cluster, "a"), ElementsAre(jobs[1]));
}

TEST(Forwards, TheWaitBeforeAnOverflowOutlastsACrashAndAChangeOfPriority) {
  for (const bool from_snapshot : {false, true}) {
    TestCluster cluster({{1}});
    const auto jobs = cluster.Submit({.count = 2, .route = RouteTo({"a"}, seconds(30))});
    cluster.Round(false);
    cluster.Pass(seconds(20));
    cluster.engine().Reprioritize(jobs, 5, "ann");
    cluster.Round(false);
    cluster.Crash(from_snapshot);

    EXPECT_THAT(Take(cluster, "a"), IsEmpty());
    EXPECT_EQ(cluster.engine().NextRoundDelay(), seconds(10));
    cluster.Pass(seconds(10));
    EXPECT_THAT(Take(cluster, "a"), ElementsAre(jobs[1]));
    EXPECT_EQ(cluster.engine().NextRoundDelay(), std::nullopt);
  }
}

TEST(Forwards, AGangIsNotSplitForLackOfRoomAndIsCancelledWholeUntilItStarts) {
  TestCluster cluster({{2}});
  const auto gang = cluster.Submit(
      {.count = 3, .gang = "g", .cardinality = 3, .route = RouteTo({"a"}, seconds(30))});

  EXPECT_EQ(Take(cluster, "a", 1), gang);
  cluster.engine().Cancel({gang.data(), 1}, "ann", "");
  EXPECT_EQ(Take(cluster, "a"), gang);
  for (const JobNumber job : gang) EXPECT_TRUE(cluster.db().forwards().at(job).cancel_requested);
}

TEST(Forwards, ACordonHoldsJobsBack) {
  TestCluster cluster({{1}});
  cluster.SetQueue("q", 1, /*cordoned=*/true);
  const auto jobs = cluster.Submit({.route = RouteTo({"a"})});

  EXPECT_THAT(Take(cluster, "a"), IsEmpty());
  EXPECT_THAT(cluster.engine().WhyWaiting(jobs[0]), HasSubstr("uncordon queue q"));
  cluster.SetQueue("q", 1);
  EXPECT_EQ(Take(cluster, "a"), jobs);
}

TEST(Forwards, ARetryHasANewKeyAndALossHasNoRetry) {
  TestCluster cluster({{1}});
  const JobNumber job = cluster.Submit({.retries = 5, .route = RouteTo({"a"})})[0];
  Take(cluster, "a");
  RemoteNews late = Ended(api::SUCCEEDED);
  late.job = job;
  late.key = cluster.db().forwards().at(job).key;

  Tell(cluster, job, Ended(api::FAILED));
  EXPECT_THAT(Take(cluster, "a"), ElementsAre(job));
  ForwardsOf(cluster).Report({&late, 1});
  Tell(cluster, job, {.kind = NewsKind::kLost, .text = "forgotten"});
  cluster.Round();

  EXPECT_THAT(cluster.EndOf(job), testing::AllOf(HasSubstr("FAILED"), HasSubstr("forgotten")));
}

TEST(Forwards, APreemptionByArmadasSchedulerIsRetriedAndOneByHandIsNot) {
  TestCluster cluster({{1}});
  const JobNumber job = cluster.Submit({.retries = 1, .route = RouteTo({"a"})})[0];
  RemoteNews news = Ended(api::PREEMPTED);
  news.outcome.set_cause(v1::CAUSE_PREEMPTED);

  for (const char* reason : {"Preempted by scheduler using urgency preemption", "needed"}) {
    ASSERT_THAT(Take(cluster, "a"), ElementsAre(job));
    news.outcome.set_message(reason);
    Tell(cluster, job, news);
  }
  cluster.Round();
  EXPECT_THAT(cluster.EndOf(job), HasSubstr("PREEMPTED"));
}

TEST(Forwards, APriorityThatIsChangedHereHasTheLastWordUntilTheRemoteShowsIt) {
  TestCluster cluster({{1}});
  const auto jobs = cluster.Submit({.route = RouteTo({"a"})});
  Take(cluster, "a");
  cluster.engine().Reprioritize(jobs, 7, "ann");

  std::vector<std::uint32_t> priorities;
  for (const std::uint32_t there : {3, 7, 4}) {
    Tell(cluster, jobs[0], {.kind = NewsKind::kNewPriority, .priority = there});
    priorities.push_back(cluster.db().jobs().at(jobs[0]).priority);
  }
  EXPECT_THAT(priorities, ElementsAre(7, 7, 4));
}

class RandomForwards : public testing::TestWithParam<int> {
 protected:
  std::size_t Below(std::size_t bound) { return random_() % bound; }

  void Submit() {
    TestJobs jobs{.count = 1 + static_cast<int>(Below(3)), .cpus = 1 + static_cast<int>(Below(3))};
    if (Below(5) > 0) {
      jobs.route = RouteTo({"a", "b"}, Below(2) == 0 ? std::optional(seconds(2)) : std::nullopt);
    }
    if (Below(3) == 0) {
      jobs.gang = "g";
      jobs.cardinality = 3;
    } else {
      jobs.retries = Below(2);
      jobs.max_running = Below(3);
    }
    cluster_.Submit(jobs);
  }

  // A remote may say anything, in any order.
  void Advance(JobNumber job) {
    constexpr std::array kEnds = {api::SUCCEEDED, api::FAILED, api::CANCELLED, api::PREEMPTED,
                                  api::REJECTED};
    if (cluster_.db().FindRun(job) != nullptr) {
      cluster_.Report({cluster_.Exited(job, static_cast<int>(Below(2)))});
    } else if (cluster_.db().FindForward(job) != nullptr) {
      RemoteNews news = Ended(kEnds.at(Below(kEnds.size())));
      news.kind = static_cast<NewsKind>(Below(static_cast<std::size_t>(NewsKind::kLost) + 1));
      news.text = "text";
      Tell(cluster_, job, news);
    }
  }

  void Step() {
    const JobNumber job =
        cluster_.db().last_job() - Below(std::min<JobNumber>(cluster_.db().last_job(), 12));
    switch (Below(10)) {
      case 0:
        return Submit();
      case 1:
        cluster_.engine().Cancel({&job, 1}, "ann", "");
        return;
      case 2:
        cluster_.engine().Reprioritize({&job, 1}, Below(3), "ann");
        return;
      case 3:
        return ForwardsOf(cluster_).SetHealth("a", Below(2) == 0, "");
      case 4:
        Take(cluster_, Below(2) == 0 ? "a" : "b", Below(4));
        return cluster_.Pass(seconds(1));
      default:
        return Advance(job);
    }
  }

  TestCluster cluster_{{2}, {2}};
  std::mt19937 random_{static_cast<std::uint32_t>(GetParam())};
};

TEST_P(RandomForwards, AJobHasOneOwnerAndTheLogAndASnapshotGiveTheLiveState) {
  Submit();
  for (int step = 0; step < 300; ++step) {
    Step();
    cluster_.Round(false);
    for (const auto& [job, unused] : cluster_.db().jobs()) {
      const bool away = cluster_.db().FindForward(job) != nullptr;
      ASSERT_FALSE(away && cluster_.db().FindRun(job) != nullptr) << job;
      if (!away && cluster_.db().IsQueued(job)) {
        ASSERT_NE(cluster_.engine().WhyWaiting(job), "") << job;
      }
    }
  }

  const std::vector<std::string> live = cluster_.db().Snapshot();
  const std::uint64_t waiting = ForwardsOf(cluster_).CountWaiting("a");
  for (const bool from_snapshot : {false, true}) {
    cluster_.Crash(from_snapshot);
    EXPECT_EQ(cluster_.db().Snapshot(), live);
    EXPECT_EQ(ForwardsOf(cluster_).CountWaiting("a"), waiting);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomForwards, testing::Range(1, 41));

}  // namespace
}  // namespace armada
