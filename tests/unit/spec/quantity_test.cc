#include "core/spec/quantity.h"

#include <limits>

#include <rapidcheck.h>

#include "support.h"

namespace armada {
namespace {

constexpr std::int64_t kMax = std::numeric_limits<std::int64_t>::max();

TEST(ParseAmount, ReadsExactlyAndRoundsUp) {
  struct Row {
    std::string_view resource;
    std::string_view text;
    std::int64_t want;
  };
  const std::vector<Row> rows = {
      {kCpu, "1", 1000},
      {kCpu, "0.2", 200},
      {kCpu, "250m", 250},
      {kCpu, ".5", 500},
      {kCpu, "+2.", 2000},
      {kCpu, "1500u", 2},
      {kCpu, "1n", 1},
      {kCpu, "-0", 0},
      {kCpu, "1.0000000000000000000000000001", 1001},
      {kCpu, "9223372036854775807m", kMax},
      {kMemory, "64Mi", 64 << 20},
      {kMemory, "1.5Gi", 1536 << 20},
      {kMemory, "0.1Ki", 103},
      {kMemory, "1e8", 100'000'000},
      {kMemory, "1E3", 1000},
      {kMemory, "12e-1", 2},
      {kMemory, "1E", 1'000'000'000'000'000'000},
      {kMemory, "007k", 7000},
      {kMemory, "0e999999999999", 0},
      {kMemory, "1e-999999999999", 1},
      {kMemory, "9007199254740993", 9'007'199'254'740'993},
      {kGpu, "0.5", 1},
  };
  for (const Row& row : rows) {
    EXPECT_EQ(ParseAmount(row.resource, row.text).value_or(-1), row.want) << row.text;
  }
}

TEST(ParseAmount, RefusesWithAFix) {
  struct Row {
    std::string_view resource;
    std::string_view text;
    std::string want;
  };
  const std::vector<Row> rows = {
      {kMemory, "2GB", "write 2G (powers of 1000) or 2Gi (powers of 1024)"},
      {kMemory, "2 g", "write 2G (powers of 1000) or 2Gi"},
      {kMemory, "4K", "write 4k (powers of 1000) or 4Ki"},
      {kMemory, "1.5GiB", "write 1.5Gi"},
      {kMemory, "100B", "write 100"},
      {kMemory, "${SIZE}Gi", "render the template"},
      {kMemory, "Gi", "not a quantity"},
      {kMemory, "", "not a quantity"},
      {kMemory, "1e", "not a quantity"},
      {kMemory, "1e3Mi", "not a quantity"},
      {kMemory, "1.2.3", "not a quantity"},
      {kMemory, "8Ei", "too large"},
      {kMemory, "9223372036854775807.1", "too large"},
      {kMemory, "1e999999999999", "too large"},
      {kCpu, "1E", "too large"},
      {kCpu, "-1m", "negative"},
      {kCpu, "1,5", "write cores"},
  };
  for (const Row& row : rows) {
    EXPECT_THAT(Outcome(ParseAmount(row.resource, row.text)), HasSubstr(row.want)) << row.text;
  }
}

TEST(FormatAmount, PicksTheShortestForm) {
  EXPECT_EQ(FormatAmount(kCpu, 2000), "2");
  EXPECT_EQ(FormatAmount(kCpu, 250), "250m");
  EXPECT_EQ(FormatAmount(kMemory, 0), "0");
  EXPECT_EQ(FormatAmount(kMemory, 64 << 20), "64Mi");
  EXPECT_EQ(FormatAmount(kMemory, 100'000'000), "100M");
  EXPECT_EQ(FormatAmount(kMemory, 1025), "1025");
}

TEST(FormatAmount, IsReadBackExactly) {
  EXPECT_TRUE(rc::check([] {
    std::int64_t amount = *rc::gen::nonNegative<std::int64_t>() >> *rc::gen::inRange(0, 63);
    const std::int64_t factor = *rc::gen::element(1000, 1024);
    for (int i = *rc::gen::inRange(0, 7); i > 0 && amount <= kMax / factor; --i) amount *= factor;
    for (const std::string_view resource : {kCpu, kMemory}) {
      RC_ASSERT(ParseAmount(resource, FormatAmount(resource, amount)).value_or(-1) == amount);
    }
  }));
}

}  // namespace
}  // namespace armada
