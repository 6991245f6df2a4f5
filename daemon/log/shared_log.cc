#include "daemon/log/shared_log.h"

#include "core/base/text.h"
#include "daemon/log/postgres_log.h"

#ifdef ARMADA_HAS_PULSAR
#include "daemon/log/pulsar/pulsar_log.h"
#endif

namespace armada {

std::string LogSettings::Describe() const {
  if (!shared()) return "SQLite";
  // A password may stand before the host, or in the query.
  std::string_view place = url;
  place.remove_prefix(place.find("://") + 3);
  const std::size_t query = place.find('?');
  const std::size_t user_end = place.rfind('@');
  if (user_end == std::string_view::npos) {
    place = place.substr(0, query);
  } else {
    place = user_end < query ? place.substr(user_end + 1, query - user_end - 1) : "its URL";
  }
  return store == Store::kPostgres
             ? fmt::format("PostgreSQL at {}, schema {}", Excerpt(place, 200), schema)
             : fmt::format("Pulsar at {}, topic {}", Excerpt(place, 200), Excerpt(topic, 200));
}

StatusOr<std::unique_ptr<SharedLog>> OpenSharedLog(const LogSettings& settings) {
  if (settings.store == LogSettings::Store::kPostgres) return OpenPostgresLog(settings);
#ifdef ARMADA_HAS_PULSAR
  return OpenPulsarLog(settings);
#else
  return FailedPrecondition(
      "this armadad was built without Pulsar; install the headers of Pulsar's C++ client and build "
      "it with -DARMADA_PULSAR=ON, or keep the log in PostgreSQL");
#endif
}

}  // namespace armada
