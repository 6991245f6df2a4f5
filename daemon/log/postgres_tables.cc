#include "daemon/log/postgres_tables.h"

#include <array>
#include <span>
#include <utility>

#include "daemon/log/checksum.h"

namespace armada::postgres {
namespace {

// The format's version is the number of these steps. Add one for each change; never edit one.
//
// `head` and `leader` are apart, so that a long append holds up no renewal. Bodies are not
// compressed, which would halve the rate of large appends.
constexpr std::array kSteps = {R"(
  CREATE TABLE head(id text NOT NULL, term bigint NOT NULL, position bigint NOT NULL);
  INSERT INTO head VALUES (md5(random()::text || clock_timestamp()::text), 0, 0);
  CREATE TABLE leader(term bigint NOT NULL, note bytea NOT NULL, expires timestamptz NOT NULL);
  INSERT INTO leader VALUES (0, '', '-infinity');
  CREATE TABLE records(position bigint PRIMARY KEY, term bigint NOT NULL, crc bigint NOT NULL,
                       body bytea NOT NULL);
  ALTER TABLE records ALTER body SET STORAGE EXTERNAL;
  CREATE UNLOGGED TABLE staged(term bigint NOT NULL, position bigint NOT NULL, crc bigint NOT NULL,
                               body bytea NOT NULL);
  ALTER TABLE staged ALTER body SET STORAGE EXTERNAL;
  CREATE TABLE terms(term bigint PRIMARY KEY, began_after bigint NOT NULL);
  CREATE SEQUENCE image_numbers;
  CREATE TABLE images(role bigint PRIMARY KEY, image bigint NOT NULL, position bigint NOT NULL,
                      state_parts bigint NOT NULL, history_parts bigint NOT NULL);
  INSERT INTO images VALUES (0, 0, 0, 0, 0), (1, 0, 0, 0, 0);
  CREATE TABLE parts(image bigint, kind bigint, part bigint, role bigint NOT NULL,
                     crc bigint NOT NULL, body bytea NOT NULL, PRIMARY KEY (image, kind, part));
  ALTER TABLE parts ALTER body SET STORAGE EXTERNAL;
)"};

struct Image {
  std::int64_t number = 0;
  Position position = 0;
  std::array<std::int64_t, 2> parts = {};  // By BasePart.
};

class Reader final : public LogReader {
 public:
  explicit Reader(Connection::Options options) : db_(std::move(options)) {}

  Status Frozen(absl::FunctionRef<Status()> body) override {
    return db_.Transact(body, "ISOLATION LEVEL REPEATABLE READ READ ONLY");
  }

  StatusOr<Position> FindBase() override {
    ASSIGN_OR_RETURN(const Image base, FindImage(ImageRole::kBase));
    return base.position;
  }

  Status ReadBase(BasePart kind, VisitPart visit) override {
    ASSIGN_OR_RETURN(const Image base, FindImage(ImageRole::kBase));
    return ReadParts(base, kind, "the history that it keeps", visit);
  }

  StatusOr<Position> ReadSnapshot(Position first, Position last, VisitPart visit) override {
    ASSIGN_OR_RETURN(const Image snapshot, FindImage(ImageRole::kSnapshot));
    if (snapshot.position < first || snapshot.position > last) return 0;
    RETURN_IF_ERROR(ReadParts(snapshot, BasePart::kState, "its snapshot", visit));
    return snapshot.position;
  }

  Status Read(Position after, Position through,
              absl::FunctionRef<Status(Position, std::string_view)> visit) override {
    // A page has at most 2000 records, and ends once it has 4 MiB. A length is had without the
    // body.
    static const std::string kPage = R"(
      SELECT position, crc, body FROM (
        SELECT position, crc, body,
               sum(octet_length(body)) OVER (ORDER BY position) - octet_length(body) AS before
        FROM records WHERE position > $1 AND position <= least($2, $1 + 2000)) AS page
      WHERE before < 4194304 ORDER BY position)";
    const auto damaged = [&] {
      return Error(StatusCode::kDataLoss, "the log in PostgreSQL is damaged at record {}",
                   after + 1);
    };
    while (after < through) {
      const Position first = after;
      RETURN_IF_ERROR(db_.Query(kPage, {Int(after), Int(through)}, [&](Row row) {
        const Position position = row.Int();
        const std::int64_t crc = row.Int();
        const std::string_view body = row.Bytes();
        return position == after + 1 && crc == Checksum(body) ? visit(++after, body) : damaged();
      }));
      if (after == first) return damaged();
    }
    return OkStatus();
  }

