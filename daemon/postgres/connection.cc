#include "daemon/postgres/connection.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <memory>
#include <thread>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/text.h"
#include "daemon/postgres/libpq.h"

namespace armada::postgres {
namespace {

using Clock = std::chrono::steady_clock;

// From the catalogue pg_type, where they never change.
constexpr Oid kBytea = 17;
constexpr Oid kBigint = 20;
constexpr Oid kText = 25;
constexpr Oid kByteaArray = 1001;
constexpr Oid kBigintArray = 1016;
constexpr int kBinary = 1;

constexpr int kLookIntervalMs = 50;
constexpr std::size_t kMaxErrorBytes = 500;

// One dimension that begins at 1, with no NULL.
std::string ArrayHead(Oid element, std::size_t size) {
  std::string head;
  for (const std::uint64_t word : std::array<std::uint64_t, 5>{1, 0, element, size, 1}) {
    AppendBigEndian(word, 4, head);
  }
  return head;
}

std::string FirstLine(const char* text) {
  return Excerpt(Trim(Split(text != nullptr ? text : "", '\n').front()), kMaxErrorBytes);
}

Status ErrorOf(const Libpq& pq, const PGresult* result) {
  const std::string state = FirstLine(pq.resultErrorField(result, PG_DIAG_SQLSTATE));
  const std::string said = FirstLine(pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
  if (state.empty()) return Unavailable("the connection to PostgreSQL was lost");
  if (state == "53100") {
    return Error(StatusCode::kResourceExhausted, "PostgreSQL's disk is full; free some space");
  }
  // Connections, transaction states (as on a standby), conflicts, resources, locks, shutdowns.
  const bool passing =
      std::ranges::count(std::array<std::string_view, 6>{"08", "25", "40", "53", "55", "57"},
                         state.substr(0, 2)) > 0;
  return Error(passing ? StatusCode::kUnavailable : StatusCode::kFailedPrecondition,
               "PostgreSQL says: {}", said);
}

Status Ignore(Row) { return OkStatus(); }

}  // namespace

Value Int(std::uint64_t number) {
  Value value{kBigint};
  AppendBigEndian(number, 8, value.bytes);
  return value;
}

Value Text(std::string_view text) { return {kText, std::string(text)}; }

Value Bytes(std::string_view bytes) { return {kBytea, std::string(bytes)}; }

Value IntArray(std::span<const std::int64_t> numbers) {
  Value value{kBigintArray, ArrayHead(kBigint, numbers.size())};
  for (const std::int64_t number : numbers) {
    AppendBigEndian(8, 4, value.bytes);
    AppendBigEndian(number, 8, value.bytes);
  }
  return value;
}

Value BytesArray(std::span<const std::string> items) {
  Value value{kByteaArray, ArrayHead(kBytea, items.size())};
  for (const std::string& item : items) {
    AppendBigEndian(item.size(), 4, value.bytes);
    value.bytes += item;
  }
  return value;
}

std::int64_t Row::Int() { return static_cast<std::int64_t>(BigEndian(Bytes())); }

std::string_view Row::Bytes() {
  const int column = column_++;
  return {pq_.getvalue(result_, index_, column),
          static_cast<std::size_t>(pq_.getlength(result_, index_, column))};
}

Status CheckUrl(const std::string& url) {
  ASSIGN_OR_RETURN(const Libpq* pq, LoadLibpq());
  PQconninfoOption* options = pq->conninfoParse(url.c_str(), nullptr);
  pq->conninfoFree(options);
  if (options != nullptr) return OkStatus();
  return InvalidArgument(
      "libpq cannot read this URL; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?KEY=VALUE, "
      "with %XX for any special character and only keys that libpq knows");
}

Status Connection::Query(const std::string& sql, Values values,
                         absl::FunctionRef<Status(Row)> visit) {
  RETURN_IF_ERROR(Open());
  std::vector<Oid> types;
  std::vector<const char*> data;
  std::vector<int> sizes;
  for (const Value& value : values) {
    types.push_back(value.type);
    data.push_back(value.bytes.data());
    sizes.push_back(static_cast<int>(value.bytes.size()));
  }
  const std::vector<int> formats(values.size(), kBinary);
  return Finish(
      pq_->sendQueryParams(session_, sql.c_str(), static_cast<int>(values.size()), types.data(),
                           data.data(), sizes.data(), formats.data(), kBinary) == 1,
      visit);
}

StatusOr<std::int64_t> Connection::QueryInt(const std::string& sql, Values values) {
  std::int64_t number = 0;
  RETURN_IF_ERROR(Query(sql, values, [&](Row row) {
    number = row.Int();
    return OkStatus();
  }));
  return number;
}

Status Connection::RunScript(const std::string& sql) {
  RETURN_IF_ERROR(Open());
  return Finish(pq_->sendQuery(session_, sql.c_str()) == 1, Ignore);
}

Status Connection::Transact(absl::FunctionRef<Status()> body, std::string_view mode) {
  RETURN_IF_ERROR(RunScript(fmt::format("BEGIN {}", mode)));
  in_transaction_ = true;
  Status status = body();
  if (status.ok()) status = RunScript("COMMIT");
  in_transaction_ = false;
  if (!status.ok()) Close();  // Which rolls it back.
  return status;
}

void Connection::AwaitNotification(Duration at_most) {
  const Clock::time_point until = Clock::now() + at_most;
  if (!Open().ok()) return std::this_thread::sleep_until(until);
  if (TakeNotifications()) return;
  pollfd watched{pq_->socket(session_), POLLIN, 0};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
  if (poll(&watched, 1, std::max(static_cast<int>(left.count()), 0)) <= 0) return;
  if (pq_->consumeInput(session_) == 0) return Close();
  TakeNotifications();
}

bool Connection::TakeNotifications() {
  bool any = false;
  for (PGnotify* notice = nullptr; (notice = pq_->notifies(session_)) != nullptr; any = true) {
    pq_->freemem(notice);
  }
  return any;
}

void Connection::Close() {
  if (session_ != nullptr) pq_->finish(std::exchange(session_, nullptr));
}

Status Connection::Open() {
  // A server that has restarted since the last call has closed the session, and this finds out.
  while (session_ != nullptr) {
    pollfd watched{pq_->socket(session_), POLLIN, 0};
    if (poll(&watched, 1, 0) <= 0) return OkStatus();
    if (pq_->consumeInput(session_) == 0) Close();
  }
  if (in_transaction_) return Unavailable("the connection to PostgreSQL was lost");
  if (options_.give_up()) return Unavailable("gave up on PostgreSQL");
  RETURN_IF_ERROR(Connect());
  Status status = Finish(pq_->sendQuery(session_, options_.setup.c_str()) == 1, Ignore);
  if (!status.ok()) Close();
  return status;
}

Status Connection::Connect() {
  ASSIGN_OR_RETURN(pq_, LoadLibpq());
  const std::string timeout_ms =
      std::to_string(options_.link_timeout / std::chrono::milliseconds(1));
  // The URL comes last, and so overrides the others.
  const std::array<const char*, 8> keys = {
      "fallback_application_name", "target_session_attrs", "connect_timeout", "keepalives_idle",
      "keepalives_interval",       "tcp_user_timeout",     "dbname",          nullptr};
  const std::array<const char*, 8> values = {
      "armadad", "read-write", "2", "1", "1", timeout_ms.c_str(), options_.url.c_str(), nullptr};
  session_ = pq_->connectdbParams(keys.data(), values.data(), /*expand_dbname=*/1);
  if (pq_->status(session_) == CONNECTION_OK) {
    pq_->setNoticeProcessor(session_, [](void*, const char*) {}, nullptr);
    pq_->setnonblocking(session_, 1);
    return OkStatus();
  }

  // libpq gives no code here, and passes on a server's own refusal after this word.
  const std::string said = FirstLine(pq_->errorMessage(session_));
  Close();
  const bool refused = said.find("FATAL") != std::string::npos ||
                       said.find("password") != std::string::npos ||
                       said.find("certificate") != std::string::npos;
  const bool lasting = refused && said.find("the database system") == std::string::npos &&
                       said.find("terminating") == std::string::npos &&
                       said.find("too many") == std::string::npos &&
                       said.find("connection slots") == std::string::npos;
  if (lasting) return FailedPrecondition("PostgreSQL refuses: {}; check the log's URL", said);
  return Unavailable("cannot reach PostgreSQL: {}", said);
}

Status Connection::Finish(bool sent, absl::FunctionRef<Status(Row)> visit) {
  if (!sent) return Broken("the connection to PostgreSQL was lost");
  // A statement is committed only after its rows are sent, so all is read before any is believed.
  std::unique_ptr<PGresult, void (*)(PGresult*)> last(nullptr, pq_->clear);
  Status status;
  while (true) {
    RETURN_IF_ERROR(AwaitResult());
    PGresult* result = pq_->getResult(session_);
    if (result == nullptr) break;
    last.reset(result);
    const ExecStatusType kind = pq_->resultStatus(result);
    if (kind != PGRES_TUPLES_OK && kind != PGRES_COMMAND_OK) status.Update(ErrorOf(*pq_, result));
  }
  if (absl::IsUnavailable(status)) Close();
  for (int row = 0; status.ok() && row < pq_->ntuples(last.get()); ++row) {
    status = visit(Row(*pq_, last.get(), row));
  }
  return status;
}

Status Connection::AwaitResult() {
  for (Clock::time_point heard = Clock::now();;) {
    const int unsent = pq_->flush(session_);
    if (unsent < 0) return Broken("the connection to PostgreSQL was lost");
    if (unsent == 0 && pq_->isBusy(session_) == 0) return OkStatus();
    pollfd watched{pq_->socket(session_), static_cast<short>(POLLIN | (unsent > 0 ? POLLOUT : 0))};
    if (poll(&watched, 1, kLookIntervalMs) > 0) {
      heard = Clock::now();
      if (pq_->consumeInput(session_) == 0) return Broken("the connection to PostgreSQL was lost");
    } else if (Clock::now() - heard > options_.patience || options_.give_up()) {
      return Broken("PostgreSQL does not answer in time");
    }
  }
}

Status Connection::Broken(std::string_view cause) {
  Close();
  return Unavailable("{}", cause);
}

}  // namespace armada::postgres
