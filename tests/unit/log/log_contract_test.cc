// What every back end of the event log must do. AnyLog runs on SQLite, unless ARMADA_TEST_LOG_URL
// names a server, as tests/replicas/test_contract.py has it do. Sharing needs one.

#include <future>
#include <limits>
#include <random>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/os/system.h"
#include "daemon/log/shared_log.h"
#include "temp_folder.h"

namespace armada {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using Texts = std::vector<std::string>;

constexpr Duration kForever = 60s;
constexpr Position kLast = std::numeric_limits<std::int64_t>::max();

bool Eventually(const std::function<bool()>& condition) {
  const auto give_up = std::chrono::steady_clock::now() + kForever;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > give_up) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

Texts Records(const EventLog& log, Position after, Position through) {
  Texts records;
  EXPECT_EQ(log.NewReader().value()->Read(after, through,
                                          [&](Position position, std::string_view body) {
                                            EXPECT_EQ(position, after + records.size() + 1);
                                            records.emplace_back(body);
                                            return OkStatus();
                                          }),
            OkStatus());
  return records;
}

auto Into(Texts& parts) {
  return [&parts](std::string_view part) {
    parts.emplace_back(part);
    return OkStatus();
  };
}

Texts BaseParts(LogReader& reader, BasePart kind) {
  Texts parts;
  EXPECT_EQ(reader.ReadBase(kind, Into(parts)), OkStatus());
  return parts;
}

Status WriteBase(EventLog& log, Position position, const std::string& label) {
  ASSIGN_OR_RETURN(const auto base, log.NewBase(0));
  RETURN_IF_ERROR(base->Add(BasePart::kHistory, label + " h1"));
  RETURN_IF_ERROR(base->Add(BasePart::kState, label + " s"));
  RETURN_IF_ERROR(base->Add(BasePart::kHistory, label + " h2"));
  return base->Commit(position);
}

// Each test has a log of its own.
class Store : public testing::Test {
 protected:
  Store() {
    settings_.url = GetEnv("ARMADA_TEST_LOG_URL");
    settings_.admin_url = GetEnv("ARMADA_TEST_LOG_ADMIN_URL");
    settings_.schema = fmt::format("contract_{:x}", RandomSeed());
    settings_.topic += settings_.schema;
    if (settings_.url.empty()) return;
    settings_.store = settings_.url.starts_with("pulsar") ? LogSettings::Store::kPulsar
                                                          : LogSettings::Store::kPostgres;
  }

  std::unique_ptr<SharedLog> Replica(Duration failover_timeout = kForever) {
    settings_.failover_timeout = failover_timeout;
    return OpenSharedLog(settings_).value();
  }

  static Term Lead(SharedLog& log, const std::string& note = "") {
    StatusOr<Term> term;
    EXPECT_TRUE(Eventually([&] { return !absl::IsAborted((term = log.Claim(note)).status()); }));
    return term.value();
  }

  LogSettings settings_;
};

class AnyLog : public Store {
 protected:
  AnyLog() { Reopen(); }

  void Reopen() {
    log_.reset();
    if (!settings_.shared()) {
      log_ = OpenSqliteLog(folder_ / "log").value();
      return;
    }
    std::unique_ptr<SharedLog> shared = Replica();
    Lead(*shared);
    log_ = std::move(shared);
  }

  Position Append(const Texts& records) { return log_->Append(records).value(); }

  const TempFolder folder_;
  std::unique_ptr<EventLog> log_;
};

TEST_F(AnyLog, BeginsEmpty) {
  const auto reader = log_->NewReader().value();
  Texts parts;
  EXPECT_EQ(log_->FindEnd().value(), 0);
  EXPECT_EQ(reader->FindBase().value(), 0);
  EXPECT_EQ(reader->ReadSnapshot(0, kLast, Into(parts)).value(), 0);
  EXPECT_THAT(parts, IsEmpty());
  EXPECT_THAT(BaseParts(*reader, BasePart::kState), IsEmpty());
  EXPECT_EQ(Append({}), 0);
}

TEST_F(AnyLog, KeepsItsIdAndItsRecordsInOrder) {
  const std::string odd("\0\xff'; --\\", 7);
  const std::string id = log_->id();
  EXPECT_EQ(Append({"a", odd}), 2);
  EXPECT_EQ(Append({""}), 3);
  Reopen();
  EXPECT_EQ(log_->id(), id);
  EXPECT_EQ(Append({"d"}), 4);
  EXPECT_EQ(log_->FindEnd().value(), 4);
  EXPECT_THAT(Records(*log_, 0, 4), ElementsAre("a", odd, "", "d"));
  EXPECT_THAT(Records(*log_, 1, 3), ElementsAre(odd, ""));
  EXPECT_THAT(Records(*log_, 4, 4), IsEmpty());
}

TEST_F(AnyLog, AReaderStopsWhenToldAndGoesOnFromAnywhere) {
  Append({"a", "b", "c"});
  const auto reader = log_->NewReader().value();
  Texts seen;
  const auto take_one = [&](Position, std::string_view body) {
    seen.emplace_back(body);
    return absl::CancelledError();
  };
  for (const Position after : {1, 2, 0}) {
    EXPECT_TRUE(absl::IsCancelled(reader->Read(after, 3, take_one)));
  }
  EXPECT_THAT(seen, ElementsAre("b", "c", "a"));
}

TEST_F(AnyLog, ARecordThatIsNotThereIsLost) {
  Append({"a"});
  const auto ignore = [](Position, std::string_view) { return OkStatus(); };
  EXPECT_TRUE(absl::IsDataLoss(log_->NewReader().value()->Read(0, 2, ignore)));
}

TEST_F(AnyLog, TakesLargeAndManyRecordsInOneAppend) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  Texts records;
  for (int i = 0; i < 5000; ++i) {
    records.emplace_back(i % 1000 == 500 ? 7 << 20 : random() % 100, static_cast<char>(random()));
  }
  EXPECT_EQ(Append(records), records.size());
  EXPECT_TRUE(Records(*log_, 0, records.size()) == records);
  EXPECT_GT(log_->StoredBytes().value(), 0);
}

