#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "core/base/amounts.h"
#include "core/base/ids.h"
#include "core/base/text.h"
#include "core/base/time.h"

namespace armada {
namespace {

using namespace std::chrono_literals;

TEST(Ids, EveryFormReadsBack) {
  EXPECT_TRUE(rc::check([](std::uint64_t high, std::uint64_t low) {
    const Id id{high, low};
    return Id::FromUlid(id.Ulid()) == id && Id::FromUuid(id.Uuid()) == id &&
           Id::FromBytes(id.Bytes()) == id;
  }));
}

TEST(Ids, TextSortsAsTheIdsDo) {
  EXPECT_TRUE(rc::check([](std::uint64_t a, std::uint64_t b, std::uint64_t c, std::uint64_t d) {
    return (Id{a, b} < Id{c, d}) == (Id{a, b}.Ulid() < Id{c, d}.Ulid());
  }));
}

TEST(Ids, AUlidBeginsWithItsMillisecond) {
  // 1,469,918,176,385 is 01aryz6s41 in Crockford's base 32.
  const std::string id = IdSource(1).NextUlid(FromMicros(1'469'918'176'385'000), {}).Ulid();
  EXPECT_EQ(id.substr(0, 10), "01aryz6s41");
}

TEST(Ids, RiseThoughTheClockGoesBack) {
  IdSource source(1);
  const Id first = source.NextUlid(FromMicros(2'000'000), {});
  EXPECT_EQ(source.NextUlid(FromMicros(1'000'000), first), first + 1);
  EXPECT_EQ((Id{1, ~0ULL} + 1), (Id{2, 0}));
}

TEST(Ids, MalformedTextIsRefused) {
  EXPECT_EQ(Id::FromUlid("7ZZZZZZZZZZZZZZZZZZZZZZZZZ"), (Id{~0ULL, ~0ULL}));
  for (const char* text :
       {"", "01aryz6s41", "80000000000000000000000000", "01aryz6s41uuuuuuuuuuuuuuuu"}) {
    EXPECT_EQ(Id::FromUlid(text), std::nullopt) << text;
  }
}

TEST(Durations, AreReadAsPeopleWriteThem) {
  const std::vector<std::pair<const char*, Duration>> cases = {
      {"90", 90s}, {"0", 0s}, {"1.5h", 90min}, {"1h30m", 90min}, {"250ms", 250ms}, {"2d", 48h}};
  for (const auto& [text, want] : cases) EXPECT_EQ(ParseDuration(text).value_or(-1s), want) << text;
  for (const char* text :
       {"", "m", "-1s", "1h30", "5 m", "1e3s", "inf", "nan", "1w", "99999999d"}) {
    EXPECT_FALSE(ParseDuration(text).ok()) << text;
  }
}

TEST(Durations, AreShownRounded) {
  const std::vector<std::pair<Duration, const char*>> cases = {{-1s, "0ms"},      {12ms, "12ms"},
                                                               {3450ms, "3.4s"},  {302s, "5m02s"},
                                                               {125min, "2h05m"}, {76h, "3d04h"}};
  for (const auto& [duration, want] : cases) EXPECT_EQ(HumanDuration(duration), want);
}

TEST(Text, PrintableIsAlwaysSafeUtf8) {
  EXPECT_EQ(Printable("wörld\n\x1b[2J\xff\xc2\x9b"), R"(wörld\n\x1b[2J\xff\xc2\x9b)");
  EXPECT_TRUE(rc::check([](const std::string& text) {
    const std::string shown = Excerpt(text, 20);
    return IsUtf8(shown) && shown.find_first_of("\n\r\x1b") == std::string::npos;
  }));
}

TEST(Text, SurrogatesAndOverlongFormsAreNotUtf8) {
  EXPECT_TRUE(IsUtf8("a\xc3\xb6\xe2\x82\xac\xf0\x9f\x98\x80"));
  for (const char* text :
       {"\xed\xa0\x80", "\xc0\x80", "\xe0\x80\x80", "\xf4\x90\x80\x80", "\xc3"}) {
    EXPECT_FALSE(IsUtf8(text)) << Printable(text);
  }
}

TEST(Text, ASlipGetsASuggestion) {
  const std::vector<std::string> names = {"submit", "watch", "wait"};
  EXPECT_EQ(Closest("sumbit", names), "submit");
  EXPECT_EQ(Closest("WAIT", names), "wait");
  EXPECT_EQ(Closest("delete", names), std::nullopt);
}

TEST(Amounts, AreShownInTheirUnits) {
  EXPECT_EQ(HumanAmount("cpu", 10'000), "10 cpu");
  EXPECT_EQ(HumanAmount("cpu", 250), "0.25 cpu");
  EXPECT_EQ(HumanAmount("cpu", 0), "0 cpu");
  EXPECT_EQ(HumanAmount("memory", 3LL << 29U), "1.5Gi memory");
  EXPECT_EQ(HumanAmount("nvidia.com/gpu", 2), "2 nvidia.com/gpu");
}

}  // namespace
}  // namespace armada
