#include "daemon/log_settings.h"

#include <filesystem>
#include <optional>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/addresses.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Store = LogSettings::Store;

std::optional<Store> StoreOf(std::string_view url) {
  if (url.starts_with("postgresql://") || url.starts_with("postgres://")) return Store::kPostgres;
  if (url.starts_with("pulsar://") || url.starts_with("pulsar+ssl://")) return Store::kPulsar;
  if (EqualsIgnoringCase(url, "sqlite")) return Store::kSqlite;
  return std::nullopt;
}

std::string ReadLogPath(const Setting& setting, const std::string& folder) {
  return setting.present() ? (std::filesystem::path(folder) / setting.Text()).string() : "";
}

// No fault quotes it, as it may hold a password.
void ReadLogUrl(const Setting& section, const Section& fields, const std::string& folder,
                LogSettings& log) {
  const Setting url = fields["url"];
  const Setting file = fields["urlFile"];
  if (url.present() && file.present()) file.Refuse("url is given too; keep one of the two");
  if (file.present()) {
    const StatusOr<std::string> text = ReadFile(ReadLogPath(file, folder));
    if (!text.ok()) file.Refuse(Message(text.status()));
    log.url = text.value_or("");
    if (log.url.starts_with(kByteOrderMark)) log.url.erase(0, kByteOrderMark.size());
  } else {
    log.url = url.present() ? url.Text() : GetEnv("DATABASE_URL");
  }
  log.url = std::string(Trim(log.url));
  const std::optional<Store> store = StoreOf(log.url);
  log.store = store.value_or(Store::kSqlite);
  if (store && Printable(log.url) == log.url) return;
  if (!url.present() && !file.present()) {
    section.Refuse("DATABASE_URL names no PostgreSQL database; set it, or give url or urlFile");
  } else {
    (file.present() ? file : url)
        .Refuse(
            "this is no log's URL; write postgresql://USER@HOST/DATABASE, pulsar://HOST:6650, "
            "or sqlite");
  }
}

}  // namespace

LogSettings ReadLogSettings(const Setting& setting, const std::string& folder) {
  const Section fields = setting.Map(
      {"url", "urlFile", "failoverTimeout", "schema", "topic", "adminUrl", "tokenPath", "caPath"});
  LogSettings log;
  ReadLogUrl(setting, fields, folder, log);
  log.failover_timeout = fields["failoverTimeout"].Period(log.failover_timeout);
  if (log.failover_timeout < std::chrono::seconds(1) ||
      log.failover_timeout > std::chrono::minutes(10)) {
    fields["failoverTimeout"].Refuse("this is out of range; give from 1s to 10m");
  }

  constexpr std::size_t kLongestSchema = 63;
  log.schema = fields["schema"].Text(log.schema);
  if (log.schema.empty() || log.schema.size() > kLongestSchema || log.schema.starts_with("pg_") ||
      log.schema.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    fields["schema"].Refuse("write 1 to 63 of a-z, 0-9 and _, not beginning with pg_");
  }
  log.topic = fields["topic"].Name(log.topic);
  log.admin_url = fields["adminUrl"].Text();
  log.token_file = ReadLogPath(fields["tokenPath"], folder);
  log.ca_file = ReadLogPath(fields["caPath"], folder);

  const auto only_for = [&](Store store, std::string_view name, Keys keys) {
    for (const std::string_view key : keys) {
      if (log.store == store || !fields[key].present()) continue;
      fields[key].Refuse(fmt::format("this is for a log on {}; remove it", name));
    }
  };
  only_for(Store::kPostgres, "PostgreSQL", {"schema"});
  only_for(Store::kPulsar, "Pulsar", {"topic", "adminUrl", "tokenPath", "caPath"});
  return log;
}

LogSettings LogSettingsFromEnvironment() {
  const std::string url(Trim(GetEnv("DATABASE_URL")));
  if (StoreOf(url) != Store::kPostgres) return {};
  return {.store = Store::kPostgres, .url = url, .from_environment = true};
}

ReplicaSettings ReadReplicaSettings(const Setting& setting) {
  const Section fields = setting.Map({"name", "address"});
  return {fields["name"].Name(), ReadReplicaAddress(fields["address"])};
}

std::string ReadReplicaAddress(const Setting& setting) {
  if (!setting.present()) return "";
  const StatusOr<Endpoint> endpoint = Endpoint::Parse(setting.Text());
  if (!endpoint.ok()) {
    setting.Refuse(Message(endpoint.status()));
  } else if (endpoint->IsWildcard() || endpoint->port.value_or(0) == 0) {
    setting.Refuse("nobody can connect to this; write HOST:PORT");
  }
  return setting.Text();
}

}  // namespace armada
