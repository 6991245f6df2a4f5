#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "daemon/log/checksum.h"
#include "daemon/log/event_log.h"
#include "daemon/sqlite/database.h"

namespace armada {
namespace {

using sqlite::Blob;
using sqlite::Database;
using sqlite::Row;

// The format's version is the number of these steps. Add one for each change; never edit one.
constexpr std::array kMigrations = {R"(
  CREATE TABLE identity(id TEXT NOT NULL) STRICT;
  INSERT INTO identity VALUES (lower(hex(randomblob(16))));
  CREATE TABLE records(position INTEGER PRIMARY KEY, crc INTEGER NOT NULL, body BLOB NOT NULL) STRICT;
  CREATE TABLE snapshot(part INTEGER PRIMARY KEY, parts INTEGER NOT NULL, position INTEGER NOT NULL,
                        crc INTEGER NOT NULL, body BLOB NOT NULL) STRICT;
  CREATE TABLE base(slot INTEGER NOT NULL, position INTEGER NOT NULL, state_parts INTEGER NOT NULL,
                    history_parts INTEGER NOT NULL) STRICT;
  INSERT INTO base VALUES (0, 0, 0, 0);
  CREATE TABLE base0(part INTEGER PRIMARY KEY, kind INTEGER NOT NULL, crc INTEGER NOT NULL,
                     body BLOB NOT NULL) STRICT;
  CREATE TABLE base1(part INTEGER PRIMARY KEY, kind INTEGER NOT NULL, crc INTEGER NOT NULL,
                     body BLOB NOT NULL) STRICT;
)"};

constexpr std::int64_t kBytesPerStep = 1 << 20;
// A mutex is not fair: without a pause, a loop of steps could keep appends out.
constexpr auto kPauseBetweenSteps = std::chrono::milliseconds(1);

// The two tables of parts take turns: `slot` is the one in force.
struct Base {
  std::int64_t slot = 0;
  Position position = 0;
  std::array<std::int64_t, 2> parts = {};  // By BasePart.

  std::string table() const { return slot == 0 ? "base0" : "base1"; }
  Base Next() const { return {slot == 0 ? 1 : 0}; }
};

StatusOr<Base> ReadBaseRow(Database& db) {
  Base base;
  RETURN_IF_ERROR(
      db.Query("SELECT slot, position, state_parts, history_parts FROM base", [&](Row row) {
        base = {row.Int(), static_cast<Position>(row.Int()), {row.Int(), row.Int()}};
      }));
  return base;
}

// The key of the last of the first rows that together make one step's work. `sql` selects keys and
// sizes.
template <typename... Values>
StatusOr<std::int64_t> EndOfStep(Database& db, const std::string& sql, const Values&... values) {
  std::int64_t last = 0;
  std::int64_t bytes = 0;
  Status status = db.Query(
      sql,
      [&](Row row) {
        last = row.Int();
        bytes += row.Int();
        return bytes < kBytesPerStep ? OkStatus() : absl::CancelledError();
      },
      values...);
  if (!status.ok() && !absl::IsCancelled(status)) return status;
  return last;
}

// SQLite zeroes a row that is deleted, but not the copies that it left when it moved between pages.
// Only a DELETE with no condition clears every page of a table, so each of these ends with one.
// They return whether more is left to do.

StatusOr<bool> EraseSomeOfOtherBase(Database& db) {
  ASSIGN_OR_RETURN(const Base base, ReadBaseRow(db));
  const std::string table = base.Next().table();
  ASSIGN_OR_RETURN(const std::int64_t end, db.QueryInt("SELECT max(part) FROM " + table));
  if (end == 0) return false;
  ASSIGN_OR_RETURN(const std::int64_t last,
                   EndOfStep(db, "SELECT part, length(body) FROM " + table + " ORDER BY part"));
  RETURN_IF_ERROR(last == end ? db.Run("DELETE FROM " + table)
                              : db.Run("DELETE FROM " + table + " WHERE part <= ?", last));
  return last != end;
}

StatusOr<bool> EraseSomeOldRecords(Database& db) {
  ASSIGN_OR_RETURN(const Base base, ReadBaseRow(db));
  ASSIGN_OR_RETURN(
      const Position last,
      EndOfStep(db, "SELECT position, length(body) FROM records WHERE position <= ? ORDER BY 1",
                base.position));
  if (last == 0) return false;
  RETURN_IF_ERROR(db.Transact([&] {
    RETURN_IF_ERROR(db.Run("DELETE FROM records WHERE position <= ?", last));
    if (last < base.position) return OkStatus();
    return db.RunScript(
        "CREATE TABLE kept AS SELECT * FROM records; DELETE FROM records;"
        "INSERT INTO records SELECT * FROM kept; DROP TABLE kept;");
  }));
  return true;
}

Status NeedRoom(const Database& db, std::int64_t bytes) {
  if (db.FreeDiskBytes() >= bytes) return OkStatus();
  return Error(StatusCode::kResourceExhausted,
               "the disk is too full to rewrite {}, which then shrinks; free some space",
               db.path());
}

class SqliteLogReader final : public LogReader {
 public:
  explicit SqliteLogReader(std::unique_ptr<Database> db) : db_(std::move(db)) {}

