// The rules by which replicas agree on a Pulsar topic, for orders of messages that a real broker
// gives too seldom to be tested on one.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/log/pulsar/fold.h"
#include "daemon/log/pulsar/pieces.h"

namespace armada::pulsar {
namespace {

constexpr std::uint64_t kOld = 11;
constexpr std::uint64_t kNew = 22;

Entry ClaimOf(std::uint64_t writer, std::uint64_t seen_term, std::uint64_t term) {
  Entry entry;
  entry.set_writer(writer);
  entry.set_seen_term(seen_term);
  entry.mutable_claim()->set_term(term);
  return entry;
}

// With no records, a piece that is not the last of its batch.
Entry PieceOf(std::uint64_t writer, std::uint64_t sequence, std::uint64_t records) {
  Entry entry;
  entry.set_writer(writer);
  entry.set_sequence(sequence);
  entry.mutable_piece()->set_last(records > 0);
  entry.mutable_piece()->set_count(records);
  return entry;
}

Entry ResignationOf(std::uint64_t writer, std::uint64_t sequence) {
  Entry entry = PieceOf(writer, sequence, 0);
  entry.set_resignation(true);
  return entry;
}

struct OrderCase {
  std::string name;
  std::vector<Entry> entries;  // After kOld's claim of term 1.
  Position want_end;
  std::uint64_t want_writer;
};

std::vector<OrderCase> OrderCases() {
  return {
      {"AResentBatchCountsOnce", {PieceOf(kOld, 1, 5), PieceOf(kOld, 1, 5)}, 5, kOld},
      {"ABatchWaitsForTheOneBefore",
       {PieceOf(kOld, 2, 1), PieceOf(kOld, 1, 10), PieceOf(kOld, 2, 1)},
       11,
       kOld},
      {"ALateBatchOfADeposedLeaderIsVoid",
       {PieceOf(kOld, 1, 1), ClaimOf(kNew, 1, 2), PieceOf(kOld, 2, 10), PieceOf(kOld, 1, 10)},
       1,
       kNew},
      {"AClaimVoidsAnUnfinishedBatch",
       {PieceOf(kOld, 1, 0), ClaimOf(kNew, 1, 2), PieceOf(kOld, 2, 10), PieceOf(kNew, 1, 1)},
       1,
       kNew},
      {"TheFirstOfTwoClaimsWins",
       {ClaimOf(kNew, 1, 2), ClaimOf(33, 1, 3), PieceOf(33, 1, 1)},
       0,
       kNew},
      {"AResentClaimIsVoid", {ClaimOf(kNew, 1, 2), ClaimOf(kOld, 0, 1)}, 0, kNew},
      {"NothingFollowsAResignation",
       {ResignationOf(kOld, 1), PieceOf(kOld, 2, 1), PieceOf(0, 2, 1)},
       0,
       0},
  };
}

class Orders : public testing::TestWithParam<OrderCase> {};

TEST_P(Orders, LeaveOneLog) {
  Cursor cursor;
  ASSERT_TRUE(Advance(cursor, ClaimOf(kOld, 0, 1)).value());
  for (const Entry& entry : GetParam().entries) ASSERT_TRUE(Advance(cursor, entry).ok());
  EXPECT_EQ(cursor.end(), GetParam().want_end);
  EXPECT_EQ(cursor.writer(), GetParam().want_writer);
  EXPECT_FALSE(cursor.in_batch());
}

INSTANTIATE_TEST_SUITE_P(Pulsar, Orders, testing::ValuesIn(OrderCases()),
                         [](const auto& row) { return row.param.name; });

TEST(PulsarFold, NoticesThatMessagesAreMissing) {
  Cursor cursor;
  EXPECT_TRUE(absl::IsDataLoss(Advance(cursor, ClaimOf(kNew, 1, 2)).status()));
  ASSERT_TRUE(Advance(cursor, ClaimOf(kOld, 0, 1)).value());
  Entry second = PieceOf(kOld, 2, 1);
  second.set_seen_term(1);
  second.set_seen_sequence(1);
  EXPECT_TRUE(absl::IsDataLoss(Advance(cursor, second).status()));
}

TEST(PulsarFold, RefusesALaterFormat) {
  Cursor cursor;
  Entry entry;
  entry.set_format(kFormat + 1);
  EXPECT_TRUE(absl::IsUnimplemented(Advance(cursor, entry).status()));
}

TEST(PulsarFold, KeepsFewMarksAndYetOneNearAnyPosition) {
  constexpr Position kEnd = 200'000;
  State state;
  ASSERT_TRUE(Fold(state, ClaimOf(kOld, 0, 1), "id").value());
  for (Position end = 1; end <= kEnd; ++end) {
    ASSERT_TRUE(Fold(state, PieceOf(kOld, end, 1), "id").value());
  }
  EXPECT_LT(state.ByteSizeLong(), 4096);
  for (Position position = 0; position <= kEnd; position += 997) {
    const Position place = PlaceBefore(state, position).end();
    ASSERT_LE(place, position);
    EXPECT_LE(position - place, 1000 + (kEnd - position) / 3) << position;
  }
}

TEST(PulsarPieces, FitAMessageAndJoinUpAgain) {
  for (const std::size_t size : {kPieceBytes - 5, kPieceBytes - 4, kPieceBytes, 3 * kPieceBytes}) {
    const std::vector<std::string> records = {"", std::string(size, 'a'), "", "b", ""};
    Joiner joiner;
    std::uint64_t count = 0;
    const Status cut = CutIntoPieces(records, [&](const Piece& piece) {
      EXPECT_LT(piece.ByteSizeLong(), kPieceBytes + 100);
      count += piece.count();
      joiner.Add(piece);
      return OkStatus();
    });
    EXPECT_EQ(cut, OkStatus());
    EXPECT_EQ(count, records.size());
    EXPECT_TRUE(joiner.Take() == records) << size;
  }
}

}  // namespace
}  // namespace armada::pulsar
