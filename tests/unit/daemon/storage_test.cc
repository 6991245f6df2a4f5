#include <array>
#include <atomic>
#include <future>
#include <semaphore>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/host/engine_host.h"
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
  StatusOr<Position> LoadSnapshot(absl::FunctionRef<Status(std::string_view)> visit) override {
    return log_->LoadSnapshot(visit);
  }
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
    host.emplace(*log, std::move(state),
                 EngineHost::Listeners{[this](Position position) { views->OnCommit(position); },
                                       [](const std::vector<Order>&) {}, [this] { ++rebuilds; }});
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
  EXPECT_THAT(Salvage(folder / "log").value(), HasSubstr("nothing was changed"));

  RunSql(folder / "log",
         "UPDATE records SET crc = 0 WHERE position = (SELECT max(position) FROM records)");
  EXPECT_THAT(Salvage(folder / "log").value(), HasSubstr("2 jobs had not ended"));
  Start();
  EXPECT_EQ(JobsInEngine(), 0);
  EXPECT_EQ(JobsInViews(), 2);
  EXPECT_EQ(JobsInViews({api::FAILED}), 2);
}

}  // namespace
}  // namespace armada