  Status Frozen(absl::FunctionRef<Status()> body) override { return db_->Transact(body); }

  StatusOr<Position> FindBase() override {
    ASSIGN_OR_RETURN(const Base base, ReadBaseRow(*db_));
    return base.position;
  }

  Status ReadBase(BasePart kind, VisitPart visit) override {
    Status damaged =
        Error(StatusCode::kDataLoss, "{} is damaged in the history that it keeps", db_->path());
    ASSIGN_OR_RETURN(const Base base, ReadBaseRow(*db_));
    std::int64_t visited = 0;
    RETURN_IF_ERROR(db_->Query(
        "SELECT crc, body FROM " + base.table() + " WHERE kind = ? ORDER BY part",
        [&](Row row) {
          const std::int64_t crc = row.Int();
          const std::string_view body = row.Bytes();
          ++visited;
          return crc == Checksum(body) ? visit(body) : damaged;
        },
        kind));
    return visited == base.parts.at(static_cast<std::size_t>(kind)) ? OkStatus() : damaged;
  }

  StatusOr<Position> ReadSnapshot(Position first, Position last, VisitPart visit) override {
    Status damaged = Error(StatusCode::kDataLoss, "the snapshot in {} is damaged", db_->path());
    Position position = 0;
    std::int64_t expected = 0;
    std::int64_t visited = 0;
    RETURN_IF_ERROR(db_->Query(
        "SELECT parts, position, crc, body FROM snapshot WHERE position BETWEEN ? AND ?"
        " ORDER BY part",
        [&](Row row) {
          expected = row.Int();
          position = row.Int();
          const std::int64_t crc = row.Int();
          const std::string_view body = row.Bytes();
          ++visited;
          return crc == Checksum(body) ? visit(body) : damaged;
        },
        first, last));
    if (visited != expected) return damaged;
    return position;
  }

  Status Read(Position after, Position through,
              absl::FunctionRef<Status(Position, std::string_view)> visit) override {
    Position next = after + 1;
    const auto damaged = [&] {
      return Error(StatusCode::kDataLoss, "{} is damaged at record {}", db_->path(), next);
    };
    RETURN_IF_ERROR(db_->Query(
        "SELECT position, crc, body FROM records WHERE position > ? AND position <= ?"
        " ORDER BY position",
        [&](Row row) {
          const Position position = row.Int();
          const std::int64_t crc = row.Int();
          const std::string_view body = row.Bytes();
          return position == next && crc == Checksum(body) ? visit(next++, body) : damaged();
        },
        after, through));
    return next > through ? OkStatus() : damaged();
  }

 private:
  std::unique_ptr<Database> db_;
};

class SqliteBaseWriter final : public BaseWriter {
 public:
  SqliteBaseWriter(Database& db, std::mutex& mutex, Position& end, const Base& base)
      : db_(db), mutex_(mutex), end_(end), base_(base) {}

  Status Add(BasePart kind, std::string_view part) override {
    const auto size = static_cast<std::int64_t>(part.size());
    const std::int64_t crc = Checksum(part);
    const std::scoped_lock lock(mutex_);
    // Pages that the write-ahead log holds and the file has no room for would block every append.
    RETURN_IF_ERROR(NeedRoom(db_, 2 * (std::min(written_, kBytesPerStep) + size)));
    written_ += size;
    ++base_.parts.at(static_cast<std::size_t>(kind));
    return db_.Run("INSERT INTO " + base_.table() + " VALUES (NULL, ?, ?, ?)", kind, crc,
                   Blob{part});
  }

  Status Commit(Position position) override {
    const std::scoped_lock lock(mutex_);
    RETURN_IF_ERROR(
        db_.Run("UPDATE base SET slot = ?, position = ?, state_parts = ?, history_parts = ?",
                base_.slot, position, base_.parts[0], base_.parts[1]));
    end_ = std::max(end_, position);
    return OkStatus();
  }

