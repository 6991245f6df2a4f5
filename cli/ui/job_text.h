#pragma once

// How jobs are shown, to people and to scripts.

#include <cstdint>
#include <string>
#include <string_view>

#include "cli/ui/terminal.h"
#include "core/api/proto/armadad/control.pb.h"

namespace armada {

namespace v1 = ::armadad::v1;

// Builds one JSON object, in the order of the calls.
class JsonObject {
 public:
  JsonObject& Text(std::string_view key, std::string_view value);
  JsonObject& TextOrNull(std::string_view key, std::string_view value);
  // RFC 3339, or null for 0.
  JsonObject& Timestamp(std::string_view key, std::int64_t micros);
  // In cpus, given thousandths, or else in ones.
  JsonObject& Amount(std::string_view key, std::string_view resource, std::int64_t amount);
  JsonObject& Raw(std::string_view key, std::string_view json);
  // For numbers and booleans.
  template <typename T>
  JsonObject& Value(std::string_view key, T value, bool present = true) {
    return Raw(key, present ? fmt::format("{}", value) : "null");
  }

  std::string str() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

// Prints one JSON array as its items come, each on a line of its own.
class JsonArrayPrinter {
 public:
  void Add(const JsonObject& item);
  void Close() const;

 private:
  bool empty_ = true;
};

// The keys are a promise to scripts: add, but never rename or remove.
JsonObject JobJson(const v1::JobSummary& job);
JsonObject AttemptJson(int number, const v1::JobDescription::Attempt& attempt);

std::string StateName(api::JobState state);
Colour StateColour(api::JobState state);

// Whether it succeeded, or was skipped because it was not needed.
bool CountsAsSuccess(const v1::JobSummary& job);

// Its name, after its item or index if it is in an array: "[7] ./shard.sh". Not yet printable.
std::string ListedName(const v1::JobSummary& job);

// "node-3 of east", or just "node-3" if that is the executor's name too, or it is the local one.
std::string PlaceText(const std::string& executor, const std::string& node);
// Whether it is an executor that has joined, and not the daemon's own.
bool IsElsewhere(const std::string& executor);

// How long it ran, or has run so far. Never below 0, though clocks differ.
std::int64_t RunTimeMicros(const v1::JobSummary& job);
// The same for people. Empty if it has not started.
std::string RunTime(const v1::JobSummary& job);

// "Job <id> failed: exited with code 3".
std::string DescribeEnd(const v1::JobSummary& job);

// What follows "attempt 2", of one that has ended: "failed: exited with code 3".
std::string DescribeOutcome(const v1::Outcome& outcome);

// "oom", or "internal/active-deadline". Empty unless the run failed or was preempted.
std::string CategoryText(const v1::Outcome& outcome);

// strftime.
std::string FormatUtc(std::int64_t micros, const char* format);
std::string FormatLocal(std::int64_t micros);

}  // namespace armada
