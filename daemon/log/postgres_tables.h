#pragma once

// The log's tables in PostgreSQL, and reading them.

#include <cstdint>
#include <memory>
#include <string>

#include "daemon/log/event_log.h"
#include "daemon/postgres/connection.h"

namespace armada::postgres {

// What a row of `images`, and its `parts`, are for.
enum class ImageRole : std::uint8_t { kSnapshot, kBase };

inline Value Int(ImageRole role) { return Int(static_cast<std::uint64_t>(role)); }
inline Value Int(BasePart kind) { return Int(static_cast<std::uint64_t>(kind)); }

// Creates the schema and its tables, or brings them up to date. `schema` needs no escaping.
Status Migrate(Connection& db, const std::string& schema);

// For one who must change nothing.
Status RequireCurrent(Connection& db);

// kUnimplemented if `version` is that of a later armadad.
Status CheckFormat(std::int64_t version);

std::unique_ptr<LogReader> MakeLogReader(Connection::Options options);

}  // namespace armada::postgres
