#pragma once

// A thin layer over libpq. Values only ever reach SQL as bound parameters.

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "core/base/status.h"
#include "core/base/time.h"

struct pg_conn;
struct pg_result;

namespace armada::postgres {

struct Libpq;

// A parameter, in PostgreSQL's binary form.
struct Value {
  unsigned type;
  std::string bytes;
};

Value Int(std::uint64_t number);
Value Text(std::string_view text);
Value Bytes(std::string_view bytes);
Value IntArray(std::span<const std::int64_t> numbers);
Value BytesArray(std::span<const std::string> items);

// The current row of a query, read from left to right. NULL is 0, or empty.
class Row {
 public:
  Row(const Libpq& pq, const pg_result* result, int index)
      : pq_(pq), result_(result), index_(index) {}

  std::int64_t Int();  // Of a bigint or a boolean.
  std::string_view Bytes();

 private:
  const Libpq& pq_;
  const pg_result* result_;
  int index_;
  int column_ = 0;
};

// Refuses what libpq would not take for a URL, without quoting it.
Status CheckUrl(const std::string& url);

// One session, made when it is first needed and again after it has broken. Not thread-safe.
//
// Errors: kUnavailable if another try may help, in which case the statement may have been carried
// out; kResourceExhausted for a full disk; kFailedPrecondition for a refusal.
class Connection {
 public:
  struct Options {
    std::string url;
    std::string setup;  // Statements for the start of each session.
    // How long the server's machine, and the server itself, may be silent during a call.
    Duration link_timeout{};
    Duration patience{};
    std::function<bool()> give_up;  // Asked while a call waits.
  };
  using Values = std::initializer_list<Value>;

  explicit Connection(Options options) : options_(std::move(options)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { Close(); }

  Status Query(const std::string& sql, Values values, absl::FunctionRef<Status(Row)> visit);
  // The first column of the first row, or 0.
  StatusOr<std::int64_t> QueryInt(const std::string& sql, Values values = {});
  // Several statements, without parameters.
  Status RunScript(const std::string& sql);
  // Commits if `body` succeeds. `mode` is what follows BEGIN.
  Status Transact(absl::FunctionRef<Status()> body, std::string_view mode = {});

  // Returns once the session has been sent a notification that it listens for, or the time is up.
  void AwaitNotification(Duration at_most);

  void Close();

 private:
  Status Open();
  Status Connect();
  // Sends what is buffered and reads every result.
  Status Finish(bool sent, absl::FunctionRef<Status(Row)> visit);
  Status AwaitResult();
  Status Broken(std::string_view cause);
  bool TakeNotifications();

  const Options options_;
  const Libpq* pq_ = nullptr;
  pg_conn* session_ = nullptr;
  bool in_transaction_ = false;
};

}  // namespace armada::postgres
