#include "daemon/server/queue_settings.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <vector>

#include "core/base/text.h"
#include "core/engine/retries.h"

namespace armada {
namespace {

using Limit = logv1::QueueUpserted::Limit;

constexpr int kMaxLimits = 1000;
constexpr std::size_t kMostNamed = 10;

Status AddLimits(const std::string& priority_class, const std::string& pool,
                 const google::protobuf::Map<std::string, double>& fractions,
                 logv1::QueueUpserted& settings) {
  for (const auto& [resource, fraction] : fractions) {
    if (resource.empty() || !std::isfinite(fraction) || fraction < 0) {
      return InvalidArgument(
          "queue {}: '{}={}' is not a limit for class '{}'; give a resource and a fraction of the "
          "pool, such as cpu=0.5",
          settings.name(), Excerpt(resource), fraction, Excerpt(priority_class));
    }
    Limit& limit = *settings.add_limits();
    limit.set_priority_class(priority_class);
    limit.set_pool(pool);
    limit.set_resource(resource);
    limit.set_fraction(fraction);
  }
  return OkStatus();
}

template <typename Map>
std::string NamesIn(const Map& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.push_back(entry.first);
  return Join(names, ", ");
}

}  // namespace

StatusOr<logv1::QueueUpserted> SettingsOf(const api::Queue& queue) {
  logv1::QueueUpserted settings;
  settings.set_name(queue.name());
  settings.set_priority_factor(queue.priority_factor());
  settings.set_cordoned(queue.cordoned());
  *settings.mutable_retry_policies() = queue.retry_policies();
  for (const auto& [priority_class, limits] : queue.resource_limits_by_priority_class_name()) {
    RETURN_IF_ERROR(AddLimits(priority_class, "", limits.maximum_resource_fraction(), settings));
    for (const auto& [pool, in_pool] : limits.maximum_resource_fraction_by_pool()) {
      if (pool.empty()) {
        return InvalidArgument(
            "queue {}: a limit for class '{}' is for a pool with no name; name it", queue.name(),
            Excerpt(priority_class));
      }
      RETURN_IF_ERROR(
          AddLimits(priority_class, pool, in_pool.maximum_resource_fraction(), settings));
    }
  }
  if (settings.limits_size() > kMaxLimits) {
    return InvalidArgument("queue {} has {} limits; keep at most {}", queue.name(),
                           settings.limits_size(), kMaxLimits);
  }
  // A protobuf map's order changes from run to run.
  std::sort(settings.mutable_limits()->pointer_begin(), settings.mutable_limits()->pointer_end(),
            [](const Limit* a, const Limit* b) {
              return std::tie(a->priority_class(), a->pool(), a->resource()) <
                     std::tie(b->priority_class(), b->pool(), b->resource());
            });
  return settings;
}

Status CheckNames(const logv1::QueueUpserted& settings, const Policy& policy, const JobDb& db) {
  std::vector<std::string> resources = db.resource_names();
  resources.insert(resources.end(), kUsualResources.begin(), kUsualResources.end());
  for (const Limit& limit : settings.limits()) {
    // Any other name may be that of a resource which nodes will have later.
    const std::string& name = limit.resource();
    const bool known = std::ranges::count(resources, name) > 0 || policy.floating.contains(name);
    if (const auto meant = known ? std::nullopt : Closest(name, resources)) {
      return InvalidArgument("queue {}: there is no resource '{}' to limit; did you mean {}?",
                             settings.name(), Excerpt(name), Excerpt(*meant));
    }
    if (policy.classes.contains(limit.priority_class())) continue;
    return InvalidArgument("queue {}: there is no priority class '{}' to limit; use one of: {}",
                           settings.name(), Excerpt(limit.priority_class()),
                           NamesIn(policy.classes));
  }
  for (const std::string& name : settings.retry_policies()) {
    if (HasRetryPolicy(policy.retries, db, name)) continue;
    std::vector<std::string> known = RetryPolicyNames(policy.retries, db);
    const std::optional<std::string> meant = Closest(name, known);
    known.resize(std::min(known.size(), kMostNamed));
    return InvalidArgument(
        "queue {}: there is no retry policy '{}'; run `armadactl create retry-policy -f FILE`, or "
        "define it under scheduling.retryPolicies in config.yaml{}",
        settings.name(), Excerpt(name),
        known.empty() ? "" : ", or use one that exists: " + meant.value_or(Join(known, ", ")));
  }
  return OkStatus();
}

}  // namespace armada