TEST_F(AnyLog, KeepsOnlyTheLatestSnapshot) {
  Append({"a", "b", "c"});
  ASSERT_EQ(log_->SaveSnapshot(1, Texts{"old", "old", "old"}), OkStatus());
  ASSERT_EQ(log_->SaveSnapshot(2, Texts{"one", "two"}), OkStatus());
  Reopen();
  const auto reader = log_->NewReader().value();
  Texts parts;
  EXPECT_EQ(reader->ReadSnapshot(0, 1, Into(parts)).value(), 0);
  EXPECT_EQ(reader->ReadSnapshot(3, kLast, Into(parts)).value(), 0);
  EXPECT_EQ(reader->ReadSnapshot(2, 2, Into(parts)).value(), 2);
  EXPECT_THAT(parts, ElementsAre("one", "two"));
}

TEST_F(AnyLog, ABaseStandsInForTheRecordsBeforeIt) {
  Append({"a", "b"});
  Append({"c"});
  ASSERT_EQ(WriteBase(*log_, 2, "first"), OkStatus());
  Append({"d"});
  ASSERT_EQ(WriteBase(*log_, 3, "second"), OkStatus());
  ASSERT_EQ(log_->Shrink({}), OkStatus());
  Reopen();
  const auto reader = log_->NewReader().value();
  EXPECT_EQ(reader->FindBase().value(), 3);
  EXPECT_THAT(BaseParts(*reader, BasePart::kState), ElementsAre("second s"));
  EXPECT_THAT(BaseParts(*reader, BasePart::kHistory), ElementsAre("second h1", "second h2"));
  EXPECT_EQ(Append({"e"}), 5);
  EXPECT_THAT(Records(*log_, 3, 5), ElementsAre("d", "e"));
}

TEST_F(AnyLog, ABaseThatWasNotCommittedCountsForNothing) {
  Append({"a", "b"});
  ASSERT_EQ(WriteBase(*log_, 1, "kept"), OkStatus());
  ASSERT_EQ(log_->NewBase(0).value()->Add(BasePart::kState, "unfinished"), OkStatus());
  Reopen();
  ASSERT_EQ(log_->Shrink({}), OkStatus());
  const auto reader = log_->NewReader().value();
  EXPECT_EQ(reader->FindBase().value(), 1);
  EXPECT_THAT(BaseParts(*reader, BasePart::kState), ElementsAre("kept s"));
  EXPECT_THAT(Records(*log_, 1, 2), ElementsAre("b"));
}

TEST_F(AnyLog, AnEmptyLogCanBeginWithABase) {
  ASSERT_EQ(WriteBase(*log_, 70, "moved"), OkStatus());
  EXPECT_EQ(log_->FindEnd().value(), 70);
  EXPECT_EQ(Append({"a"}), 71);
  Reopen();
  EXPECT_EQ(Append({"b"}), 72);
  EXPECT_THAT(Records(*log_, 70, 72), ElementsAre("a", "b"));
}

TEST_F(AnyLog, AFrozenReaderKeepsItsBaseWhileAnotherIsWritten) {
  Append({"a"});
  Append({"b"});
  ASSERT_EQ(WriteBase(*log_, 1, "first"), OkStatus());
  const auto reader = log_->NewReader().value();
  EXPECT_EQ(reader->Frozen([&] {
    EXPECT_EQ(reader->FindBase().value(), 1);
    RETURN_IF_ERROR(WriteBase(*log_, 2, "second"));
    EXPECT_EQ(reader->FindBase().value(), 1);
    EXPECT_THAT(BaseParts(*reader, BasePart::kState), ElementsAre("first s"));
    return OkStatus();
  }),
            OkStatus());
  EXPECT_EQ(reader->FindBase().value(), 2);
}

using Sharing = Store;

