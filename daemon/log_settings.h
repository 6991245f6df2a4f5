#pragma once

#include <string>

#include "core/config/section.h"
#include "daemon/log/shared_log.h"

namespace armada {

// The `replica` section. Either may be empty, for a default that is worked out at start.
struct ReplicaSettings {
  std::string name;
  std::string address;

  bool operator==(const ReplicaSettings&) const = default;
};

// The `log` section. Relative paths start at `folder`. With no URL in it, DATABASE_URL is used.
LogSettings ReadLogSettings(const Setting& setting, const std::string& folder);
// For where there is no such section: PostgreSQL if DATABASE_URL names it, and otherwise SQLite.
LogSettings LogSettingsFromEnvironment();

ReplicaSettings ReadReplicaSettings(const Setting& setting);

// HOST:PORT, at which others can connect.
std::string ReadReplicaAddress(const Setting& setting);

}  // namespace armada
