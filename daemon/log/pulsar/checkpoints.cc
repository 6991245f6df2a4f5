#include "daemon/log/pulsar/checkpoints.h"

#include <algorithm>
#include <string>
#include <vector>

#include <absl/strings/escaping.h>

#include "daemon/log/pulsar/fold.h"

namespace armada::pulsar {
namespace {

constexpr std::string_view kCheckpointPrefix = "armada.checkpoint.";

// The earliest first.
std::vector<std::string> CheckpointNames(const JsonValue& properties) {
  std::vector<std::string> names = properties.Keys();
  std::erase_if(names,
                [](const std::string& name) { return !name.starts_with(kCheckpointPrefix); });
  std::ranges::sort(names);
  return names;
}

}  // namespace

StatusOr<State> LoadCheckpoint(const Admin& admin) {
  ASSIGN_OR_RETURN(const JsonValue properties,
                   admin.CallTopic("GET", admin.log_topic(), "/properties"));
  const std::vector<std::string> names = CheckpointNames(properties);
  State state;
  if (names.empty()) return state;
  std::string bytes;
  if (!absl::Base64Unescape(properties[names.back()].Text(), &bytes) ||
      !state.ParseFromString(bytes)) {
    return Error(StatusCode::kDataLoss,
                 "the property {} of {} is damaged; restore the log from a backup", names.back(),
                 admin.FullName(admin.log_topic()));
  }
  RETURN_IF_ERROR(CheckFormat(state.format()));
  return state;
}

Status SaveCheckpoint(const Admin& admin, State state) {
  state.set_format(kFormat);
  const std::string& topic = admin.log_topic();
  const std::string name = fmt::format("{}{:020}.{:020}", kCheckpointPrefix, state.cursor().term(),
                                       state.cursor().sequence());
  const std::string body =
      fmt::format(R"({{"{}":"{}"}})", name, absl::Base64Escape(state.SerializeAsString()));
  RETURN_IF_ERROR(admin.CallTopic("PUT", topic, "/properties", body).status());
  ASSIGN_OR_RETURN(const JsonValue properties, admin.CallTopic("GET", topic, "/properties"));
  for (const std::string& other : CheckpointNames(properties)) {
    if (other >= name) break;
    RETURN_IF_ERROR(admin.CallTopic("DELETE", topic, "/properties?key=" + other).status());
  }
  return OkStatus();
}

}  // namespace armada::pulsar
