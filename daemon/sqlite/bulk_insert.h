#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/sqlite/database.h"

namespace armada::sqlite {

// Inserts rows many to a statement, which spares SQLite opening the table and its indexes for each.
// Use it within a transaction, and roll that back if it fails.
class BulkInsert {
 public:
  // `table` may be followed by a list of columns.
  BulkInsert(Database& db, std::string_view table, std::size_t columns);

  // The row may not be in the table until Flush. Values are copied.
  template <typename... Values>
  Status Add(const Values&... values) {
    (Append(values), ...);
    return values_.size() < kRowsAtOnce * columns_ ? OkStatus() : Flush();
  }

  Status Flush();

 private:
  static constexpr std::size_t kRowsAtOnce = 32;

  void Append(std::string_view text) { values_.emplace_back(Keep(text)); }
  void Append(Blob blob) { values_.emplace_back(Blob{Keep(blob.bytes)}); }
  template <typename T>
    requires std::integral<T> || std::is_enum_v<T>
  void Append(T value) {
    values_.emplace_back(static_cast<std::int64_t>(value));
  }
  template <typename T>
  void Append(const std::optional<T>& value) {
    if (value) {
      Append(*value);
    } else {
      values_.emplace_back();
    }
  }
  std::string_view Keep(std::string_view bytes) { return copies_.emplace_back(bytes); }

  Database& db_;
  std::size_t columns_;
  std::string one_row_sql_;
  std::string many_rows_sql_;
  std::vector<Value> values_;
  std::deque<std::string> copies_;
};

}  // namespace armada::sqlite
