// The fence is `head.term`: a claim sets it, and an append is one statement that moves
// `head.position` only where both are as the leader expects. So an append can be sent again, and a
// paused leader holds no lock.
//
// A leader also holds an advisory lock, which goes with its session. That only lets another claim
// at once when its process has died.

#include "daemon/log/postgres_log.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/os/system.h"
#include "daemon/log/checksum.h"
#include "daemon/log/postgres_tables.h"

namespace armada::postgres {
namespace {

using std::chrono::steady_clock;

// A statement's parameters are limited to 1 GB, and the server holds several copies of them.
constexpr std::size_t kBytesPerStatement = std::size_t{16} << 20U;
constexpr std::size_t kSlowestBytesPerSecond = std::size_t{2} << 20U;
constexpr Position kRecordsPerDelete = 1000;
constexpr Duration kWorkPatience = std::chrono::seconds(60);
constexpr Duration kUpkeepPatience = std::chrono::minutes(10);
constexpr Duration kRetryDelay = std::chrono::milliseconds(50);
// How long followers have to read the records that a new base stands in for.
constexpr Duration kFollowersGrace = std::chrono::seconds(1);

constexpr std::string_view kLockKey =
    "'leader'::regclass::oid::int, (leader.term % 2147483647)::int";

std::string IsLed() {
  return fmt::format("(expires > clock_timestamp() AND NOT pg_try_advisory_xact_lock_shared({}))",
                     kLockKey);
}

Status Fenced() { return Error(StatusCode::kAborted, "this replica does not lead the log"); }

// A connection for several threads.
class Line {
 public:
  explicit Line(Connection::Options options) : db_(std::move(options)) {}

  template <typename Body>
  auto With(const Body& body) {
    const std::scoped_lock lock(mutex_);
    return body(db_);
  }

  StatusOr<std::int64_t> QueryInt(const std::string& sql, Connection::Values values = {}) {
    return With([&](Connection& db) { return db.QueryInt(sql, values); });
  }

  // `sql` gives a row unless the term is over.
  Status RunFenced(const std::string& sql, Connection::Values values) {
    ASSIGN_OR_RETURN(const bool done, QueryInt(sql, values));
    return done ? OkStatus() : Fenced();
  }

 private:
  std::mutex mutex_;
  Connection db_;
};

// A snapshot or a base.
class ImageWriter final : public BaseWriter {
 public:
  ImageWriter(Line& line, std::atomic<Position>& end, Term term, ImageRole role,
              std::int64_t number)
      : line_(line), end_(end), term_(term), role_(role), number_(number) {}

  Status Add(BasePart kind, std::string_view part) override {
    return line_.RunFenced(
        "INSERT INTO parts SELECT $2, $3, $4, $5, $6, $7 FROM head WHERE term = $1 RETURNING 1",
        {Int(term_), Int(number_), Int(kind), Int(parts_.at(static_cast<std::size_t>(kind))++),
         Int(role_), Int(Checksum(part)), Bytes(part)});
  }

  // In a log that is being filled from another, the base is also the end.
  Status Commit(Position position) override {
    RETURN_IF_ERROR(line_.RunFenced(
        R"(
      WITH fence AS (UPDATE head SET position = greatest(position, $4) WHERE term = $1 RETURNING 1)
      UPDATE images SET image = $3, position = $4, state_parts = $5, history_parts = $6
      FROM fence WHERE role = $2 RETURNING 1)",
        {Int(term_), Int(role_), Int(number_), Int(position), Int(parts_[0]), Int(parts_[1])}));
    Position empty = 0;
    end_.compare_exchange_strong(empty, position);
    return OkStatus();
  }

 private:
  Line& line_;
  std::atomic<Position>& end_;
  const Term term_;
  const ImageRole role_;
  const std::int64_t number_;
  std::array<std::int64_t, 2> parts_ = {};
};

class Log final : public SharedLog {
 public:
  explicit Log(const LogSettings& settings)
      : settings_(settings),
        looker_(OptionsFor(settings.failover_timeout)),
        listener_(OptionsFor(settings.failover_timeout, fmt::format(R"(LISTEN "{}")", schema()))),
        lease_(OptionsFor(settings.failover_timeout, "SET lock_timeout = " + TimeoutMs())),
        writer_(OptionsFor(
            kWorkPatience, "SET lock_timeout = " + TimeoutMs(),
            [this] { return term_ == 0 || steady_clock::now() > append_deadline_.load(); })),
        upkeep_(OptionsFor(kUpkeepPatience, "", [this] { return term_ == 0; })) {}

