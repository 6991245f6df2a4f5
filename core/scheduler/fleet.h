#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/jobdb/job_db.h"
#include "core/scheduler/policy.h"

namespace armada {

using Amounts = std::span<const std::int64_t>;

// Whether `free` has all that is requested. An overdrawn resource stands in the way only of
// requests for it.
inline bool Covers(const std::int64_t* free, Amounts request) {
  for (const std::int64_t amount : request) {
    if (amount > *free++ && amount > 0) return false;
  }
  return true;
}

struct NodeSet {
  std::vector<bool> nodes;  // By NodeId.
  std::vector<bool> pools;  // Those with any of the nodes, and some of each resource requested.
  std::uint64_t tag = 0;    // One bit, which every member has in Fleet::tags. Sets share bits.
};

// The nodes that a selection may use.
struct Reach {
  struct Guest {
    std::int32_t priority = 0;
    NodeSet nodes;
  };

  NodeSet home;
  std::vector<Guest> guest;  // In the order to try. The same length for all of a class.
};

// A pool's nodes by their value of one label, in order of value.
struct NodeGroups {
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  std::vector<std::vector<NodeId>> groups;
  std::vector<std::uint32_t> group_of;  // By NodeId.
};

// What is true of the nodes under a policy whatever runs on them, in flat tables. It is rebuilt
// when nodes are declared or a new resource is named, and otherwise lasts from round to round.
class Fleet {
 public:
  // What a node has of a resource that does not bound it.
  static constexpr std::int64_t kPlenty = std::int64_t{1} << 61U;

  // Both must outlive this.
  Fleet(const JobDb& db, const Policy& policy);

  bool IsCurrent(const JobDb& db) const;
  // Takes what foreign pods hold off capacities and totals. Far cheaper than a new Fleet.
  void SetForeign(std::span<const Resources> foreign, std::uint64_t version);
  std::uint64_t foreign_version() const { return foreign_version_; }

  const JobDb& db() const { return *db_; }
  const Policy& policy() const { return *policy_; }

  std::size_t size() const { return pool_of_.size(); }
  std::size_t width() const { return width_; }  // How many resources there are.
  std::optional<ResourceId> FindResource(const std::string& name) const;

  PoolId pool_of(NodeId node) const { return pool_of_[node]; }
  const std::int64_t* capacity(NodeId node) const { return &capacity_[node * width_]; }
  // With what foreign pods hold for now.
  const std::int64_t* whole(NodeId node) const { return &whole_[node * width_]; }
  std::uint64_t tags(NodeId node) const { return tags_[node]; }
  // Changes whenever some node gains a tag.
  std::uint64_t tags_version() const { return tags_version_; }

  std::span<const ResourceId> packing() const { return packing_; }
  std::span<const ResourceId> floating() const { return floating_; }

  // Those that have nodes, in the order to schedule them.
  std::span<const PoolId> pools() const { return pools_; }
  std::span<const NodeId> nodes_of(PoolId pool) const { return facts_[pool].nodes; }
  const Resources& total(PoolId pool) const { return facts_[pool].total; }
  const Resources& whole_total(PoolId pool) const { return facts_[pool].whole; }
  const PoolPolicy& policy_of(PoolId pool) const { return facts_[pool].policy; }
  bool has_guests() const { return has_guests_; }

  // The largest fraction of the pool that `held` and `more` are together, of any resource that
  // counts.
  double Share(PoolId pool, const Resources& held, const Resources& more = {}) const {
    double share = 0;
    for (const auto& [id, total] : facts_[pool].fairness) {
      share = std::max(share, static_cast<double>(held[id] + more[id]) / total);
    }
    return share;
  }

  // The reference lasts as long as the selection.
  const Reach& ReachOf(SelectionId selection) {
    const Selection& wanted = db_->shapes().selection(selection);
    if (selection >= by_id_.size()) by_id_.resize(selection + 1);
    if (by_id_[selection].first != wanted.serial) {
      by_id_[selection] = {wanted.serial, ReachOf(wanted.definition)};
    }
    return *by_id_[selection].second;
  }
  std::shared_ptr<const Reach> ReachOf(const logv1::Shape& shape);

  // Whether a job of the shape, or each member of its gang, matches a node of the pool.
  bool IsHome(const Shape& shape, PoolId pool);

  const NodeGroups& GroupsOf(PoolId pool, const std::string& label);

 private:
  struct PoolFacts {
    std::vector<NodeId> nodes;
    Resources total;
    Resources whole;
    std::vector<std::pair<ResourceId, double>> fairness;
    PoolPolicy policy;
  };

  void AddNodes();
  void AddPools();
  void WeighPool(PoolFacts& facts) const;
  template <typename Test>
  NodeSet Collect(const logv1::Shape& shape, const Test& test);
  Reach Survey(const logv1::Shape& shape);

  const JobDb* db_;
  const Policy* policy_;
  std::uint64_t nodes_version_;
  std::uint64_t foreign_version_ = 0;
  std::size_t width_;
  std::vector<PoolId> pool_of_;
  std::vector<std::int64_t> capacity_;
  std::vector<std::int64_t> whole_;
  std::vector<std::uint64_t> tags_;
  std::uint64_t tags_version_ = 0;
  std::vector<ResourceId> packing_;
  std::vector<ResourceId> floating_;
  std::vector<PoolId> pools_;
  std::vector<PoolFacts> facts_;
  bool has_guests_ = false;

  absl::flat_hash_map<std::string, std::shared_ptr<const Reach>> by_definition_;
  std::vector<std::pair<std::uint64_t, std::shared_ptr<const Reach>>> by_id_;
  std::map<std::pair<PoolId, std::string>, NodeGroups> groups_;
};

}  // namespace armada
