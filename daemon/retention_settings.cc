#include "daemon/retention_settings.h"

#include "core/base/text.h"
#include "core/spec/ages_and_sizes.h"

namespace armada {
namespace {

constexpr Duration kLeastInterval = std::chrono::milliseconds(10);

template <typename T>
T ReadValue(const Setting& setting, StatusOr<T> (*parse)(std::string_view), T fallback) {
  if (!setting.present()) return fallback;
  const StatusOr<T> value = parse(setting.Text());
  if (!value.ok()) setting.Refuse(Message(value.status()));
  return value.value_or(fallback);
}

template <typename T>
void ReadBound(const Setting& setting, StatusOr<T> (*parse)(std::string_view),
               std::optional<T>& bound) {
  if (!setting.present()) return;
  bound.reset();
  if (EqualsIgnoringCase(setting.Text(), "unlimited")) return;
  const StatusOr<T> value = parse(setting.Text());
  if (!value.ok()) {
    setting.Refuse(fmt::format("{}; for no limit, write unlimited", Message(value.status())));
  } else if (*value == T{}) {
    // Elsewhere 0 often means no limit.
    setting.Refuse("0 would keep nothing; for no limit, write unlimited");
  } else {
    bound = *value;
  }
}

void ReadLimit(const Setting& setting, KeepLimit& limit) {
  const Section fields = setting.Map({"maxAge", "maxSize"});
  ReadBound(fields["maxAge"], ParseAge, limit.max_age);
  ReadBound(fields["maxSize"], ParseDiskSize, limit.max_bytes);
}

}  // namespace

RetentionPolicy ReadRetentionPolicy(const Setting& setting) {
  const Section fields = setting.Map({"history", "logs", "keepAtLeast", "checkInterval"});
  RetentionPolicy policy;
  KeepLimits& limits = policy.limits;
  ReadLimit(fields["history"], limits.history);
  ReadLimit(fields["logs"], limits.logs);
  limits.keep_at_least = ReadValue(fields["keepAtLeast"], ParseAge, limits.keep_at_least);
  policy.check_interval = ReadValue(fields["checkInterval"], ParseAge, policy.check_interval);
  if (policy.check_interval < kLeastInterval) {
    fields["checkInterval"].Refuse("the daemon would never rest; give 10ms or more");
  }
  // Logs go with their job.
  const KeepLimit& logs = limits.logs;
  if (limits.history.max_age && (!logs.max_age || *logs.max_age > *limits.history.max_age) &&
      logs.max_age != RetentionPolicy().limits.logs.max_age) {
    fields["logs"].Warn(
        "logs go with their job, which goes sooner; raise retention.history.maxAge");
  }
  return policy;
}

}  // namespace armada
