#pragma once

// A thin layer over SQLite. Values only ever reach SQL as bound parameters.

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "core/base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace armada::sqlite {

// Marks a parameter as bytes; plain strings are bound as text.
struct Blob {
  std::string_view bytes;
};

using Value = std::variant<std::monostate, std::int64_t, double, std::string_view, Blob>;

// The current row of a query, read from left to right. Views last until the next row.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  std::int64_t Int();
  double Real();
  std::string_view Bytes();  // Of text or a blob. NULL is empty.
  std::string String() { return std::string(Bytes()); }
  // Moves on only if the column is NULL.
  bool SkipNull();

 private:
  sqlite3_stmt* statement_;
  int column_ = 0;
};

// One connection. Not thread-safe.
//
// Errors: kResourceExhausted for a full disk, kDataLoss for damage, kUnavailable for the rest.
class Database {
 public:
  enum class Mode : std::uint8_t {
    kDurable,      // A commit survives a power cut.
    kRebuildable,  // A power cut may undo the last commits.
    kReadOnly,
  };

  static StatusOr<std::unique_ptr<Database>> Open(const std::string& path, Mode mode);
  // Removes a closed database with its side files.
  static void Remove(const std::string& path);

  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  const std::string& path() const { return path_; }

  // Several statements, without parameters.
  Status RunScript(const std::string& sql);

  // `steps[n]` takes the schema from version n to n + 1. Those needed run in one transaction.
  // kFailedPrecondition if the file has a later version.
  Status Migrate(std::span<const char* const> steps);

  // Commits if `body` succeeds, and otherwise rolls back.
  Status Transact(absl::FunctionRef<Status()> body);

  template <typename... Values>
  Status Run(std::string_view sql, const Values&... values) {
    return Query(sql, [](Row) {}, values...);
  }

  // For when the number of parameters is not fixed.
  Status RunWith(std::string_view sql, std::span<const Value> values);

  // `on_row` takes a Row and returns a Status or nothing. It must not run the same `sql`.
  template <typename OnRow, typename... Values>
  Status Query(std::string_view sql, const OnRow& on_row, const Values&... values) {
    ASSIGN_OR_RETURN(sqlite3_stmt* const statement, Prepare(sql));
    [[maybe_unused]] int index = 0;
    (Bind(statement, ++index, values), ...);
    return Step(statement, [&](Row row) {
      if constexpr (std::is_void_v<decltype(on_row(row))>) {
        on_row(row);
        return OkStatus();
      } else {
        return on_row(row);
      }
    });
  }

  // The first column of the only row, or 0 if there is none.
  template <typename... Values>
  StatusOr<std::int64_t> QueryInt(std::string_view sql, const Values&... values) {
    std::int64_t value = 0;
    RETURN_IF_ERROR(Query(sql, [&](Row row) { value = row.Int(); }, values...));
    return value;
  }

  // The file's size, as it will be once the write-ahead log is merged into it.
  StatusOr<std::int64_t> FileBytes();
  // What is left on the disk that holds it.
  std::int64_t FreeDiskBytes() const;
  // Gives up to a mebibyte of unused pages back to the disk. Returns whether there were any.
  StatusOr<bool> ReleasePages();
  // Merges and empties the write-ahead log, which holds earlier states of pages. Waits for readers.
  Status EmptyJournal();

 private:
  Database(sqlite3* handle, std::string path) : handle_(handle), path_(std::move(path)) {}

  StatusOr<sqlite3_stmt*> Prepare(std::string_view sql);
  Status Step(sqlite3_stmt* statement, absl::FunctionRef<Status(Row)> on_row);
  Status LastError() const;

  static void BindInt(sqlite3_stmt* statement, int index, std::int64_t value);
  static void BindNull(sqlite3_stmt* statement, int index);
  static void Bind(sqlite3_stmt* statement, int index, double value);
  static void Bind(sqlite3_stmt* statement, int index, std::string_view text);
  static void Bind(sqlite3_stmt* statement, int index, Blob blob);
  template <typename T>
    requires std::integral<T> || std::is_enum_v<T>
  static void Bind(sqlite3_stmt* statement, int index, T value) {
    BindInt(statement, index, static_cast<std::int64_t>(value));
  }
  template <typename T>
  static void Bind(sqlite3_stmt* statement, int index, const std::optional<T>& value) {
    return value ? Bind(statement, index, *value) : BindNull(statement, index);
  }

  sqlite3* handle_;
  std::string path_;
  absl::flat_hash_map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace armada::sqlite
