#include "daemon/views/archive.h"

#include <string>
#include <vector>

#include <zlib.h>

#include "core/api/proto/armadad/history.pb.h"
#include "core/base/text.h"

namespace armada {
namespace {

namespace pb = google::protobuf;
using armadad::history::v1::Part;
using sqlite::Database;
using sqlite::Row;

constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kPartBytes = std::size_t{256} << 10U;

struct Column {
  const pb::FieldDescriptor* field;
  bool is_text;
};

// Its names reach SQL, but only once they are known to be the format's own.
struct Table {
  const pb::FieldDescriptor* rows;
  std::vector<Column> columns;
  std::vector<std::string> names;
};

Status NoPlaceFor(std::string_view name) {
  return Error(StatusCode::kInternal, "the format of the history has no place for {}", name);
}

StatusOr<std::vector<Table>> DescribeTables(Database& db) {
  const pb::Descriptor& format = *Part::descriptor();
  RETURN_IF_ERROR(
      db.Query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'source'"
               " AND name NOT LIKE 'sqlite%'",
               [&](Row row) {
                 const std::string name = row.String();
                 return format.FindFieldByName(name) != nullptr ? OkStatus() : NoPlaceFor(name);
               }));

  std::vector<Table> tables;
  for (int i = 0; i < format.field_count(); ++i) {
    if (!format.field(i)->is_repeated()) continue;
    Table& table = tables.emplace_back(Table{format.field(i)});
    RETURN_IF_ERROR(db.Query(
        "SELECT name, type = 'TEXT' FROM pragma_table_info(?)",
        [&](Row row) {
          const std::string& name = table.names.emplace_back(row.String());
          const pb::FieldDescriptor* field = table.rows->message_type()->FindFieldByName(name);
          table.columns.push_back({field, row.Int() != 0});
          return field != nullptr ? OkStatus() : NoPlaceFor(table.rows->name() + "." + name);
        },
        table.rows->name()));
  }
  return tables;
}

void Fill(const Table& table, Row row, pb::Message& message) {
  const pb::Reflection& access = *message.GetReflection();
  for (const Column& column : table.columns) {
    if (row.SkipNull()) continue;
    switch (column.field->cpp_type()) {
      case pb::FieldDescriptor::CPPTYPE_INT64:
        access.SetInt64(&message, column.field, row.Int());
        break;
      case pb::FieldDescriptor::CPPTYPE_DOUBLE:
        access.SetDouble(&message, column.field, row.Real());
        break;
      default:
        access.SetString(&message, column.field, row.String());
    }
  }
}

sqlite::Value ValueOf(const pb::Message& message, const Column& column) {
  const pb::Reflection& access = *message.GetReflection();
  if (!access.HasField(message, column.field)) return {};
  switch (column.field->cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_INT64:
      return access.GetInt64(message, column.field);
    case pb::FieldDescriptor::CPPTYPE_DOUBLE:
      return access.GetDouble(message, column.field);
    default:
      break;
  }
  // A generated message holds its own strings, and so needs no scratch space.
  const std::string_view bytes = access.GetStringReference(message, column.field, nullptr);
  return column.is_text ? sqlite::Value(bytes) : sqlite::Blob{bytes};
}

// Rows repeat much that the log's records say once, as for an array's elements. Left as they are,
// they could make the log larger than it was.
StatusOr<Part> Compress(const std::string& bytes) {
  Part part;
  part.set_size(bytes.size());
  uLongf size = compressBound(bytes.size());
  std::string& compressed = *part.mutable_compressed();
  compressed.resize(size);
  if (compress2(reinterpret_cast<Bytef*>(compressed.data()), &size,
                reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), Z_BEST_SPEED) != Z_OK) {
    return absl::InternalError("there is no memory to compress the history");
  }
  compressed.resize(size);
  return part;
}

bool Expand(Part& part) {
  if (part.compressed().empty()) return true;
  std::string bytes(part.size(), '\0');
  uLongf size = bytes.size();
  return uncompress(reinterpret_cast<Bytef*>(bytes.data()), &size,
                    reinterpret_cast<const Bytef*>(part.compressed().data()),
                    part.compressed().size()) == Z_OK &&
         part.ParseFromString(bytes);
}

}  // namespace

Status ExportHistory(Database& db, absl::FunctionRef<Status(std::string_view)> emit) {
  ASSIGN_OR_RETURN(const std::vector<Table> tables, DescribeTables(db));
  Part part;
  std::size_t bytes = 0;
  const auto flush = [&] {
    // Environments stay plain, so that a search of the file can show which ones it holds.
    if (part.contexts().empty()) {
      ASSIGN_OR_RETURN(part, Compress(part.SerializeAsString()));
    }
    part.set_version(kVersion);
    const std::string body = part.SerializeAsString();
    part.Clear();
    bytes = 0;
    return emit(body);
  };
  for (const Table& table : tables) {
    const std::string sql =
        fmt::format("SELECT {} FROM {}", Join(table.names, ", "), table.rows->name());
    RETURN_IF_ERROR(db.Query(sql, [&](Row row) {
      if (bytes >= kPartBytes) RETURN_IF_ERROR(flush());
      pb::Message& message = *Part::GetReflection()->AddMessage(&part, table.rows);
      Fill(table, row, message);
      bytes += message.ByteSizeLong();
      return OkStatus();
    }));
    if (bytes > 0) RETURN_IF_ERROR(flush());
  }
  return OkStatus();
}

Status ImportHistory(std::string_view bytes, Database& db) {
  Part part;
  const bool parsed = part.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  if (part.version() > kVersion) {
    return FailedPrecondition(
        "the history in the event log has format version {}, and this armadad reads up to {}; "
        "upgrade armadad",
        part.version(), kVersion);
  }
  if (!parsed || !Expand(part)) {
    return Error(StatusCode::kDataLoss, "the history in the event log cannot be read");
  }
  ASSIGN_OR_RETURN(const std::vector<Table> tables, DescribeTables(db));
  return db.Transact([&] {
    const pb::Reflection& access = *Part::GetReflection();
    for (const Table& table : tables) {
      const std::vector<std::string> marks(table.columns.size(), "?");
      const std::string sql = fmt::format("INSERT INTO {}({}) VALUES ({})", table.rows->name(),
                                          Join(table.names, ", "), Join(marks, ", "));
      std::vector<sqlite::Value> values(table.columns.size());
      for (int i = 0; i < access.FieldSize(part, table.rows); ++i) {
        const pb::Message& row = access.GetRepeatedMessage(part, table.rows, i);
        for (std::size_t at = 0; at < values.size(); ++at) {
          values[at] = ValueOf(row, table.columns[at]);
        }
        RETURN_IF_ERROR(db.RunWith(sql, values));
      }
    }
    return OkStatus();
  });
}

}  // namespace armada
