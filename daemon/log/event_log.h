#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "core/base/status.h"

namespace armada {

// Records are numbered from 1 without gaps. Position 0 is the empty log.
using Position = std::uint64_t;

// Follows a log while it is appended to. Not thread-safe; each thread has its own.
class LogReader {
 public:
  virtual ~LogReader() = default;

  // Visits the records after `after`, up to and including `through`, until `visit` fails.
  // kDataLoss: one of them is missing or damaged. Those before it were visited.
  virtual Status Read(Position after, Position through,
                      absl::FunctionRef<Status(Position, std::string_view)> visit) = 0;
};

// The ordered, durable history from which all other state is rebuilt.
// Not thread-safe, but for id() and NewReader().
class EventLog {
 public:
  virtual ~EventLog() = default;

  // Tells this log from any other, so that state derived from another is never mistaken for its
  // own.
  virtual const std::string& id() const = 0;

  // Asks the store for the position of the last record.
  virtual StatusOr<Position> FindEnd() = 0;

  // Stores all of `records` or none, and returns the position of the last once they would survive a
  // power cut. After an error they may be stored all the same: call FindEnd and replay.
  virtual StatusOr<Position> Append(std::span<const std::string> records) = 0;

  // Replaces the snapshot with one of the state after the record at `position`.
  virtual Status SaveSnapshot(Position position, std::span<const std::string> parts) = 0;

  // Visits the snapshot's parts in order and returns its position, which is 0 if there is none.
  virtual StatusOr<Position> LoadSnapshot(absl::FunctionRef<Status(std::string_view)> visit) = 0;

  virtual StatusOr<std::unique_ptr<LogReader>> NewReader() const = 0;
};

// Creates the file, or brings its format up to date.
StatusOr<std::unique_ptr<EventLog>> OpenSqliteLog(const std::string& path);

// Reads what it can of a file that OpenSqliteLog may refuse as damaged.
StatusOr<std::unique_ptr<LogReader>> OpenSqliteLogReader(const std::string& path);

}  // namespace armada
