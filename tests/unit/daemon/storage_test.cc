#include <array>
#include <atomic>
#include <cstdlib>
#include <future>
#include <numeric>
#include <random>
#include <semaphore>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/base/files.h"
#include "daemon/host/engine_host.h"
#include "daemon/host/log_copy.h"
#include "daemon/retention/compaction.h"
#include "daemon/sqlite/database.h"
#include "daemon/views/views.h"
#include "temp_folder.h"

namespace armada {
namespace {

using sqlite::Database;
using testing::ElementsAre;
using testing::HasSubstr;

void RunSql(const std::string& path, const std::string& sql) {
  ASSERT_EQ(Database::Open(path, Database::Mode::kDurable).value()->RunScript(sql), OkStatus());
}

TEST(Migrations, RunOnlyTheMissingStepsAndKeepTheData) {
  const TempFolder folder;
  const auto db = Database::Open(folder / "db", Database::Mode::kDurable).value();
  const std::array steps = {"CREATE TABLE t(a); INSERT INTO t VALUES (1);",
                            "ALTER TABLE t ADD b DEFAULT 2;", "ALTER TABLE t ADD c; not sql"};
  ASSERT_EQ(db->Migrate(std::span(steps).first(1)), OkStatus());
  EXPECT_FALSE(db->Migrate(steps).ok());
  EXPECT_EQ(db->QueryInt("PRAGMA user_version").value(), 1) << "a failed upgrade changes nothing";
  ASSERT_EQ(db->Migrate(std::span(steps).first(2)), OkStatus());
  EXPECT_EQ(db->QueryInt("SELECT sum(a + b) FROM t").value(), 3);
  EXPECT_THAT(Message(db->Migrate(std::span(steps).first(1))), HasSubstr("upgrade armadad"));
}

TEST(SqliteLog, ReportsAChangedOrMissingRecord) {
  for (const char* damage : {"UPDATE records SET body = x'00' WHERE position = 2",
                             "DELETE FROM records WHERE position = 2"}) {
    const TempFolder folder;
    const auto log = OpenSqliteLog(folder / "log").value();
    ASSERT_EQ(log->Append(std::vector<std::string>{"a", "b", "c"}).value(), 3);
    RunSql(folder / "log", damage);
    std::vector<std::string> read;
    const Status status =
        log->NewReader().value()->Read(0, 3, [&](Position, std::string_view body) {
          read.emplace_back(body);
          return OkStatus();
        });
    EXPECT_TRUE(absl::IsDataLoss(status)) << damage;
    EXPECT_THAT(read, ElementsAre("a"));
  }
}

// A real log whose next append can be held back, refused, or stored and yet reported as failed.
class FaultyLog final : public EventLog {
 public:
  enum class Fault : std::uint8_t { kNone, kHold, kRefuse, kStoreAndFail };

  explicit FaultyLog(const std::string& path) : log_(OpenSqliteLog(path).value()) {}

  StatusOr<Position> Append(std::span<const std::string> records) override {
    ++appends;
    const Fault now = fault.exchange(Fault::kNone);
    if (now == Fault::kHold) {
      holding.release();
      resume.acquire();
    }
    if (now == Fault::kRefuse) return absl::ResourceExhaustedError("full");
    StatusOr<Position> position = log_->Append(records);
    return now == Fault::kStoreAndFail ? absl::UnavailableError("in doubt") : position;
  }

  const std::string& id() const override { return log_->id(); }
  StatusOr<Position> FindEnd() override { return log_->FindEnd(); }
  Status SaveSnapshot(Position position, std::span<const std::string> parts) override {
    return log_->SaveSnapshot(position, parts);
  }
  StatusOr<std::unique_ptr<BaseWriter>> NewBase(std::int64_t expected_bytes) override {
    return log_->NewBase(expected_bytes);
  }
  Status Shrink(const std::stop_token& stop) override { return log_->Shrink(stop); }
  StatusOr<std::int64_t> StoredBytes() override { return log_->StoredBytes(); }
  StatusOr<std::unique_ptr<LogReader>> NewReader() const override { return log_->NewReader(); }

  std::atomic<Fault> fault = Fault::kNone;
  std::atomic<int> appends = 0;
  std::binary_semaphore holding{0};
  std::binary_semaphore resume{0};

