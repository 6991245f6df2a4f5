#include "daemon/views/origin.h"

#include "daemon/sqlite/database.h"

namespace armada {

ViewsOrigin ViewsOrigin::Of(const std::string& path) {
  ViewsOrigin origin;
  const auto db = sqlite::Database::Open(path, sqlite::Database::Mode::kReadOnly);
  if (!db.ok()) return origin;
  const auto take = [&](sqlite::Row row) {
    origin.log_id = row.String();
    origin.position = row.Int();
  };
  (*db)->Query("SELECT log_id, position FROM source, progress", take).IgnoreError();
  return origin;
}

}  // namespace armada
