#include "core/config/policy_reader.h"

#include <cmath>

#include "core/config/class_reader.h"
#include "core/config/ignored_keys.h"
#include "core/config/names.h"
#include "core/config/retry_reader.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

// Armada's files say "no limit" with the largest integer.
constexpr double kAsGoodAsInfinite = 1e15;
constexpr double kSlowestRate = 1e-6;
constexpr double kDefaultBurst = 1000;
constexpr std::int64_t kMaxFloating = std::int64_t{1} << 56U;

// A name, or a map that holds one.
Setting NameIn(const Setting& item, std::span<const std::string_view> ignored = {}) {
  return item.is_map() ? item.Map({"name"}, ignored).Required("name") : item;
}

// Finite, so that its product with a share of 0 is a number.
double ReadProtectedFraction(const Setting& setting, double fallback) {
  return std::min(setting.Number(fallback), kAsGoodAsInfinite);
}

void ReadResourceNames(const Setting& list, std::vector<std::string>& names) {
  if (!list.present()) return;
  UniqueNames given;
  for (const Setting& item : list.Items())
    item.NameResource(given.Add(NameIn(item, kIgnoredResourceKeys)));
  names = given.names();
  if (names.empty()) list.Refuse("the list is empty; name a resource such as cpu");
}

std::vector<PoolPolicy> ReadPools(const Setting& list) {
  std::vector<PoolPolicy> pools;
  UniqueNames names;
  for (const Setting& item : list.Items()) {
    const Section fields =
        item.Map({"name", "awayPools", "protectedFractionOfFairShare"}, kIgnoredPoolKeys);
    PoolPolicy& pool = pools.emplace_back();
    pool.name = names.Add(fields.Required("name"));
    UniqueNames away;
    for (const Setting& other : fields["awayPools"].Items()) {
      if (away.Add(NameIn(other)) == pool.name) {
        other.Refuse("a pool cannot be away from itself; name another pool");
      }
    }
    pool.away_pools = away.names();
    if (const Setting fraction = fields["protectedFractionOfFairShare"]; fraction.present()) {
      pool.protected_fraction = ReadProtectedFraction(fraction, 1);
    }
  }
  return pools;
}

void ReadRoundLimits(const Section& scheduling, Policy& policy) {
  policy.most_per_round = ReadFractions(scheduling["maximumResourceFractionToSchedule"]);
  for (auto& [name, fractions] :
       ReadFractionsByPool(scheduling["maximumResourceFractionToScheduleByPool"])) {
    const auto listed = std::ranges::find(policy.pools, name, &PoolPolicy::name);
    PoolPolicy& pool = listed != policy.pools.end() ? *listed : policy.pools.emplace_back();
    pool.name = name;
    pool.most_per_round = std::move(fractions);
  }
}

void ReadFloatingResources(const Setting& list, Policy& policy) {
  UniqueNames resources;
  for (const Setting& item : list.Items()) {
    const Section fields = item.Map({"name", "pools"}, kIgnoredResourceKeys);
    const std::string resource = resources.Add(fields.Required("name"));
    if (resource == kCpu || resource == kMemory || resource == kEphemeralStorage ||
        resource == "pods") {
      fields["name"].Refuse(fmt::format("{} belongs to nodes; choose another name", resource));
    }
    std::map<std::string, std::int64_t>& by_pool = policy.floating[resource];
    UniqueNames pools;
    for (const Setting& pool_item : fields.Required("pools").Items()) {
      const Section pool = pool_item.Map({"name", "quantity"});
      std::int64_t& amount = by_pool[pools.Add(pool.Required("name"))];
      amount = pool.Required("quantity").Quantity(resource);
      if (amount > kMaxFloating) pool["quantity"].Refuse("that is too much; give at most 64Pi");
    }
  }
}

RateLimit ReadRateLimit(const Setting& rate, const Setting& burst) {
  const auto unbound = [](double number) {
    return number >= kAsGoodAsInfinite ? Setting::kInfinity : number;
  };
  const double per_second = unbound(rate.Number(Setting::kInfinity));
  if (per_second < kSlowestRate) {
    rate.Refuse("no job would start; give more jobs a second, or remove the key for no limit");
  }
  // A bucket without a size would never run dry.
  const double size = std::isinf(per_second) ? Setting::kInfinity : kDefaultBurst;
  const RateLimit limit{.per_second = per_second, .burst = unbound(burst.Number(size, 1))};
  if (!rate.present() && std::isfinite(limit.burst)) {
    burst.Warn("a burst has no effect without its rate; set that too");
  }
  return limit;
}