 private:
  std::unique_ptr<EventLog> log_;
};

// Queues jobs whose specs are large enough to need a record each.
EngineHost::Command SubmitJobs(int count) {
  return [count](Engine& engine) {
    Submission submission;
    for (int i = 0; i < count; ++i) {
      logv1::JobsSubmitted& group = submission.groups.emplace_back();
      group.set_queue("q");
      group.set_job_set("s");
      group.add_shapes();
      group.add_specs()->set_item(std::string(300'000, 'x'));
      group.add_jobs();
    }
    const Admission admission = engine.Check(submission);
    engine.Submit(std::move(submission), admission);
  };
}

class Host : public testing::Test {
 protected:
  void SetUp() override {
    Start();
    logv1::NodesDeclared nodes;
    nodes.add_nodes();
    ASSERT_EQ(host->Execute([&](Engine& engine) { engine.DeclareNodes(nodes); }), OkStatus());
  }

  void Start() {
    log.emplace(folder / "log");
    Recovered state = Recover(*log).value();
    replayed = state.changes_replayed;
    views = Views::Open(folder / "views", *log, state.position).value();
    host.emplace(*log,
                 EngineHost::Listeners{[this](Position position) { views->OnCommit(position); },
                                       [](const std::vector<Order>&) {}, [this] { ++rebuilds; }});
    host->Lead(std::move(state));
  }

  void Stop() {
    host.reset();
    views.reset();
    log.reset();
  }

  std::size_t JobsInEngine() {
    std::size_t count = 0;
    EXPECT_EQ(host->Execute([&](Engine& engine) { count = engine.db().jobs().size(); }),
              OkStatus());
    return count;
  }

  std::size_t JobsInViews(const std::vector<api::JobState>& states = {}) {
    std::size_t count = 0;
    EXPECT_EQ(views->Read([&](ViewReader& reader) {
      count = reader.SelectJobs({.states = states}).value().size();
      return OkStatus();
    }),
              OkStatus());
    return count;
  }

  TempFolder folder;
  std::atomic<int> rebuilds = 0;
  std::size_t replayed = 0;
  std::optional<FaultyLog> log;
  std::unique_ptr<Views> views;
  std::optional<EngineHost> host;
};

TEST_F(Host, NothingIsSeenBeforeItsCommitAndWhatWaitsSharesOne) {
  log->fault = FaultyLog::Fault::kHold;
  std::future<Status> first = std::async([&] { return host->Execute(SubmitJobs(1)); });
  log->holding.acquire();
  const int appends = log->appends;

  // The engine goes on meanwhile. Each of these is a round of its own.
  for (int i = 0; i < 5; ++i) {
    host->Post(SubmitJobs(1));
    for (int round = 0; round < 2; ++round) {
      std::promise<void> ran;
      host->Post([&](Engine&) { ran.set_value(); });
      ran.get_future().wait();
    }
  }
  EXPECT_EQ(first.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  EXPECT_EQ(JobsInViews(), 0);

  log->resume.release();
  EXPECT_EQ(first.get(), OkStatus());
  EXPECT_EQ(JobsInEngine(), 6);
  EXPECT_EQ(JobsInViews(), 6);
  EXPECT_EQ(log->appends, appends + 1);
}

TEST_F(Host, ARefusedCommitLeavesNoTrace) {
  log->fault = FaultyLog::Fault::kRefuse;
  EXPECT_TRUE(absl::IsResourceExhausted(host->Execute(SubmitJobs(3))));
  EXPECT_EQ(rebuilds, 1);
  EXPECT_EQ(JobsInEngine(), 0);
  EXPECT_EQ(host->Execute(SubmitJobs(2)), OkStatus());
  EXPECT_EQ(JobsInViews(), 2);
}

TEST_F(Host, ThePolicyOutlastsARebuild) {
  ASSERT_EQ(host->Execute([](Engine& engine) { engine.SetPolicy({.protected_fraction = 3}); }),
            OkStatus());
  log->fault = FaultyLog::Fault::kRefuse;
  ASSERT_FALSE(host->Execute(SubmitJobs(1)).ok());

  double fraction = 0;
  ASSERT_EQ(host->Execute([&](Engine& engine) { fraction = engine.policy().protected_fraction; }),
            OkStatus());
  EXPECT_EQ(rebuilds, 1);
  EXPECT_EQ(fraction, 3);
}

TEST_F(Host, ACommitInDoubtIsSettledBeforeTheCallerHears) {
  log->fault = FaultyLog::Fault::kStoreAndFail;
  EXPECT_FALSE(host->Execute(SubmitJobs(3)).ok());
  EXPECT_EQ(JobsInViews(), 3);
  EXPECT_EQ(JobsInEngine(), 3);
}

TEST_F(Host, StartsFromItsSnapshotOrWithoutADamagedOne) {
  ASSERT_EQ(host->Execute(SubmitJobs(3)), OkStatus());
  Stop();
  Start();
  EXPECT_EQ(replayed, 0);
  EXPECT_EQ(JobsInEngine(), 3);

  Stop();
  RunSql(folder / "log", "DELETE FROM snapshot WHERE part = 2");
  Start();
  EXPECT_GT(replayed, 0);
  EXPECT_EQ(JobsInEngine(), 3);
}

TEST_F(Host, SalvageKeepsWholeSubmitsOnlyAndRunsNothingAgain) {
  ASSERT_EQ(host->Execute(SubmitJobs(2)), OkStatus());
  ASSERT_EQ(host->Execute(SubmitJobs(3)), OkStatus());
  Stop();
  EXPECT_THAT(SalvageIfDamaged(folder / "log", folder / "views").value(),
              HasSubstr("nothing was changed"));

  RunSql(folder / "log",
         "UPDATE records SET crc = 0 WHERE position = (SELECT max(position) FROM records)");
  EXPECT_THAT(SalvageIfDamaged(folder / "log", folder / "views").value(),
              HasSubstr("2 jobs had not ended"));
  Start();
  EXPECT_EQ(JobsInEngine(), 0);
  EXPECT_EQ(JobsInViews(), 2);
  EXPECT_EQ(JobsInViews({api::FAILED}), 2);
}

class TrimmedLog : public Host {
 protected:
  // Job `number` is a submit of its own, whose environment repeats Secret(number).
  static std::string Secret(JobNumber number) { return fmt::format("<secret {}>", number); }

  void SubmitAndCancel(int count) {
    ASSERT_EQ(host->Execute([&](Engine& engine) {
      for (int i = 0; i < count; ++i) {
        const JobNumber number = engine.db().last_job() + 1;
        Submission submission;
        std::string& variable = *submission.opening.mutable_context()->add_environment();
        for (auto left = random() % (i % 4 == 0 ? 700 : 30) + 1; left > 0; --left) {
          variable += Secret(number);
        }
        logv1::JobsSubmitted& group = submission.groups.emplace_back();
        group.set_queue("q");
        group.set_job_set(fmt::format("set {}", i % 3));
        group.add_shapes();
        group.add_specs()->set_item("spec");
        group.add_jobs()->set_client_id(fmt::format("client {}", number));
        const Admission admission = engine.Check(submission);
        engine.Submit(std::move(submission), admission);
        engine.Cancel(std::array{number}, "user", "why");
      }
    }),
              OkStatus());
  }

  void PruneAndCompact(const std::vector<JobNumber>& jobs) {
    ASSERT_EQ(host->Execute([&](Engine& engine) { engine.Prune(jobs); }), OkStatus());
    ASSERT_EQ(CompactLog(*log, *views, {}), OkStatus());
    ASSERT_EQ(views->Shrink({}), OkStatus());
  }

  // Every row of every table, with its values' types.
  std::vector<std::string> Rows() {
    JobsInViews();
    const auto db = Database::Open(folder / "views", Database::Mode::kReadOnly).value();
    std::vector<std::string> rows;
    const Status status = db->Query(
        "SELECT 'SELECT ''' || s.name || ''' || ' || group_concat(''' '' || quote(' || c.name ||"
        " ')', ' || ') || ' FROM ' || s.name FROM sqlite_schema s, pragma_table_info(s.name) c"
        " WHERE s.type = 'table' AND s.name != 'source' GROUP BY s.name",
        [&](sqlite::Row table) {
          return db->Query(table.String(), [&](sqlite::Row row) { rows.push_back(row.String()); });
        });
    EXPECT_EQ(status, OkStatus());
    return rows;
  }

  void DamageHistory() {
    RunSql(folder / "log",
           "UPDATE base0 SET crc = 0 WHERE kind = 1; UPDATE base1 SET crc = 0 WHERE kind = 1");
  }

  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
};

TEST_F(TrimmedLog, RebuildsTheSameViewsAndState) {
  SubmitAndCancel(20);
  ASSERT_EQ(host->Execute(SubmitJobs(3)), OkStatus());
  PruneAndCompact({1, 2, 5, 20});
  SubmitAndCancel(2);
  ASSERT_EQ(host->Execute([](Engine& engine) { engine.Prune(std::array<JobNumber, 1>{3}); }),
            OkStatus());
  const std::vector<std::string> rows = Rows();
  Stop();

  Database::Remove(folder / "views");
  RunSql(folder / "log", "DELETE FROM snapshot");
  Start();
  EXPECT_EQ(Rows(), rows);
  EXPECT_EQ(JobsInViews(), 20);
  EXPECT_EQ(JobsInEngine(), 3);
}

TEST_F(TrimmedLog, ViewsThatAPowerCutSetBackAreRebuilt) {
  SubmitAndCancel(3);
  JobsInViews();
  Stop();
  const std::string old_views = ReadFile(folder / "views").value();
  Start();
  PruneAndCompact({1});
  const std::vector<std::string> rows = Rows();
  Stop();

  Database::Remove(folder / "views");
  ASSERT_EQ(ReplaceFile(folder / "views", old_views), OkStatus());
  Start();
  EXPECT_EQ(Rows(), rows);
}

TEST_F(TrimmedLog, HoldsNoTraceOfAPrunedEnvironment) {
  constexpr int kJobs = 300;
  SubmitAndCancel(kJobs);
  std::vector<JobNumber> left(kJobs);
  std::iota(left.begin(), left.end(), 1);
  std::ranges::shuffle(left, random);
  while (!left.empty()) {
    const std::vector<JobNumber> going(left.end() - 20, left.end());
    left.resize(left.size() - going.size());
    PruneAndCompact(going);
    for (const std::string name : {"log", "views"}) {
      // By another process, since closing a file drops all of this one's locks on it.
      const std::string copy = fmt::format("cat {0} {0}-wal > {0}.copy", folder / name);
      ASSERT_EQ(std::system(copy.c_str()), 0);  // NOLINT(bugprone-command-processor)
      const std::string bytes = ReadFile(folder / (name + ".copy"), 1U << 30U).value();
      for (const JobNumber job : going)
        EXPECT_EQ(bytes.find(Secret(job)), std::string::npos) << name;
      if (left.empty()) continue;
      EXPECT_NE(bytes.find(Secret(left.front())), std::string::npos) << name;
    }
  }
  for (const std::string& row : Rows()) {
    EXPECT_THAT(row, testing::ContainsRegex("^(progress|queues|nodes|pruned_client_ids) "));
  }
}

TEST_F(TrimmedLog, ABaseThatWasNotCommittedCountsForNothing) {
  SubmitAndCancel(5);
  PruneAndCompact({1});
  const std::int64_t bytes = log->StoredBytes().value();
  ASSERT_EQ(log->NewBase(0).value()->Add(BasePart::kHistory, std::string(1 << 20, 'x')),
            OkStatus());
  const std::vector<std::string> rows = Rows();
  Stop();

  Database::Remove(folder / "views");
  Start();
  EXPECT_EQ(Rows(), rows);
  ASSERT_EQ(log->Shrink({}), OkStatus());
  EXPECT_EQ(log->StoredBytes().value(), bytes);
}

TEST_F(TrimmedLog, SalvageKeepsTheBase) {
  SubmitAndCancel(5);
  PruneAndCompact({1});
  SubmitAndCancel(1);
  SubmitAndCancel(2);
  Stop();
  EXPECT_THAT(SalvageIfDamaged(folder / "log", folder / "views").value(),
              HasSubstr("nothing was changed"));

  RunSql(folder / "log",
         "UPDATE records SET crc = 0 WHERE position = (SELECT max(position) FROM records)");
  EXPECT_THAT(SalvageIfDamaged(folder / "log", folder / "views").value(),
              HasSubstr("Kept the first"));
  Start();
  EXPECT_EQ(JobsInViews(), 5);
}

TEST_F(TrimmedLog, ADamagedBaseIsMendedFromTheViewsOrElseSetAside) {
  SubmitAndCancel(5);
  PruneAndCompact({1});
  const std::vector<std::string> rows = Rows();
  Stop();
  EXPECT_FALSE(MendBase(folder / "log", folder / "views").value());

  DamageHistory();
  EXPECT_TRUE(MendBase(folder / "log", folder / "views").value());
  Database::Remove(folder / "views");
  Start();
  EXPECT_EQ(Rows(), rows);
  Stop();

  DamageHistory();
  Database::Remove(folder / "views");
  EXPECT_FALSE(MendBase(folder / "log", folder / "views").value());
  EXPECT_THAT(SalvageIfDamaged(folder / "log", folder / "views").value(),
              HasSubstr("first 0 records"));
  Start();
  EXPECT_EQ(JobsInViews(), 0);
}

TEST_F(TrimmedLog, ClientIdsOutlastTheirJobsUntilTheirLifetimeIsOver) {
  const auto known = [&](const std::string& client_id) {
    bool found = false;
    EXPECT_EQ(views->Read([&](ViewReader& reader) {
      found = reader.FindByClientId("q", client_id, 0, 100).value().has_value();
      return OkStatus();
    }),
              OkStatus());
    return found;
  };
  const auto prune_after = [&](Duration time, JobNumber job) {
    EXPECT_EQ(host->Execute([&](Engine& engine) {
      engine.SetTime(engine.db().time() + time);
      engine.Prune(std::array{job});
    }),
              OkStatus());
  };
  SubmitAndCancel(3);
  prune_after(kClientIdLifetime - std::chrono::hours(1), 1);
  EXPECT_TRUE(known("client 1"));
  prune_after(std::chrono::hours(2), 2);
  EXPECT_FALSE(known("client 1"));
  EXPECT_FALSE(known("client 2"));
  EXPECT_TRUE(known("client 3"));
}

}  // namespace
}  // namespace armada
