#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "core/scheduler/fleet.h"
#include "core/scheduler/scheduler.h"

namespace armada {

// What each node has free, kept between rounds in the order of best fit.
//
// A pool's usable nodes lie in sorted blocks. Each block knows at least as much as any of its nodes
// has free of each resource, so a search passes over full blocks without looking inside. Those
// bounds only grow as nodes come and go, and are made exact when a search has been misled by them.
class Room {
 public:
  // Where one job may go.
  struct Search {
    PoolId pool = 0;
    Amounts request;
    const NodeSet* nodes = nullptr;      // Null for any.
    const NodeGroups* groups = nullptr;  // If set, only `group` of them.
    std::uint32_t group = 0;
    const std::vector<const Resources*>* reserved = nullptr;  // By NodeId: room to leave free.
  };

  // With nothing running, not even foreign pods, and every node that is present usable. The fleet
  // must outlive this.
  explicit Room(const Fleet& fleet);

  // What counts as free of the room that lenders hold. A GPU is a device that its lender may still
  // have open, so only a job that the lender waits for may have it.
  enum class Lent : std::uint8_t { kNone, kAllButGpus, kAll };

  // Brings this to what is free in `view`, at a cost only for the nodes that differ.
  void Refresh(const View& view, Lent lent);

  bool usable(NodeId node) const { return usable_[node] != 0; }
  const std::int64_t* free(NodeId node) const { return &free_[node * width_]; }

  // Whether the search may use the node at all.
  bool Admits(const Search& search, NodeId node) const {
    return usable(node) && fleet_->pool_of(node) == search.pool &&
           (search.nodes == nullptr || search.nodes->nodes[node]) &&
           (search.groups == nullptr || search.groups->group_of[node] == search.group);
  }

  // Whether the request would fit on the node if it had `free`.
  static bool Fits(const Search& search, NodeId node, const std::int64_t* free);

  // The fullest node that the request fits.
  std::optional<NodeId> Find(const Search& search);

  // For each of the search's groups, a bound on how often its request fits its `nodes` there. Empty
  // if the request fits so many nodes that counting would cost more than it saves.
  std::vector<std::int64_t> CountByGroup(const Search& search);

  void Take(NodeId node, const Resources& request) { Change(node, request, -1); }
  void Give(NodeId node, const Resources& request) { Change(node, request, 1); }

  // Between Begin and Commit, Undo takes back every change. The requests must last until then.
  void Begin() { recording_ = true; }
  void Undo();
  void Commit();

 private:
  struct Block {
    absl::InlinedVector<std::int64_t, 6> most;
    std::uint64_t tags = 0;
    bool exact = false;
    std::vector<NodeId> nodes;
  };
  struct Step {
    NodeId node;
    const Resources* request;
    int sign;
  };

  void Change(NodeId node, const Resources& request, int sign);
  void FollowTags();
  bool Fuller(NodeId a, NodeId b) const;
  bool TooFull(NodeId node, Amounts request) const;
  std::optional<NodeId> FindAmong(const Search& search, std::span<const NodeId> nodes) const;
  std::vector<Block>::iterator BlockOf(NodeId node);
  void Insert(NodeId node);
  void Erase(NodeId node);
  void Include(Block& block, NodeId node) const;
  void Tighten(Block& block) const;

  const Fleet* fleet_;
  std::size_t width_;
  std::vector<std::int64_t> free_;
  std::vector<std::uint8_t> usable_;
  // What each node's row was last made from, or kChanged.
  std::vector<std::uint64_t> sources_;
  std::vector<std::vector<Block>> blocks_;  // By PoolId.
  std::uint64_t tags_version_;
  std::uint64_t foreign_version_ = 0;
  bool recording_ = false;
  std::vector<Step> steps_;
};

}  // namespace armada
