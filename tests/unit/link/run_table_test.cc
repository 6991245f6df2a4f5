#include "daemon/link/run_table.h"

#include <string>
#include <vector>

#include <gtest/gtest.h>

namespace armada {
namespace {

using Kind = linkv1::Order;

constexpr std::size_t kNoLimit = 1 << 20;
constexpr Time kNow = FromMicros(1000);
constexpr Duration kLease = std::chrono::hours(1);

linkv1::RunReport Started(std::uint64_t run) {
  linkv1::RunReport report;
  report.set_run(Id{1, run}.Bytes());
  report.set_started_us(1);
  return report;
}

linkv1::RunReport Ended(std::uint64_t run, v1::Cause cause, std::int64_t ended_us = 2) {
  linkv1::RunReport report;
  report.set_run(Id{1, run}.Bytes());
  report.mutable_outcome()->set_cause(cause);
  report.mutable_outcome()->set_ended_us(ended_us);
  return report;
}

class RunTableTest : public testing::Test {
 protected:
  // Whether the runtime hears of it.
  bool Passes(Kind::Kind kind, std::uint64_t run) {
    linkv1::Orders orders;
    linkv1::Order& order = *orders.add_orders();
    order.set_kind(kind);
    order.set_run(Id{1, run}.Bytes());
    table_.Sift(orders, kNow);
    return !orders.orders().empty();
  }

  linkv1::Hello Connect(std::size_t max_bytes = kNoLimit) {
    linkv1::Hello hello;
    table_.BeginSession(hello, max_bytes);
    return hello;
  }

  linkv1::Reports News(std::size_t max_bytes = kNoLimit) {
    linkv1::Reports reports;
    table_.TakeNews(reports, max_bytes);
    return reports;
  }

  RunTable table_;
};

TEST_F(RunTableTest, ARunIsStartedOnceWhateverIsRepeated) {
  table_.Reset({Started(1)});
  EXPECT_FALSE(Passes(Kind::START, 1));
  EXPECT_TRUE(Passes(Kind::START, 2));
  EXPECT_FALSE(Passes(Kind::START, 2));
  EXPECT_EQ(Connect().runs_size(), 2);
}

TEST_F(RunTableTest, AStopThatOvertakesItsStartIsAnsweredAndBarsIt) {
  Connect();
  EXPECT_FALSE(Passes(Kind::STOP, 1));
  EXPECT_EQ(News().runs(0).outcome().cause(), v1::CAUSE_STOPPED);
  EXPECT_FALSE(Passes(Kind::START, 1));
  EXPECT_FALSE(Passes(Kind::FORGET, 1));
  EXPECT_EQ(table_.size(), 0);
}

TEST_F(RunTableTest, EachHelloHasAllThatIsKnownUntilItIsForgotten) {
  table_.Add(Started(1));
  EXPECT_FALSE(Passes(Kind::FORGET, 1));
  table_.Add(Ended(1, v1::CAUSE_STOPPED));
  table_.Add(Ended(1, v1::CAUSE_LOST));
  for (int session = 0; session < 2; ++session) {
    const linkv1::RunReport run = Connect().runs(0);
    EXPECT_EQ(run.started_us(), 1);
    EXPECT_EQ(run.outcome().cause(), v1::CAUSE_STOPPED);
    table_.EndSession();
  }
  EXPECT_TRUE(Passes(Kind::FORGET, 1));
  EXPECT_EQ(Connect().runs_size(), 0);
}

TEST_F(RunTableTest, ALargeHelloListsEveryRunAndTheRestFollowsInBoundedReports) {
  constexpr int kRuns = 200;
  constexpr std::size_t kLimit = 10'000;
  for (int run = 0; run < kRuns; ++run) {
    linkv1::RunReport report = Ended(run, v1::CAUSE_LOST);
    report.mutable_outcome()->set_message(std::string(1000, 'x'));
    table_.Add(report);
  }

  const linkv1::Hello hello = Connect(kLimit);
  EXPECT_EQ(hello.runs_size(), kRuns);
  EXPECT_LT(hello.ByteSizeLong(), 2 * kLimit);
  int outcomes = 0;
  for (const linkv1::RunReport& run : hello.runs()) outcomes += run.has_outcome() ? 1 : 0;
  while (table_.HasNews()) {
    const linkv1::Reports reports = News(kLimit);
    EXPECT_LT(reports.ByteSizeLong(), 2 * kLimit);
    outcomes += reports.runs_size();
  }
  EXPECT_EQ(outcomes, kRuns);
}

TEST_F(RunTableTest, ALapseLosesOnlyTheRunsThatItStopped) {
  table_.Reset({Started(1), Started(2), Ended(3, v1::CAUSE_EXITED)});
  Connect();
  EXPECT_EQ(table_.Lapse(kNow, kLease).orders_size(), 2);
  EXPECT_FALSE(table_.HasLeasedRuns());

  // The second had ended in time, and its logs could not be put.
  table_.Add(Ended(1, v1::CAUSE_EXITED, ToMicros(kNow) + 1));
  table_.Add(Ended(2, v1::CAUSE_EXITED, ToMicros(kNow) - 1));
  const linkv1::Reports news = News();
  EXPECT_TRUE(news.runs(0).outcome().lease_expired());
  EXPECT_EQ(news.runs(0).outcome().cause(), v1::CAUSE_LOST);
  EXPECT_EQ(news.runs(1).outcome().cause(), v1::CAUSE_EXITED);
}

TEST_F(RunTableTest, FollowingEndsWithTheSession) {
  Connect();
  EXPECT_TRUE(Passes(Kind::FOLLOW, 1));
  EXPECT_EQ(table_.EndSession().orders(0).kind(), Kind::UNFOLLOW);
  EXPECT_FALSE(Passes(Kind::UNFOLLOW, 1));
}

}  // namespace
}  // namespace armada
