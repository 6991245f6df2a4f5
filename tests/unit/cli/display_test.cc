#include "cli/ui/display.h"

#include <random>

#include <gtest/gtest.h>

#include "cli/ui/progress.h"
#include "cli/ui/table.h"
#include "core/base/text.h"

namespace armada {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

TEST(Display, MeasuresAndCutsByColumns) {
  EXPECT_EQ(DisplayWidth("a漢e\u0301🙂"), 6);
  EXPECT_EQ(Shorten("漢字漢字", 8), "漢字漢字");
  EXPECT_EQ(Shorten("漢字漢字", 7), "漢字...");
  EXPECT_EQ(Shorten("漢字漢字", 6), "漢...");
  EXPECT_EQ(Shorten("e\u0301bcdef", 4), "e\u0301...");
  EXPECT_EQ(Shorten("abcdef", 2), "..");
}

TEST(Display, TamesALine) {
  const std::vector<std::array<std::string, 3>> cases = {
      // The line, without colours, and with them.
      {"a\tb\r", "a       b", "a       b"},
      {"10%\r100%\r\x1b[K", "100%", "100%"},
      {"\x1b[1;31mred", "red", "\x1b[1;31mred\x1b[0m"},
      {"\x1b[2J\x1b[?25l\x1b(0\033c\x1b[>4;2mx", "x", "x"},
      {"\x1b]0;title\ax\x1b]8;;link\x1b\\y", "xy", "xy"},
      {"cut \x1b[3", "cut \\x1b[3", "cut \\x1b[3"},
      {"\x1b\x1b[K[2J", "\\x1b[2J", "\\x1b[2J"},  // What is left must not form a sequence.
      {"\xc2\x9b\xff\b\xe2\x80\xa8", R"(\xc2\x9b\xff\x08\u2028)", R"(\xc2\x9b\xff\x08\u2028)"},
  };
  for (const auto& [line, plain, coloured] : cases) {
    EXPECT_EQ(TameLine(line, false), plain);
    EXPECT_EQ(TameLine(line, true), coloured);
  }
}

TEST(Display, NoTextBreaksATable) {
  const std::vector<std::string> pieces = {"\x1b", "[", "2J", "\n",   "\r",     "\xff",
                                           "漢",   "a", "\t", "\xe2", "\u0301", "🙂"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto text = [&] {
    std::string made;
    for (std::size_t left = random() % 12; left > 0; --left)
      made += pieces[random() % pieces.size()];
    return made;
  };
  for (std::size_t round = 0; round < 2000; ++round) {
    Table table({{"A", 1}, {"B", 0, true}, {"C"}});
    table.AddRow({{text()}, {text()}, {text()}});
    const std::size_t width = round % 60;
    for (const std::string& line : table.Lines(width)) {
      ASSERT_LE(DisplayWidth(line), width) << line;
      ASSERT_EQ(Printable(line), line);
    }
    const std::string tamed = TameLine(text(), false);
    ASSERT_EQ(Printable(tamed), tamed);
  }
}

TEST(Progress, TheBarFitsEveryWidth) {
  const Progress progress{seconds(4000), 1'000'000, 123'456, 64, 12, 3, 4, 5};
  for (std::size_t width = 0; width < 200; ++width) {
    const std::string bar = WithoutEscapes(ProgressBar(progress, seconds(90), width));
    EXPECT_LE(DisplayWidth(bar), width);
    EXPECT_EQ(bar.find("123456/1000000") != std::string::npos, width >= 14) << bar;
  }
  EXPECT_EQ(ProgressLine(progress, seconds(90)),
            "123456/1000000 ended, 64 running, 12 failed, 3 flaky, 4 skipped, 5 cancelled; "
            "1h06m so far, about 1m30s left");
}

TEST(Progress, LongJobsAreEstimatedInWaves) {
  Estimator estimator;
  // Twenty jobs of a minute, eight at a time.
  const auto at = [&](int second, std::uint64_t ended, std::uint64_t running) {
    return estimator.Update({.elapsed = seconds(second),
                             .total = 20,
                             .ended = ended,
                             .running = running,
                             .mean_run_time = seconds(ended > 0 ? 60 : 0)});
  };
  EXPECT_EQ(at(30, 0, 8), std::nullopt);
  EXPECT_EQ(at(60, 8, 8), seconds(120));
  EXPECT_EQ(at(100, 8, 8), seconds(80));
  EXPECT_EQ(at(120, 16, 4), seconds(60));
  EXPECT_EQ(at(121, 16, 0), std::nullopt);
  EXPECT_EQ(at(200, 16, 4), std::nullopt);  // Overdue.
}

TEST(Progress, ShortJobsAreEstimatedByTheirRecentRate) {
  Estimator estimator;
  Progress progress{.total = 10'000, .ended = 4000, .mean_run_time = milliseconds(2)};
  EXPECT_EQ(estimator.Update(progress), std::nullopt);  // Those ended before the wait began.
  std::optional<Duration> left;
  for (int second = 1; second <= 60; ++second) {
    progress.elapsed = seconds(second);
    progress.ended += second <= 30 ? 90 : 10;
    left = estimator.Update(progress);
  }
  EXPECT_EQ(left, seconds(300));
}

}  // namespace
}  // namespace armada
