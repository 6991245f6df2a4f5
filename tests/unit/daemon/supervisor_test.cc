#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/executor/machine.h"
#include "daemon/supervisor/records.h"
#include "temp_folder.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

class SavedRecords : public testing::Test {
 protected:
  void SetUp() override {
    Records records = Records::Open(path, "boot").value();
    epoch = records.epoch();
    for (const Id run : {Id{0, 1}, Id{0, 2}}) ASSERT_EQ(records.Put(RecordOf(run)), OkStatus());
    records.Forget({0, 1});
    before_last = ReadFile(path).value().size();
    ASSERT_EQ(records.Put(RecordOf({0, 3})), OkStatus());
    content = ReadFile(path).value();
  }

  static supervisor::RunRecord RecordOf(Id run) {
    supervisor::RunRecord record;
    record.mutable_report()->set_run(run.Bytes());
    return record;
  }

  Records OpenWith(std::string_view bytes, const std::string& boot = "boot") {
    EXPECT_EQ(ReplaceFile(path, bytes), OkStatus());
    return Records::Open(path, boot).value();
  }

  TempFolder folder;
  std::string path = folder / "records";
  std::string epoch;
  std::string content;
  std::size_t before_last = 0;
};

TEST_F(SavedRecords, KeepTheirEpochWithinOneBoot) {
  const Records records = OpenWith(content);
  EXPECT_EQ(records.epoch(), epoch);
  EXPECT_THAT(records.runs(), ElementsAre(Key(Id{0, 2}), Key(Id{0, 3})));
}

TEST_F(SavedRecords, AnEntryCutShortByAKillWasNeverActedOn) {
  for (std::size_t size = before_last; size < content.size(); ++size) {
    const Records records = OpenWith(content.substr(0, size));
    EXPECT_EQ(records.epoch(), epoch) << size;
    EXPECT_THAT(records.runs(), ElementsAre(Key(Id{0, 2}))) << size;
  }
}

TEST_F(SavedRecords, AnyDamageStartsANewEpoch) {
  for (std::size_t at = 0; at < content.size(); ++at) {
    std::string damaged = content;
    damaged[at] ^= 0x40;
    EXPECT_NE(OpenWith(damaged).epoch(), epoch) << at;
  }
  EXPECT_NE(OpenWith("").epoch(), epoch);
}

TEST_F(SavedRecords, ARebootStartsANewEpoch) {
  const Records records = OpenWith(content, "next boot");
  EXPECT_NE(records.epoch(), epoch);
  EXPECT_FALSE(records.from_this_boot());
}

constexpr std::string_view kUnifiedMount = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";

TEST(Cgroups, AreFoundInEachLayout) {
  const CgroupPlace unified = FindCgroup("memory", "0::/user/app:1\n", kUnifiedMount);
  EXPECT_TRUE(unified.unified);
  EXPECT_THAT(unified.folders, ElementsAre("/cg/user/app:1", "/cg/user", "/cg"));

  // Version 1 beside version 2, in a container that has only its own part mounted.
  const CgroupPlace hybrid =
      FindCgroup("cpu", "3:cpuset:/\n2:cpu,cpuacct:/box/7/job\n0::/\n",
                 std::string(kUnifiedMount) +
                     "31 24 0:27 / /v1/cpuset rw - cgroup cgroup rw,cpuset\n"
                     "32 24 0:28 /box/7 /v1/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  EXPECT_FALSE(hybrid.unified);
  EXPECT_THAT(hybrid.folders, ElementsAre("/v1/cpu/job", "/v1/cpu"));

  EXPECT_THAT(FindCgroup("memory", "0::/../elsewhere\n", kUnifiedMount).folders, IsEmpty());
  EXPECT_THAT(FindCgroup("memory", "", "").folders, IsEmpty());
}

TEST(Cgroups, TheTightestLimitCounts) {
  const TempFolder folder;
  const std::map<std::string, std::string> files = {
      {"a/b/cpu.max", "max 100000\n"},       {"a/cpu.max", "150000 100000\n"},
      {"a/b/memory.max", "4096\n"},          {"a/memory.max", "max\n"},
      {"a/b/cpu.cfs_quota_us", "-1\n"},      {"a/b/cpu.cfs_period_us", "100000\n"},
      {"a/cpu.cfs_quota_us", "150000\n"},    {"a/cpu.cfs_period_us", "100000\n"},
      {"a/memory.limit_in_bytes", "4096\n"}, {"a/b/memory.limit_in_bytes", "9223372036854771712\n"},
  };
  ASSERT_EQ(MakeFolders(folder / "a/b"), OkStatus());
  for (const auto& [name, text] : files) ASSERT_EQ(ReplaceFile(folder / name, text), OkStatus());
  for (const bool unified : {false, true}) {
    const CgroupPlace place{unified, {folder / "a/b", folder / "a"}};
    EXPECT_EQ(CpuLimitMillis(place, 8000), 1500);
    EXPECT_EQ(CpuLimitMillis(place, 1000), 1000);
    EXPECT_EQ(MemoryLimitBytes(place, 1 << 30), 4096);
  }
}

}  // namespace
}  // namespace armada