  Status Prepare() {
    Connection db(OptionsFor(kWorkPatience));
    RETURN_IF_ERROR(settings_.as_found ? RequireCurrent(db) : Migrate(db, schema()));
    return db.Query("SELECT id FROM head", {}, [&](Row row) {
      id_ = row.Bytes();
      return OkStatus();
    });
  }

  const std::string& id() const override { return id_; }

  StatusOr<LogStanding> Look() override {
    static const std::string kSql = fmt::format(
        "SELECT version, id, head.position, images.position, leader.term, {}, note"
        " FROM format, head, images, leader WHERE role = 1",
        IsLed());
    LogStanding standing;
    RETURN_IF_ERROR(looker_.With([&](Connection& db) {
      return db.Query(kSql, {}, [&](Row row) {
        RETURN_IF_ERROR(CheckFormat(row.Int()));
        if (row.Bytes() != id_) {
          return Error(StatusCode::kDataLoss,
                       "the log in PostgreSQL was replaced by another; start this replica again");
        }
        standing.end = row.Int();
        standing.base = row.Int();
        standing.term = row.Int();
        standing.led = row.Int() != 0;
        standing.note = row.Bytes();
        return OkStatus();
      });
    }));
    return standing;
  }

  void AwaitChange(Duration at_most) override { listener_.AwaitNotification(at_most); }

  StatusOr<bool> StillHolds(Term term, Position end) override {
    return looker_.QueryInt(R"(
      SELECT coalesce((SELECT began_after FROM terms WHERE term > $1 ORDER BY term LIMIT 1),
                      (SELECT position FROM head)) >= $2
      FROM terms WHERE term = $1)",
                            {Int(term), Int(end)});
  }