TEST_F(Sharing, ReplicasThatStartTogetherShareOneLogAndOneLeads) {
  settings_.failover_timeout = kForever;
  std::vector<std::future<std::pair<std::unique_ptr<SharedLog>, bool>>> starts(4);
  for (auto& start : starts) {
    start = std::async(std::launch::async, [&] {
      std::unique_ptr<SharedLog> log = OpenSharedLog(settings_).value();
      const bool leads = log->Claim("").ok();
      return std::pair(std::move(log), leads);
    });
  }
  std::vector<std::unique_ptr<SharedLog>> logs;
  int leaders = 0;
  for (auto& start : starts) {
    auto [log, leads] = start.get();
    logs.push_back(std::move(log));
    leaders += leads ? 1 : 0;
    EXPECT_EQ(logs.back()->id(), logs.front()->id());
  }
  EXPECT_EQ(leaders, 1);
}

TEST_F(Sharing, AFollowerSeesTheLeaderAndItsAppendsAndCannotWrite) {
  const auto leader = Replica();
  const auto follower = Replica();
  EXPECT_FALSE(follower->Look().value().led);
  const Term term = Lead(*leader, "here");
  ASSERT_EQ(leader->Append(Texts{"a", "b"}).value(), 2);

  const LogStanding standing = follower->Look().value();
  EXPECT_EQ(standing.end, 2);
  EXPECT_EQ(standing.term, term);
  EXPECT_TRUE(standing.led);
  EXPECT_EQ(standing.note, "here");
  EXPECT_THAT(Records(*follower, 0, 2), ElementsAre("a", "b"));
  ASSERT_EQ(leader->Renew("there"), OkStatus());
  EXPECT_EQ(follower->Look().value().note, "there");

  EXPECT_TRUE(absl::IsAborted(follower->Claim("").status()));
  EXPECT_TRUE(absl::IsAborted(follower->Append(Texts{"c"}).status()));
  EXPECT_TRUE(absl::IsAborted(follower->Append({}).status()));
  EXPECT_TRUE(absl::IsAborted(follower->Renew("")));
}

TEST_F(Sharing, AnAppendWakesAFollower) {
  const auto leader = Replica();
  const auto follower = Replica();
  Lead(*leader);
  follower->AwaitChange(1ms);
  auto woken = std::async(std::launch::async, [&] { follower->AwaitChange(2 * kForever); });
  ASSERT_TRUE(leader->Append(Texts{"a"}).ok());
  EXPECT_EQ(woken.wait_for(kForever), std::future_status::ready);
}

TEST_F(Sharing, ALeaderThatResignsOrDiesIsReplacedBeforeItsTimeout) {
  auto first = Replica(10 * kForever);
  auto second = Replica(10 * kForever);
  const Term term = Lead(*first);
  ASSERT_EQ(first->Append(Texts{"a"}).value(), 1);
  first->Resign();
  EXPECT_TRUE(absl::IsAborted(first->Append(Texts{"late"}).status()));
  EXPECT_GT(Lead(*second), term);
  ASSERT_EQ(second->Append(Texts{"b"}).value(), 2);
  second.reset();
  EXPECT_TRUE(Eventually([&] { return !first->Look().value().led; }));
  Lead(*first);
  ASSERT_EQ(first->Append(Texts{"c"}).value(), 3);
  EXPECT_THAT(Records(*first, 0, 3), ElementsAre("a", "b", "c"));
}

TEST_F(Sharing, ASilentLeaderIsReplacedAndCanWriteNothing) {
  const auto silent = Replica(1s);
  const auto next = Replica(1s);
  const Term term = Lead(*silent);
  ASSERT_EQ(silent->Append(Texts{"a"}).value(), 1);
  const auto base = silent->NewBase(0).value();
  ASSERT_EQ(base->Add(BasePart::kState, "stale"), OkStatus());
  EXPECT_GT(Lead(*next), term);

  EXPECT_TRUE(absl::IsAborted(silent->Append(Texts{"stale"}).status()));
  EXPECT_TRUE(absl::IsAborted(silent->Append({}).status()));
  EXPECT_TRUE(absl::IsAborted(silent->Renew("")));
  EXPECT_TRUE(absl::IsAborted(silent->SaveSnapshot(1, Texts{"stale"})));
  EXPECT_TRUE(absl::IsAborted(base->Commit(1)));
  EXPECT_TRUE(absl::IsAborted(silent->Shrink({})));
  silent->Resign();

  ASSERT_EQ(next->Append(Texts{"b"}).value(), 2);
  EXPECT_THAT(Records(*silent, 0, silent->FindEnd().value()), ElementsAre("a", "b"));
  EXPECT_EQ(next->Look().value().base, 0);
}

TEST_F(Sharing, RecordsBeforeTheBaseCanBeReadUntilTheLogShrinks) {
  const auto leader = Replica();
  const auto follower = Replica();
  Lead(*leader);
  ASSERT_TRUE(leader->Append(Texts{"a", "b"}).ok());
  ASSERT_EQ(WriteBase(*leader, 2, "base"), OkStatus());
  EXPECT_EQ(follower->Look().value().base, 2);
  EXPECT_THAT(Records(*follower, 0, 2), ElementsAre("a", "b"));
}

}  // namespace
}  // namespace armada