 private:
  StatusOr<Image> FindImage(ImageRole role) {
    Image image;
    RETURN_IF_ERROR(
        db_.Query("SELECT image, position, state_parts, history_parts FROM images WHERE role = $1",
                  {Int(role)}, [&](Row row) {
                    image = {row.Int(), static_cast<Position>(row.Int()), {row.Int(), row.Int()}};
                    return OkStatus();
                  }));
    return image;
  }

  Status ReadParts(const Image& image, BasePart kind, std::string_view what, VisitPart visit) {
    for (std::int64_t part = 0; part < image.parts.at(static_cast<std::size_t>(kind)); ++part) {
      bool sound = false;
      RETURN_IF_ERROR(
          db_.Query("SELECT crc, body FROM parts WHERE image = $1 AND kind = $2 AND part = $3",
                    {Int(image.number), Int(kind), Int(part)}, [&](Row row) {
                      const std::int64_t crc = row.Int();
                      const std::string_view body = row.Bytes();
                      sound = crc == Checksum(body);
                      return sound ? visit(body) : OkStatus();
                    }));
      if (!sound) {
        return Error(StatusCode::kDataLoss, "the log in PostgreSQL is damaged in {}", what);
      }
    }
    return OkStatus();
  }

  Connection db_;
};

StatusOr<std::int64_t> FindFormat(Connection& db) {
  ASSIGN_OR_RETURN(const bool exists,
                   db.QueryInt("SELECT count(*) FROM pg_tables"
                               " WHERE schemaname = current_schema() AND tablename = 'format'"));
  if (!exists) return 0;
  ASSIGN_OR_RETURN(const std::int64_t version, db.QueryInt("SELECT version FROM format"));
  RETURN_IF_ERROR(CheckFormat(version));
  return version;
}

}  // namespace

Status CheckFormat(std::int64_t version) {
  if (std::cmp_less_equal(version, kSteps.size())) return OkStatus();
  return Error(StatusCode::kUnimplemented,
               "the log in PostgreSQL has format version {}, and this armadad reads up to {}; "
               "upgrade armadad",
               version, kSteps.size());
}

Status RequireCurrent(Connection& db) {
  ASSIGN_OR_RETURN(const std::int64_t found, FindFormat(db));
  if (found == 0) return NotFound("there is no event log in this schema; check the `log` section");
  if (std::cmp_equal(found, kSteps.size())) return OkStatus();
  return FailedPrecondition(
      "the log in PostgreSQL has the earlier format version {}; use the armadad that serves it",
      found);
}

Status Migrate(Connection& db, const std::string& schema) {
  ASSIGN_OR_RETURN(const std::int64_t found, FindFormat(db));
  if (std::cmp_equal(found, kSteps.size())) return OkStatus();
  return db.Transact([&] {
    RETURN_IF_ERROR(
        db.QueryInt("SELECT 1, pg_advisory_xact_lock(hashtext($1))", {Text(schema)}).status());
    // IF NOT EXISTS would need the right to create one, though it has been made for us.
    ASSIGN_OR_RETURN(
        const bool has_schema,
        db.QueryInt("SELECT count(*) FROM pg_namespace WHERE nspname = $1", {Text(schema)}));
    if (!has_schema) RETURN_IF_ERROR(db.RunScript(fmt::format(R"(CREATE SCHEMA "{}")", schema)));
    ASSIGN_OR_RETURN(const std::int64_t version, FindFormat(db));
    if (version == 0) {
      RETURN_IF_ERROR(db.RunScript("CREATE TABLE format AS SELECT 0::bigint AS version"));
    }
    for (const char* step : std::span(kSteps).subspan(version)) RETURN_IF_ERROR(db.RunScript(step));
    // This also fences a leader of the earlier version.
    return db.RunScript(
        fmt::format("UPDATE format SET version = {0};"
                    "UPDATE head SET term = 0 WHERE {1} < {0}",
                    kSteps.size(), version));
  });
}

std::unique_ptr<LogReader> MakeLogReader(Connection::Options options) {
  return std::make_unique<Reader>(std::move(options));
}

}  // namespace armada::postgres