 private:
  Database& db_;
  std::mutex& mutex_;
  Position& end_;
  Base base_;
  std::int64_t written_ = 0;
};

class SqliteLog final : public EventLog {
 public:
  SqliteLog(std::unique_ptr<Database> db, std::string id)
      : db_(std::move(db)), id_(std::move(id)) {}

  const std::string& id() const override { return id_; }

  StatusOr<Position> FindEnd() override {
    const std::scoped_lock lock(mutex_);
    ASSIGN_OR_RETURN(const Position last, db_->QueryInt("SELECT max(position) FROM records"));
    ASSIGN_OR_RETURN(const Base base, ReadBaseRow(*db_));
    end_ = std::max(last, base.position);
    return end_;
  }

  StatusOr<Position> Append(std::span<const std::string> records) override {
    const std::scoped_lock lock(mutex_);
    Position position = end_;
    RETURN_IF_ERROR(db_->Transact([&] {
      for (const std::string& record : records) {
        RETURN_IF_ERROR(db_->Run("INSERT INTO records VALUES (?, ?, ?)", ++position,
                                 Checksum(record), Blob{record}));
      }
      return OkStatus();
    }));
    return end_ = position;
  }

  Status SaveSnapshot(Position position, std::span<const std::string> parts) override {
    const std::scoped_lock lock(mutex_);
    return db_->Transact([&] {
      RETURN_IF_ERROR(db_->Run("DELETE FROM snapshot"));
      for (const std::string& part : parts) {
        RETURN_IF_ERROR(db_->Run("INSERT INTO snapshot VALUES (NULL, ?, ?, ?, ?)", parts.size(),
                                 position, Checksum(part), Blob{part}));
      }
      return OkStatus();
    });
  }

  StatusOr<std::unique_ptr<BaseWriter>> NewBase(std::int64_t expected_bytes) override {
    RETURN_IF_ERROR(InSteps(EraseSomeOfOtherBase, {}));
    const std::scoped_lock lock(mutex_);
    RETURN_IF_ERROR(NeedRoom(*db_, expected_bytes));
    ASSIGN_OR_RETURN(const Base base, ReadBaseRow(*db_));
    return std::make_unique<SqliteBaseWriter>(*db_, mutex_, end_, base.Next());
  }

  Status Shrink(const std::stop_token& stop) override {
    RETURN_IF_ERROR(InSteps(EraseSomeOfOtherBase, stop));
    RETURN_IF_ERROR(InSteps(EraseSomeOldRecords, stop));
    RETURN_IF_ERROR(InSteps([](Database& db) { return db.ReleasePages(); }, stop));
    const std::scoped_lock lock(mutex_);
    return db_->EmptyJournal();
  }

  StatusOr<std::int64_t> StoredBytes() override {
    const std::scoped_lock lock(mutex_);
    return db_->FileBytes();
  }

  StatusOr<std::unique_ptr<LogReader>> NewReader() const override {
    return OpenSqliteLogReader(db_->path());
  }

 private:
  Status InSteps(StatusOr<bool> (*step)(Database&), const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(kPauseBetweenSteps)) {
      const std::scoped_lock lock(mutex_);
      ASSIGN_OR_RETURN(const bool more, step(*db_));
      if (!more) return OkStatus();
    }
    return absl::CancelledError();
  }

  std::mutex mutex_;
  std::unique_ptr<Database> db_;
  std::string id_;
  Position end_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<EventLog>> OpenSqliteLog(const std::string& path) {
  ASSIGN_OR_RETURN(std::unique_ptr<Database> db, Database::Open(path, Database::Mode::kDurable));
  RETURN_IF_ERROR(db->Migrate(kMigrations));
  std::string id;
  RETURN_IF_ERROR(db->Query("SELECT id FROM identity", [&](Row row) { id = row.String(); }));
  auto log = std::make_unique<SqliteLog>(std::move(db), std::move(id));
  RETURN_IF_ERROR(log->FindEnd().status());
  return log;
}

StatusOr<std::unique_ptr<LogReader>> OpenSqliteLogReader(const std::string& path) {
  ASSIGN_OR_RETURN(std::unique_ptr<Database> db, Database::Open(path, Database::Mode::kReadOnly));
  return std::make_unique<SqliteLogReader>(std::move(db));
}

}  // namespace armada
