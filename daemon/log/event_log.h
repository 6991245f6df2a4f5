#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "core/base/status.h"

namespace armada {

// Records are numbered from 1 without gaps. Position 0 is the empty log.
using Position = std::uint64_t;

// A trimmed log begins with a base, which stands in for the records up to its position.
enum class BasePart : std::uint8_t {
  kState,    // Of the JobDb, as in a snapshot.
  kHistory,  // Of the views.
};

// Follows a log while it is appended to. Not thread-safe; each thread has its own.
class LogReader {
 public:
  using VisitPart = absl::FunctionRef<Status(std::string_view)>;

  virtual ~LogReader() = default;

  // While `body` runs, this reader sees no change to the log.
  virtual Status Frozen(absl::FunctionRef<Status()> body) = 0;

  // 0 if the log was never trimmed.
  virtual StatusOr<Position> FindBase() = 0;
  // Visits the base's parts of one kind, in order. kDataLoss: one is missing or damaged.
  virtual Status ReadBase(BasePart kind, VisitPart visit) = 0;

  // Visits the snapshot's parts in order and returns its position. That is 0, and nothing is
  // visited, unless there is a snapshot between `first` and `last`, both included.
  virtual StatusOr<Position> ReadSnapshot(Position first, Position last, VisitPart visit) = 0;

  // Visits the records after `after`, up to and including `through`, until `visit` fails.
  // kDataLoss: one of them is missing or damaged. Those before it were visited.
  virtual Status Read(Position after, Position through,
                      absl::FunctionRef<Status(Position, std::string_view)> visit) = 0;
};

// A new base. It counts for nothing until it is committed.
class BaseWriter {
 public:
  virtual ~BaseWriter() = default;

  // kResourceExhausted before it would fill the disk.
  virtual Status Add(BasePart kind, std::string_view part) = 0;
  // Replaces the base, in one step that survives a power cut. The parts must hold all that the
  // records up to `position` amount to; those records may then be gone. An empty log then ends
  // there.
  virtual Status Commit(Position position) = 0;
};

// The ordered, durable history from which all other state is rebuilt. Thread-safe, so long as one
// thread appends and one at a time writes a base or shrinks. Those two work in short steps, between
// which appends go on.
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

  // kResourceExhausted if the disk has no room for `expected_bytes`.
  virtual StatusOr<std::unique_ptr<BaseWriter>> NewBase(std::int64_t expected_bytes) = 0;

  // Erases the records that the base stands in for and every other base: in SQLite, beyond recovery
  // from its files, and giving their space back. kCancelled after `stop`; a later call goes on.
  virtual Status Shrink(const std::stop_token& stop) = 0;

  virtual StatusOr<std::int64_t> StoredBytes() = 0;

  virtual StatusOr<std::unique_ptr<LogReader>> NewReader() const = 0;
};

// Creates the file, or brings its format up to date.
StatusOr<std::unique_ptr<EventLog>> OpenSqliteLog(const std::string& path);

// Reads what it can of a file that OpenSqliteLog may refuse as damaged.
StatusOr<std::unique_ptr<LogReader>> OpenSqliteLogReader(const std::string& path);

}  // namespace armada
