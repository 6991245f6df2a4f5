#include "daemon/sqlite/database.h"

#include <sys/stat.h>
#include <unistd.h>

#include <limits>
#include <mutex>
#include <optional>
#include <utility>

#include <sqlite3.h>

#include "core/base/files.h"

namespace armada::sqlite {
namespace {

constexpr int kBusyTimeoutMs = 10'000;

const char* SettingsFor(Database::Mode mode) {
  // A short write-ahead log is soon overwritten in place, and syncing that costs far less than
  // syncing a file that grows.
  switch (mode) {
    case Database::Mode::kDurable:
      return "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA wal_autocheckpoint=256;"
             "PRAGMA journal_size_limit=4194304; PRAGMA cache_size=-512;";
    case Database::Mode::kRebuildable:
      return "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=2000;"
             "PRAGMA journal_size_limit=16777216; PRAGMA cache_size=-2048;";
    case Database::Mode::kReadOnly:
      break;
  }
  return "PRAGMA query_only=ON; PRAGMA cache_size=-512;";
}

// These can be set only before the first page is written. The views count on the page size.
constexpr const char* kNewFileSettings = "PRAGMA page_size=4096; PRAGMA auto_vacuum=INCREMENTAL;";

// SQLite reports a full disk as an I/O error when it is a side file that cannot grow.
constexpr std::int64_t kNearlyNothing = 256 << 10;

}  // namespace

std::int64_t Row::Int() { return sqlite3_column_int64(statement_, column_++); }

double Row::Real() { return sqlite3_column_double(statement_, column_++); }

std::string_view Row::Bytes() {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const auto size = static_cast<std::size_t>(sqlite3_column_bytes(statement_, column_++));
  return data == nullptr ? std::string_view() : std::string_view(data, size);
}

bool Row::SkipNull() {
  const bool null = sqlite3_column_type(statement_, column_) == SQLITE_NULL;
  if (null) ++column_;
  return null;
}

StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path, Mode mode) {
  // Counting allocations takes a lock that all connections share.
  static std::once_flag configured;
  std::call_once(configured, [] { sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); });

  sqlite3* handle = nullptr;
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX |
                    (mode == Mode::kReadOnly ? 0 : SQLITE_OPEN_CREATE);
  const int result = sqlite3_open_v2(path.c_str(), &handle, flags, nullptr);
  std::unique_ptr<Database> database(new Database(handle, path));
  if (result != SQLITE_OK) return database->LastError();
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  if (mode != Mode::kReadOnly) {
    if (struct stat file{}; stat(path.c_str(), &file) == 0 && file.st_size == 0) {
      RETURN_IF_ERROR(database->RunScript(kNewFileSettings));
    }
    RETURN_IF_ERROR(database->RunScript("PRAGMA secure_delete=ON"));
  }
  RETURN_IF_ERROR(database->RunScript(SettingsFor(mode)));
  return database;
}

void Database::Remove(const std::string& path) {
  for (const char* suffix : {"-wal", "-shm", ""}) unlink((path + suffix).c_str());
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

Status Database::RunScript(const std::string& sql) {
  const int result = sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr);
  return result == SQLITE_OK ? OkStatus() : LastError();
}

Status Database::Migrate(std::span<const char* const> steps) {
  ASSIGN_OR_RETURN(const std::int64_t version, QueryInt("PRAGMA user_version"));
  if (std::cmp_equal(version, steps.size())) return OkStatus();
  if (version < 0 || std::cmp_greater(version, steps.size())) {
    return FailedPrecondition(
        "{} has format version {}, and this armadad reads up to {}; upgrade armadad", path_,
        version, steps.size());
  }
  return Transact([&] {
    for (const char* step : steps.subspan(version)) RETURN_IF_ERROR(RunScript(step));
    return RunScript(fmt::format("PRAGMA user_version={}", steps.size()));
  });
}

Status Database::Transact(absl::FunctionRef<Status()> body) {
  RETURN_IF_ERROR(Run("BEGIN"));
  Status status = body();
  if (status.ok()) status = Run("COMMIT");
  // Some errors roll back by themselves.
  if (sqlite3_get_autocommit(handle_) == 0) Run("ROLLBACK").IgnoreError();
  return status;
}

