#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "test_cluster.h"

namespace armada {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

// Four small jobs run, begun a quarter of their length apart, and more wait without end.
class Stream {
 public:
  Stream(const Policy& policy, Duration length, const std::string& queue)
      : cluster_({{2}, {2}}, policy), length_(length), queue_(queue) {
    for (int i = 0; i < 4; ++i) {
      cluster_.Submit({.queue = queue});
      Pass(length / 4);
    }
  }

  TestCluster& cluster() { return cluster_; }

  // How long the large job waits, if it starts at all.
  std::optional<Duration> WaitOf(const TestJobs& large) {
    const JobNumber job = cluster_.Submit(large).front();
    cluster_.Submit({.count = 500, .queue = queue_});
    for (int step = 0; step < 400; ++step) {
      Pass(length_ / 4);
      if (!cluster_.db().IsQueued(job)) return length_ / 4 * step;
    }
    return std::nullopt;
  }

 private:
  void Pass(Duration time) {
    for (const JobNumber job : cluster_.Leased()) {
      if (cluster_.db().runs().at(job).leased + length_ <= cluster_.engine().runs().view().now) {
        cluster_.Report({cluster_.Exited(job)});
      }
    }
    cluster_.Round(false);
    cluster_.Pass(time);
  }

  TestCluster cluster_;
  Duration length_;
  std::string queue_;
};

TEST(Reservations, StartALargeJobOrGangInBoundedTime) {
  const TestJobs gang = {.count = 4, .gang = "g", .cardinality = 4};
  for (const TestJobs& large : {TestJobs{.cpus = 2}, gang}) {
    for (const char* queue : {"q", "other"}) {
      Policy policy;
      const std::optional<Duration> wait = Stream(policy, seconds(20), queue).WaitOf(large);
      ASSERT_TRUE(wait.has_value());
      EXPECT_LE(*wait, policy.reservation.after + seconds(20));
      policy.reservation.enabled = false;
      EXPECT_EQ(Stream(policy, seconds(20), queue).WaitOf(large), std::nullopt);
    }
  }
}

TEST(Reservations, HoldBackAQueueThatItsSmallJobsKeepAtItsLimit) {
  Policy policy;
  policy.classes["armada-default"].limit_per_queue["cpu"] = 0.75;
  const TestJobs gang = {.count = 3, .gang = "g", .cardinality = 3};
  EXPECT_NE(Stream(policy, seconds(20), "q").WaitOf(gang), std::nullopt);
  policy.reservation.enabled = false;
  EXPECT_EQ(Stream(policy, seconds(20), "q").WaitOf(gang), std::nullopt);
}

TEST(Reservations, GoToNoJobThatFairShareWouldPreemptAtOnce) {
  Stream stream({}, seconds(20), "other");
  const TestJobs gang = {
      .count = 4, .gang = "g", .cardinality = 4, .priority_class = "armada-preemptible"};
  EXPECT_EQ(stream.WaitOf(gang), std::nullopt);
  EXPECT_EQ(stream.cluster().Leased().size(), 4);
}

TEST(Reservations, PassOverAFirstJobThatNoneWouldHelp) {
  Stream stream({}, seconds(20), "q");
  stream.cluster().DeclareNodes({{2}, {2}, {8}});
  stream.cluster().Submit({.cpus = 8});
  stream.cluster().DeclareNodes({{2}, {2}});
  EXPECT_NE(stream.WaitOf({.count = 4, .gang = "g", .cardinality = 4}), std::nullopt);
}

TEST(Reservations, OutlastSmallJobsThatAreLongerThanTheFirstHold) {
  EXPECT_NE(Stream({}, minutes(120), "other").WaitOf({.count = 4, .gang = "g", .cardinality = 4}),
            std::nullopt);
}

// Job 1 holds half of the node, and job 2 has reserved all of it.
void Reserve(TestCluster& cluster, int time_limit_s) {
  cluster.Submit({.cpus = 2, .time_limit_s = time_limit_s});
  cluster.Round();
  cluster.Submit({.cpus = 4});
  cluster.Submit({});
  cluster.Round();
  cluster.Pass(minutes(1));
  cluster.Report({cluster.Exited(3)});
  cluster.Round();
}

TEST(Reservations, AdmitOnlyJobsThatEndInTimeOrRankHigher) {
  TestCluster cluster({{4}});
  Reserve(cluster, 300);
  EXPECT_THAT(cluster.engine().WhyWaiting(2),
              HasSubstr("has reserved 4 cpu on node node-0, and starts within 4m"));
  cluster.Submit({});
  cluster.Submit({.time_limit_s = 241});
  cluster.Submit({.time_limit_s = 240});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), testing::ElementsAre(1, 6));
  EXPECT_THAT(cluster.engine().WhyWaiting(4), HasSubstr("1 node is reserved for job "));
  cluster.Submit({.priority_class = "high"});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), Contains(7));
}

TEST(Reservations, AllowBackfillOnceTheLastJobWithoutALimitHasEnded) {
  TestCluster cluster({{2}});
  cluster.Submit({.time_limit_s = 3600});
  cluster.Round();
  cluster.Submit({.cpus = 2});
  cluster.Submit({});
  cluster.Round();
  cluster.Pass(minutes(1));
  cluster.Submit({.time_limit_s = 60});
  cluster.Round();
  cluster.Report({cluster.Exited(3)});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), testing::ElementsAre(1, 4));
}

TEST(Reservations, HoldUpOthersOnlyOnceForAJobThatNeverEnds) {
  TestCluster cluster({{4}});
  Reserve(cluster, 0);
  cluster.Submit({});
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), Not(Contains(4)));
  ASSERT_EQ(cluster.engine().runs().NextRoundDelay(), minutes(10));
  for (JobNumber small = 4; small < 20; ++small) {
    cluster.Pass(minutes(10));
    cluster.Round();
    ASSERT_THAT(cluster.Leased(), Contains(small));
    cluster.Report({cluster.Exited(small)});
    cluster.Submit({});
  }
}

TEST(Reservations, EndWithTheirJob) {
  TestCluster cluster({{4}});
  Reserve(cluster, 0);
  cluster.Submit({});
  cluster.engine().Cancel(std::vector<JobNumber>{2}, "user", "");
  cluster.Round();
  EXPECT_THAT(cluster.Leased(), Contains(4));
}

TEST(Reservations, LeaveTheSharesOfEqualJobsAlone) {
  TestCluster cluster({{10}});
  cluster.SetQueue("b", 9);
  cluster.Submit({200, "a"});
  cluster.Submit({200, "b"});
  for (std::size_t step = 0; step < 100; ++step) {
    cluster.Round();
    ASSERT_EQ(cluster.LeasedByQueue(), (std::map<std::string, int>{{"a", 9}, {"b", 1}}));
    cluster.Pass(minutes(5));
    cluster.Report({cluster.Exited(cluster.Leased()[step * 7 % 10])});
  }
}

}  // namespace
}  // namespace armada