  StatusOr<Term> Claim(const std::string& note) override {
    static const std::string kSql = fmt::format(R"(
      WITH claimed AS (
        UPDATE leader SET term = greatest(term + 1, $1), note = $2,
                          expires = clock_timestamp() + $3 * interval '1 microsecond'
        WHERE NOT {} AND (SELECT id FROM head) = $5 RETURNING term, pg_try_advisory_lock({})),
      fenced AS (UPDATE head SET term = claimed.term FROM claimed RETURNING head.term, position)
      INSERT INTO terms SELECT * FROM fenced RETURNING term, began_after, pg_notify($4, ''))",
                                                IsLed(), kLockKey);
    Term term = 0;
    Position end = 0;
    RETURN_IF_ERROR(lease_.With([&](Connection& db) {
      return db.Query(kSql,
                      {Int(TermAfter(0, Now())), Bytes(note),
                       Int(settings_.failover_timeout.count()), Text(schema()), Text(id_)},
                      [&](Row row) {
                        term = row.Int();
                        end = row.Int();
                        return OkStatus();
                      });
    }));
    if (term == 0) return Fenced();
    end_ = end;
    return term_ = term;
  }

  // It need not be durable, and so waits for no disk. It takes the lock again after a reconnection.
  Status Renew(const std::string& note) override {
    static const std::string kSql = fmt::format(R"(
      UPDATE leader SET note = $2, expires = clock_timestamp() + $3 * interval '1 microsecond'
      WHERE term = $1 AND $1 > 0
      RETURNING 1, pg_try_advisory_lock({}), set_config('synchronous_commit', 'off', true))",
                                                kLockKey);
    return lease_.RunFenced(kSql,
                            {Int(term_), Bytes(note), Int(settings_.failover_timeout.count())});
  }

  void Resign() override {
    const Term term = term_.exchange(0);
    if (term == 0) return;
    lease_.With([&](Connection& db) {
      db.QueryInt(
            "UPDATE leader SET expires = '-infinity' WHERE term = $1 RETURNING 1, pg_notify($2, "
            "'')",
            {Int(term), Text(schema())})
          .IgnoreError();
      db.Close();
    });
  }

  void Abandon() override { abandoned_ = true; }

  StatusOr<Position> FindEnd() override {
    ASSIGN_OR_RETURN(const LogStanding standing, Look());
    return standing.end;
  }

  StatusOr<Position> Append(std::span<const std::string> records) override {
    const Term term = term_;
    if (term == 0) return Fenced();
    std::size_t bytes = 0;
    for (const std::string& record : records) bytes += record.size();
    // A commit can hang though all else is answered, as when a synchronous standby is down.
    append_deadline_ = steady_clock::now() + 2 * settings_.failover_timeout +
                       std::chrono::seconds(bytes / kSlowestBytesPerSecond);
    const Position after = end_;
    Status status = TryAppend(term, after, records);
    const steady_clock::time_point give_up =
        std::min(append_deadline_.load(), steady_clock::now() + settings_.failover_timeout);
    while (absl::IsUnavailable(status) && steady_clock::now() < give_up && term_ == term &&
           !abandoned_) {
      std::this_thread::sleep_for(kRetryDelay);
      status = TryAppend(term, after, records);
      if (absl::IsAborted(status)) status = Settle(term, after, records.size());
    }
    append_deadline_ = steady_clock::time_point::max();
    RETURN_IF_ERROR(status);
    return end_ = after + records.size();
  }

  Status SaveSnapshot(Position position, std::span<const std::string> parts) override {
    // On the writer's connection, so that no base holds up the commit thread.
    ASSIGN_OR_RETURN(const auto image, NewImage(writer_, ImageRole::kSnapshot));
    for (const std::string& part : parts) RETURN_IF_ERROR(image->Add(BasePart::kState, part));
    RETURN_IF_ERROR(image->Commit(position));
    return EraseOtherImages(writer_, ImageRole::kSnapshot);
  }

  StatusOr<std::unique_ptr<BaseWriter>> NewBase(std::int64_t) override {
    return NewImage(upkeep_, ImageRole::kBase);
  }

  Status Shrink(const std::stop_token& stop) override {
    RETURN_IF_ERROR(EraseOtherImages(upkeep_, ImageRole::kBase));
    ASSIGN_OR_RETURN(const LogStanding standing, Look());
    ASSIGN_OR_RETURN(Position first, upkeep_.QueryInt("SELECT min(position) FROM records"));
    if (first == 0 || first > standing.base) return OkStatus();
    std::this_thread::sleep_for(kFollowersGrace);
    for (; first <= standing.base; first += kRecordsPerDelete) {
      if (stop.stop_requested()) return absl::CancelledError();
      const Position last = std::min(first + kRecordsPerDelete - 1, standing.base);
      RETURN_IF_ERROR(upkeep_
                          .QueryInt("DELETE FROM records WHERE position BETWEEN $1 AND $2",
                                    {Int(first), Int(last)})
                          .status());
    }
    return OkStatus();
  }

  // Not the tables' sizes, which stay as they are when rows are deleted.
  StatusOr<std::int64_t> StoredBytes() override {
    Connection db(OptionsFor(kWorkPatience));
    return db.QueryInt(
        "SELECT (SELECT coalesce(sum(octet_length(body) + 64), 0) FROM records)"
        " + (SELECT coalesce(sum(octet_length(body)), 0) FROM parts)");
  }

  StatusOr<std::unique_ptr<LogReader>> NewReader() const override {
    return MakeLogReader(OptionsFor(kWorkPatience));
  }

 private:
  const std::string& schema() const { return settings_.schema; }

  std::string TimeoutMs() const {
    return std::to_string(settings_.failover_timeout / std::chrono::milliseconds(1));
  }

  // The server must drop the session of a replica that has vanished, with any lock that it held. A
  // commit must be durable whatever the database's default is; a stronger setting is left alone.
  Connection::Options OptionsFor(Duration patience, const std::string& more = {},
                                 const std::function<bool()>& give_up = {}) const {
    return {.url = settings_.url,
            .setup = fmt::format(R"(
              SET search_path = "{}"; SET default_transaction_isolation = 'read committed';
              SET statement_timeout = 0; SET lock_timeout = 0; SET jit = off;
              SET idle_in_transaction_session_timeout = '1h';
              SET tcp_keepalives_idle = 1; SET tcp_keepalives_interval = 1; SET tcp_user_timeout = {};
              SELECT set_config('synchronous_commit', 'on', false)
              WHERE current_setting('synchronous_commit') = 'off'; {})",
                                 schema(), TimeoutMs(), more),
            .link_timeout = settings_.failover_timeout,
            .patience = patience,
            .give_up = [this, give_up] { return abandoned_ || (give_up && give_up()); }};
  }

  Status TryAppend(Term term, Position after, std::span<const std::string> records) {
    if (records.empty())
      return writer_.RunFenced("SELECT 1 FROM head WHERE term = $1", {Int(term)});
    return writer_.With([&](Connection& db) {
      if (FirstStatement(records).size() == records.size()) return Store(db, term, after, records);
      return StoreInStages(db, term, after, records);
    });
  }

  // Not in a transaction, whose locks a leader that froze in the middle would keep.
  Status StoreInStages(Connection& db, Term term, Position after,
                       std::span<const std::string> records) {
    RETURN_IF_ERROR(db.QueryInt("DELETE FROM staged WHERE term <= $1", {Int(term)}).status());
    Position end = after;
    while (!records.empty()) {
      const std::span<const std::string> some = FirstStatement(records);
      RETURN_IF_ERROR(
          db.QueryInt(
                "INSERT INTO staged SELECT $1, generate_series($2 + 1, $3), unnest($4), unnest($5)",
                {Int(term), Int(end), Int(end + some.size()), ChecksumsOf(some), BytesArray(some)})
              .status());
      end += some.size();
      records = records.subspan(some.size());
    }
    // A crash of the server empties that table, and a statement of an earlier try may come late.
    ASSIGN_OR_RETURN(const bool stored,
                     db.QueryInt(R"(
      WITH whole AS (SELECT DISTINCT ON (position) * FROM staged
                     WHERE term = $1 AND position > $2 AND position <= $3),
           moved AS (UPDATE head SET position = $3 WHERE term = $1 AND position = $2
                     AND (SELECT count(*) FROM whole) = $3 - $2 RETURNING 1),
           stored AS (INSERT INTO records SELECT position, term, crc, body FROM whole, moved),
           erased AS (DELETE FROM staged WHERE term = $1)
      SELECT 1, pg_notify($4, '') FROM moved)",
                                 {Int(term), Int(after), Int(end), Text(schema())}));
    return stored ? OkStatus() : Fenced();
  }

  static Value ChecksumsOf(std::span<const std::string> records) {
    std::vector<std::int64_t> crcs;
    crcs.reserve(records.size());
    for (const std::string& record : records) crcs.push_back(Checksum(record));
    return IntArray(crcs);
  }

  static std::span<const std::string> FirstStatement(std::span<const std::string> records) {
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < records.size() && bytes < kBytesPerStatement; ++count) {
      bytes += records[count].size();
    }
    return records.first(count);
  }

  Status Store(Connection& db, Term term, Position after, std::span<const std::string> records) {
    static const std::string kSql = R"(
      WITH moved AS (UPDATE head SET position = $3 WHERE term = $1 AND position = $2 RETURNING 1),
           stored AS (INSERT INTO records
                      SELECT generate_series($2 + 1, $3), $1, unnest($4), unnest($5) FROM moved)
      SELECT 1, pg_notify($6, '') FROM moved)";
    ASSIGN_OR_RETURN(
        const bool stored,
        db.QueryInt(kSql, {Int(term), Int(after), Int(after + records.size()), ChecksumsOf(records),
                           BytesArray(records), Text(schema())}));
    return stored ? OkStatus() : Fenced();
  }

  // For an append that was sent again and refused: was it the first try that got in its way?
  Status Settle(Term term, Position after, std::size_t count) {
    if (count == 0) return Fenced();
    ASSIGN_OR_RETURN(
        const Term writer,
        writer_.QueryInt("SELECT term FROM records WHERE position = $1", {Int(after + count)}));
    return writer == term ? OkStatus() : Fenced();
  }

  StatusOr<std::unique_ptr<BaseWriter>> NewImage(Line& line, ImageRole role) {
    const Term term = term_;
    if (term == 0) return Fenced();
    ASSIGN_OR_RETURN(const std::int64_t number, line.QueryInt("SELECT nextval('image_numbers')"));
    return std::make_unique<ImageWriter>(line, end_, term, role, number);
  }

  // A statement sees no part that a later leader adds, so this needs no lock.
  Status EraseOtherImages(Line& line, ImageRole role) {
    if (term_ == 0) return Fenced();
    return line.RunFenced(R"(
      WITH erased AS (DELETE FROM parts USING images, head
                      WHERE parts.role = $2 AND images.role = $2 AND parts.image <> images.image
                        AND head.term = $1)
      SELECT 1 FROM head WHERE term = $1)",
                          {Int(term_), Int(role)});
  }

  const LogSettings settings_;
  std::string id_;
  std::atomic<bool> abandoned_ = false;
  std::atomic<Term> term_ = 0;  // While we take ourselves to lead.
  std::atomic<Position> end_ = 0;
  std::atomic<steady_clock::time_point> append_deadline_ = steady_clock::time_point::max();

  Line looker_;
  Connection listener_;
  Line lease_;
  Line writer_;
  Line upkeep_;
};

}  // namespace
}  // namespace armada::postgres

namespace armada {

StatusOr<std::unique_ptr<SharedLog>> OpenPostgresLog(const LogSettings& settings) {
  RETURN_IF_ERROR(postgres::CheckUrl(settings.url));
  auto log = std::make_unique<postgres::Log>(settings);
  RETURN_IF_ERROR(log->Prepare());
  return log;
}

}  // namespace armada
