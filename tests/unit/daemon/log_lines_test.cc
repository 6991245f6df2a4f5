#include "daemon/server/log_lines.h"

#include <fcntl.h>

#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/base/files.h"
#include "core/base/text.h"
#include "temp_folder.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct Line {
  std::int64_t time_ns = 0;
  std::string text;

  bool operator==(const Line&) const = default;
};

class LogLines : public testing::Test {
 protected:
  void Write(std::uint32_t stream, std::string_view data, int flag = O_APPEND) {
    ASSERT_TRUE(
        WriteAll(OpenFile(Path(attempt_, stream), O_WRONLY | O_CREAT | flag)->get(), data).ok());
  }

  // As one call does: the marks are opened anew.
  std::vector<Line> Read(LineQuery query = {}, std::size_t most = ~std::size_t{0}) {
    StatusOr<LogMarks> marks =
        LogMarks::Open(*blobs_, "./marks", [](std::uint32_t attempt, std::uint32_t stream) {
          return fmt::format("{}.{}", attempt, stream);
        });
    EXPECT_EQ(marks.value().CatchUp(attempt_, ended_), OkStatus());
    query.last_attempt = attempt_;
    std::vector<Line> lines;
    const Status status = VisitLines(*marks, query, [&](std::int64_t time, std::string_view text) {
      lines.push_back({time, std::string(text)});
      return lines.size() < most;
    });
    EXPECT_EQ(status, OkStatus());
    return lines;
  }

  std::vector<std::string> Texts(const LineQuery& query = {}) {
    std::vector<std::string> texts;
    for (const Line& line : Read(query)) texts.push_back(line.text);
    return texts;
  }

  std::string Path(std::uint32_t attempt, std::uint32_t stream) const {
    return folder_ / fmt::format("{}.{}", attempt, stream);
  }

  TempFolder folder_;
  std::unique_ptr<BlobStore> blobs_ = MakeFolderBlobStore(folder_ / ".");
  std::uint32_t attempt_ = 1;
  bool ended_ = false;
};

TEST_F(LogLines, WaitForTheirNewlineUntilTheRunEnds) {
  EXPECT_THAT(Texts(), IsEmpty());
  Write(0, "one\n\ntw");
  EXPECT_THAT(Texts(), ElementsAre("one", ""));
  Write(0, "o\nlast");
  EXPECT_THAT(Texts(), ElementsAre("one", "", "two"));
  ended_ = true;
  EXPECT_THAT(Texts(), ElementsAre("one", "", "two", "last"));
}

TEST_F(LogLines, StayWholeUpToTheBoundWhereverTheyBegin) {
  const std::string longest(kWholeLineBytes, 'x');
  for (std::size_t lead = 0; lead < 10; ++lead, ++attempt_) {
    Write(0, fmt::format("{}\n{}\n{}\n", std::string(lead, 'a'), longest, longest));
    EXPECT_TRUE(Texts({.first_attempt = attempt_}) ==
                std::vector({std::string(lead, 'a'), longest, longest}))
        << lead;
  }
}

TEST_F(LogLines, OfAFileThatWasEmptiedAreDroppedAndTheOtherStreamKeepsItsTimes) {
  Write(0, "kept\n");
  const Line kept = Read().at(0);
  for (const std::string text : {"a long first line", "a second line", "third"}) {
    Write(1, text + "\n", O_TRUNC);
    EXPECT_THAT(Texts(), ElementsAre("kept", text));
    EXPECT_EQ(Read().at(0), kept);
  }
}

TEST_F(LogLines, OutlastMarksThatAPowerCutLeftUnfinished) {
  Write(0, "one\n");
  const std::vector<Line> before = Read();
  const std::string zeros((2 * sizeof(LogMark)) + 7, '\0');
  ASSERT_TRUE(WriteAll(OpenFile(folder_ / "marks", O_WRONLY | O_APPEND)->get(), zeros).ok());
  Write(0, "two\n");

  EXPECT_THAT(Texts(), ElementsAre("one", "two"));
  EXPECT_EQ(Read().at(0), before.at(0));
}

// Writes stop anywhere, even within a character, and lines are of up to several blocks.
TEST_F(LogLines, ReachAPollerOnceEachAndAreTheSameFromAnyPlace) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::array<std::string, 2> unwritten;
  std::array<std::string, 2> all;
  std::vector<Line> polled;
  const auto poll = [&] {
    const std::int64_t since = polled.empty() ? 0 : polled.back().time_ns;
    const std::size_t had = polled.size();
    for (Line& line : Read({.since_ns = since}, 2 + (random() % 5))) {
      if (line.time_ns > since) polled.push_back(std::move(line));
    }
    return polled.size() > had;
  };

  for (int step = 0; step < 200; ++step) {
    const std::uint32_t stream = random() % 2;
    std::string line;
    for (std::size_t left = random() % (step % 5 == 0 ? 200'000 : 20); left > 0; --left) {
      line += stream == 0 ? "\u20AC" : "\U0001F600";
    }
    all.at(stream) += line;
    std::string& rest = unwritten.at(stream) += line + "\n";
    const std::size_t size = random() % (rest.size() + 1);
    Write(stream, rest.substr(0, size));
    rest.erase(0, size);
    if (random() % 2 == 0) poll();
    if (step % 50 != 49) continue;
    for (const std::uint32_t each : {0, 1}) Write(each, std::exchange(unwritten.at(each), {}));
    ++attempt_;
  }
  while (poll()) {
  }

  ASSERT_TRUE(polled == Read());
  for (const std::uint32_t stream : {0, 1}) {
    std::string joined;
    for (const Line& line : Read({.streams = {stream == 0, stream == 1}})) {
      EXPECT_TRUE(IsUtf8(line.text));
      EXPECT_LE(line.text.size(), (2 * kWholeLineBytes) + 16);
      joined += line.text;
    }
    EXPECT_TRUE(joined == all.at(stream)) << "stream " << stream;
  }
  for (std::ptrdiff_t tail = 0; tail < std::ssize(polled); tail += 1 + (tail / 3)) {
    EXPECT_TRUE(Read({.tail = tail}) == std::vector(polled.end() - tail, polled.end())) << tail;
  }
}

}  // namespace
}  // namespace armada
