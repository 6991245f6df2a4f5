#include <gtest/gtest.h>

#include "daemon/retention/choice.h"

namespace armada {
namespace {

using std::chrono::days;

constexpr Time kNow = Time(days(1000));

// Jobs are numbered from 1. Each has 10 bytes of rows and 100 of logs.
struct TestJob {
  int days_ago;
  std::size_t group;
  bool live = false;
};

Inventory InventoryOf(const std::vector<TestJob>& jobs) {
  Inventory inventory;
  JobNumber number = 0;
  for (const TestJob& job : jobs) {
    ++number;
    inventory.groups.resize(std::max(inventory.groups.size(), job.group + 1));
    Inventory::Group& group = inventory.groups[job.group];
    const std::int64_t ended_us = ToMicros(kNow - days(job.days_ago));
    group.ended_us = std::max(group.ended_us, ended_us);
    group.live = group.live || job.live;
    group.row_bytes += 10;
    group.log_bytes += 100;
    if (job.live) continue;
    inventory.jobs.push_back(
        {number, ended_us, job.group, {.job = {0, number}, .log_bytes = 100, .has_logs = true}});
  }
  return inventory;
}

std::vector<TestJob> FourAlone() { return {{9, 0}, {3, 1}, {6, 2}, {0, 3}}; }

struct ChoiceCase {
  std::string name;
  std::vector<TestJob> jobs;
  KeepLimits limits;
  std::vector<JobNumber> want_jobs;
  std::vector<JobNumber> want_logs = {};
  double fill = 1;
};

std::vector<ChoiceCase> ChoiceCases() {
  return {
      {"NoLimits", FourAlone(), {}, {}},
      {"AgeIsFromTheEnd", FourAlone(), {.history = {days(6)}}, {1, 3}},
      {"NoAgeTakesTheFutureToo", {{-1, 0}}, {.history = {days(0)}}, {1}},
      {"SizeTakesTheOldest", FourAlone(), {.history = {{}, 25}}, {1, 3}},
      {"ExactlyFullIsNotOver", FourAlone(), {.history = {{}, 40}}, {}, {}, 0.5},
      {"OverIsCutToTheFill", FourAlone(), {.history = {{}, 39}}, {1, 2, 3}, {}, 0.5},
      {"SizeMayCountLogs", FourAlone(), {.history = {{}, 330}, .history_counts_logs = true}, {1}},
      {"SizeSparesTheRecent", FourAlone(), {.history = {{}, 0}, .keep_at_least = days(4)}, {1, 3}},
      {"AgeSparesNothing",
       FourAlone(),
       {.history = {days(2)}, .keep_at_least = days(4)},
       {1, 2, 3}},
      {"AGroupIsAsOldAsItsLast", {{9, 0}, {1, 0}, {8, 1}}, {.history = {days(5)}}, {3}},
      {"AGroupGoesWhole", {{9, 0}, {8, 0}, {1, 1}}, {.history = {{}, 29}}, {1, 2}},
      {"ALiveJobKeepsItsGroupButNotItsLogs",
       {{9, 0}, {9, 0, true}},
       {.history = {days(0)}, .logs = {days(5)}},
       {},
       {1}},
      {"LiveGroupsTakeNoRoomFromOthers", {{9, 0}, {9, 1}, {9, 1, true}}, {.history = {{}, 10}}, {}},
      {"LogsThatGoWithTheirJobCountAsGone",
       FourAlone(),
       {.history = {days(7)}, .logs = {{}, 200}},
       {1},
       {3}},
  };
}

class Choosing : public testing::TestWithParam<ChoiceCase> {};

TEST_P(Choosing, TakesWhatIsPastALimit) {
  const ChoiceCase& c = GetParam();
  const Choice choice = Choose(InventoryOf(c.jobs), c.limits, kNow, c.fill);
  std::vector<JobNumber> logs;
  logs.reserve(choice.logs.size());
  for (const JobFiles& files : choice.logs) logs.push_back(files.job.low);
  EXPECT_EQ(choice.jobs, c.want_jobs);
  EXPECT_EQ(logs, c.want_logs);
}

INSTANTIATE_TEST_SUITE_P(Retention, Choosing, testing::ValuesIn(ChoiceCases()),
                         [](const auto& row) { return row.param.name; });

TEST(SnapshotParts, StayForJobsThatStayAndForSubmitsUnderWay) {
  Inventory inventory = InventoryOf({{9, 0}, {1, 1}});
  const std::int64_t old_us = ToMicros(kNow - days(10));
  const std::int64_t fresh_us = ToMicros(kNow - std::chrono::minutes(1));
  inventory.stock = {.parts = {{"of the old job", 1, old_us},
                               {"of the new job", 1, old_us},
                               {"shared", 1, old_us},
                               {"just found by a submit", 1, fresh_us},
                               {"part of that", 1, old_us},
                               {"abandoned", 1, old_us}},
                     .snapshots = {{{0, 2, 4}, {0}}, {{1, 2}, {1}}, {{3, 4}, {0}}}};
  const auto going = [&] {
    std::string keys;
    for (const BlobInfo& part : Choose(inventory, {.history = {days(5)}}, kNow).snapshot_parts) {
      keys += part.key + ";";
    }
    return keys;
  };
  EXPECT_EQ(going(), "of the old job;abandoned;");
  EXPECT_EQ(FindDueTimes(inventory, {}).spare_parts, FromMicros(old_us) + std::chrono::hours(1));
  inventory.stale = true;
  EXPECT_EQ(going(), "of the old job;");
}

TEST(DueTimes, AreALittleAfterTheOldestPassesALimit) {
  const Inventory inventory = InventoryOf(FourAlone());
  const DueTimes by_age = FindDueTimes(inventory, {.history = {days(20)}, .logs = {{}, 400}});
  EXPECT_EQ(by_age.history, kNow + days(21 - 9));
  EXPECT_EQ(by_age.logs, std::nullopt);

  const DueTimes by_size = FindDueTimes(inventory, {.logs = {{}, 399}, .keep_at_least = days(40)});
  EXPECT_EQ(by_size.history, std::nullopt);
  EXPECT_EQ(by_size.logs, kNow + days(42 - 9));

  EXPECT_EQ(FindDueTimes({}, RetentionPolicy().limits).history, std::nullopt);
}

}  // namespace
}  // namespace armada
