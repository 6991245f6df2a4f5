#include <array>
#include <utility>

#include <zlib.h>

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
)"};

// SQLite notices damage to its own structures, but not to the bytes that they hold.
std::int64_t Checksum(std::string_view bytes) {
  return static_cast<std::int64_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

class SqliteLogReader final : public LogReader {
 public:
  explicit SqliteLogReader(std::unique_ptr<Database> db) : db_(std::move(db)) {}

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

class SqliteLog final : public EventLog {
 public:
  SqliteLog(std::unique_ptr<Database> db, std::string id)
      : db_(std::move(db)), id_(std::move(id)) {}

  const std::string& id() const override { return id_; }

  StatusOr<Position> FindEnd() override {
    ASSIGN_OR_RETURN(end_, db_->QueryInt("SELECT max(position) FROM records"));
    return end_;
  }

  StatusOr<Position> Append(std::span<const std::string> records) override {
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
    return db_->Transact([&] {
      RETURN_IF_ERROR(db_->Run("DELETE FROM snapshot"));
      for (const std::string& part : parts) {
        RETURN_IF_ERROR(db_->Run("INSERT INTO snapshot VALUES (NULL, ?, ?, ?, ?)", parts.size(),
                                 position, Checksum(part), Blob{part}));
      }
      return OkStatus();
    });
  }

  StatusOr<Position> LoadSnapshot(absl::FunctionRef<Status(std::string_view)> visit) override {
    Status damaged = Error(StatusCode::kDataLoss, "the snapshot in {} is damaged", db_->path());
    Position position = 0;
    std::int64_t expected = 0;
    std::int64_t visited = 0;
    RETURN_IF_ERROR(
        db_->Query("SELECT parts, position, crc, body FROM snapshot ORDER BY part", [&](Row row) {
          expected = row.Int();
          position = row.Int();
          const std::int64_t crc = row.Int();
          const std::string_view body = row.Bytes();
          ++visited;
          return crc == Checksum(body) ? visit(body) : damaged;
        }));
    if (visited != expected) return damaged;
    return position;
  }

  StatusOr<std::unique_ptr<LogReader>> NewReader() const override {
    return OpenSqliteLogReader(db_->path());
  }

 private:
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