ReservationPolicy ReadReservation(const Setting& setting) {
  const Section fields = setting.Map({"enabled", "after", "hold"});
  ReservationPolicy reservation;
  reservation.enabled = fields["enabled"].Bool(reservation.enabled);
  reservation.after = fields["after"].Period(reservation.after);
  reservation.hold = fields["hold"].Period(reservation.hold);
  if (reservation.hold <= Duration::zero()) {
    fields["hold"].Refuse("nothing would be held; give more than 0s, or `enabled: false`");
  }
  return reservation;
}

SetAsidePolicy ReadSetAside(const Setting& setting) {
  constexpr std::int64_t kMostFailures = 1'000'000;
  const Section fields = setting.Map({"enabled", "failures", "period", "maximumFractionOfNodes"});
  SetAsidePolicy policy;
  policy.enabled = fields["enabled"].Bool(policy.enabled);
  policy.failures =
      static_cast<std::uint32_t>(fields["failures"].Integer(policy.failures, 1, kMostFailures));
  policy.period = fields["period"].Period(policy.period);
  policy.most_nodes = fields["maximumFractionOfNodes"].Number(policy.most_nodes, 0, 1);
  return policy;
}

}  // namespace

Policy ReadPolicy(const Setting& scheduling) {
  const Section fields = scheduling.Map({"priorityClasses",
                                         "defaultPriorityClassName",
                                         "wellKnownNodeTypes",
                                         "pools",
                                         "protectedFractionOfFairShare",
                                         "floatingResources",
                                         "dominantResourceFairnessResourcesToConsider",
                                         "indexedResources",
                                         "respectNodePodLimits",
                                         "maximumSchedulingRate",
                                         "maximumSchedulingBurst",
                                         "maximumPerQueueSchedulingRate",
                                         "maximumPerQueueSchedulingBurst",
                                         "maximumResourceFractionToSchedule",
                                         "maximumResourceFractionToScheduleByPool",
                                         "reservation",
                                         "retryPolicy",
                                         "retryPolicies",
                                         "errorCategories",
                                         "setAside",
                                         "maxRetries"},
                                        kIgnoredSchedulingKeys);
  Policy policy;
  ReadClasses(fields, policy);
  policy.pools = ReadPools(fields["pools"]);
  policy.protected_fraction =
      ReadProtectedFraction(fields["protectedFractionOfFairShare"], policy.protected_fraction);
  ReadFloatingResources(fields["floatingResources"], policy);
  ReadResourceNames(fields["dominantResourceFairnessResourcesToConsider"],
                    policy.fairness_resources);
  ReadResourceNames(fields["indexedResources"], policy.packing_resources);
  policy.respect_pod_limits = fields["respectNodePodLimits"].Bool(policy.respect_pod_limits);
  policy.rate = ReadRateLimit(fields["maximumSchedulingRate"], fields["maximumSchedulingBurst"]);
  policy.rate_per_queue = ReadRateLimit(fields["maximumPerQueueSchedulingRate"],
                                        fields["maximumPerQueueSchedulingBurst"]);
  ReadRoundLimits(fields, policy);
  policy.reservation = ReadReservation(fields["reservation"]);
  policy.retries = ReadRetrySettings(fields);
  constexpr std::int64_t kMostReturns = 1000;
  policy.retries.most_returns = static_cast<std::uint32_t>(
      fields["maxRetries"].Integer(policy.retries.most_returns, 0, kMostReturns));
  policy.set_aside = ReadSetAside(fields["setAside"]);
  return policy;
}

StatusOr<Policy> ReadPolicy(const YamlNode& node, std::string_view path, Diagnostics& diagnostics) {
  ConfigReader reader(diagnostics);
  Policy policy = ReadPolicy(reader.Root(node, path));
  RETURN_IF_ERROR(reader.status());
  return policy;
}

std::vector<logv1::Taint> ReadTaints(const Setting& list) {
  std::vector<logv1::Taint> taints;
  for (const Setting& item : list.Items()) {
    const Section fields = item.Map({"key", "value", "effect"});
    logv1::Taint& taint = taints.emplace_back();
    taint.set_key(fields.Required("key").Name());
    taint.set_value(fields["value"].Text());
    taint.set_effect(std::string(
        fields["effect"].Choice({"NoSchedule", "PreferNoSchedule", "NoExecute"}, "NoSchedule")));
  }
  return taints;
}

}  // namespace armada
