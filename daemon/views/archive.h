#pragma once

// The views' tables to and from serialised armadad.history.v1.Part messages.

#include <string_view>

#include "daemon/sqlite/database.h"

namespace armada {

// Call it in a transaction. Fails if a table or column has no place in the format.
Status ExportHistory(sqlite::Database& db, absl::FunctionRef<Status(std::string_view)> emit);

// Adds the rows of one part, in a transaction of its own.
Status ImportHistory(std::string_view bytes, sqlite::Database& db);

}  // namespace armada