Status Database::RunWith(std::string_view sql, std::span<const Value> values) {
  ASSIGN_OR_RETURN(sqlite3_stmt* const statement, Prepare(sql));
  int index = 0;
  const auto bind = [&]<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, std::monostate>) {
      BindNull(statement, ++index);
    } else {
      Bind(statement, ++index, value);
    }
  };
  for (const Value& value : values) std::visit(bind, value);
  return Step(statement, [](Row) { return OkStatus(); });
}

StatusOr<std::int64_t> Database::FileBytes() {
  return QueryInt("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
}

std::int64_t Database::FreeDiskBytes() const {
  const std::optional<DiskSpace> space = SpaceAt(path_.substr(0, path_.rfind('/')));
  return space ? space->free_bytes : std::numeric_limits<std::int64_t>::max();
}

StatusOr<bool> Database::ReleasePages() {
  ASSIGN_OR_RETURN(const std::int64_t before, QueryInt("PRAGMA freelist_count"));
  if (before == 0) return false;
  RETURN_IF_ERROR(RunScript("PRAGMA incremental_vacuum(256)"));
  ASSIGN_OR_RETURN(const std::int64_t after, QueryInt("PRAGMA freelist_count"));
  return after < before;
}

Status Database::EmptyJournal() {
  ASSIGN_OR_RETURN(const std::int64_t busy, QueryInt("PRAGMA wal_checkpoint(TRUNCATE)"));
  return busy == 0 ? OkStatus() : Unavailable("{} is in use by a long read; try again", path_);
}

StatusOr<sqlite3_stmt*> Database::Prepare(std::string_view sql) {
  const auto known = statements_.find(absl::string_view(sql.data(), sql.size()));
  if (known != statements_.end()) return known->second;
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v3(handle_, sql.data(), static_cast<int>(sql.size()),
                         SQLITE_PREPARE_PERSISTENT, &statement, nullptr) != SQLITE_OK) {
    return LastError();
  }
  statements_.emplace(std::string(sql), statement);
  return statement;
}

Status Database::Step(sqlite3_stmt* statement, absl::FunctionRef<Status(Row)> on_row) {
  Status status;
  int result = SQLITE_ROW;
  while (status.ok() && (result = sqlite3_step(statement)) == SQLITE_ROW) {
    status = on_row(Row(statement));
  }
  if (status.ok() && result != SQLITE_DONE) status = LastError();
  sqlite3_reset(statement);
  return status;
}

Status Database::LastError() const {
  const int code = sqlite3_errcode(handle_);
  if (code == SQLITE_FULL ||
      ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && FreeDiskBytes() < kNearlyNothing)) {
    return Error(StatusCode::kResourceExhausted, "the disk that holds {} is full; free some space",
                 path_);
  }
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    return Error(StatusCode::kDataLoss, "{} is damaged ({})", path_, sqlite3_errmsg(handle_));
  }
  return Unavailable("{}: {}", path_, sqlite3_errmsg(handle_));
}

void Database::BindInt(sqlite3_stmt* statement, int index, std::int64_t value) {
  sqlite3_bind_int64(statement, index, value);
}

void Database::BindNull(sqlite3_stmt* statement, int index) { sqlite3_bind_null(statement, index); }

void Database::Bind(sqlite3_stmt* statement, int index, double value) {
  sqlite3_bind_double(statement, index, value);
}

// A null pointer would bind NULL, so empty values point at "".
void Database::Bind(sqlite3_stmt* statement, int index, std::string_view text) {
  sqlite3_bind_text64(statement, index, text.empty() ? "" : text.data(), text.size(), SQLITE_STATIC,
                      SQLITE_UTF8);
}

void Database::Bind(sqlite3_stmt* statement, int index, Blob blob) {
  sqlite3_bind_blob64(statement, index, blob.bytes.empty() ? "" : blob.bytes.data(),
                      blob.bytes.size(), SQLITE_STATIC);
}

}  // namespace armada::sqlite
