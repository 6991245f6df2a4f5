#include "daemon/sqlite/bulk_insert.h"

#include <span>

namespace armada::sqlite {

BulkInsert::BulkInsert(Database& db, std::string_view table, std::size_t columns)
    : db_(db), columns_(columns) {
  std::string row = "(?";
  for (std::size_t i = 1; i < columns; ++i) row += ",?";
  row += ')';
  // Without OR FAIL, SQLite would copy each page that it changes, to be able to undo the statement.
  one_row_sql_ = fmt::format("INSERT OR FAIL INTO {} VALUES {}", table, row);
  many_rows_sql_ = one_row_sql_;
  for (std::size_t i = 1; i < kRowsAtOnce; ++i) many_rows_sql_.append(",").append(row);
}

Status BulkInsert::Flush() {
  const bool full = values_.size() == kRowsAtOnce * columns_;
  const std::size_t step = full ? values_.size() : columns_;
  for (std::span<const Value> rest = values_; !rest.empty(); rest = rest.subspan(step)) {
    RETURN_IF_ERROR(db_.RunWith(full ? many_rows_sql_ : one_row_sql_, rest.first(step)));
  }
  values_.clear();
  copies_.clear();
  return OkStatus();
}

}  // namespace armada::sqlite
