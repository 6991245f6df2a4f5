#include "core/scheduler/room.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace armada {
namespace {

constexpr std::size_t kMostInBlock = 64;
// A group of up to this many nodes is searched directly, and not through its pool's order.
constexpr std::size_t kSmallGroup = 256;
constexpr std::size_t kMostCounted = 1024;
constexpr std::uint64_t kChanged = ~std::uint64_t{0};

}  // namespace

Room::Room(const Fleet& fleet)
    : fleet_(&fleet),
      width_(fleet.width()),
      free_(fleet.size() * width_),
      usable_(fleet.size()),
      sources_(fleet.size(), kChanged),
      blocks_(fleet.db().pools().size()),
      tags_version_(fleet.tags_version()) {
  for (const PoolId pool : fleet.pools()) {
    for (const NodeId node : fleet.nodes_of(pool)) {
      std::copy_n(fleet.whole(node), width_, &free_[node * width_]);
      usable_[node] = 1;
      Insert(node);
    }
  }
}

void Room::Refresh(const View& view, Lent lent) {
  const JobDb& db = view.db;
  if (std::exchange(foreign_version_, fleet_->foreign_version()) != fleet_->foreign_version()) {
    std::ranges::fill(sources_, kChanged);
  }
  std::vector<std::int64_t> row(width_);
  for (NodeId id = 0; id < usable_.size(); ++id) {
    const std::uint64_t source = (db.load_versions()[id] * 2) + view.online[id];
    if (std::exchange(sources_[id], source) == source) continue;
    const Node& node = db.nodes()[id];
    const bool now_usable = node.present && view.online[id] != 0 && !node.cordoned;
    for (ResourceId resource = 0; resource < width_; ++resource) {
      row[resource] = fleet_->capacity(id)[resource] - node.allocated[resource];
    }
    if (now_usable == usable(id) && std::equal(row.begin(), row.end(), free(id))) continue;
    if (usable(id)) Erase(id);
    std::ranges::copy(row, &free_[id * width_]);
    usable_[id] = now_usable ? 1 : 0;
    if (now_usable) Insert(id);
  }
  if (lent == Lent::kNone) return;
  for (const JobNumber lender : view.lenders) {
    Resources loan = db.shape(db.jobs().at(lender).shape).requests;
    for (ResourceId id = 0; lent == Lent::kAllButGpus && id < loan.size(); ++id) {
      if (db.resource_names()[id] == "nvidia.com/gpu") loan.Set(id, 0);
    }
    Give(db.runs().at(lender).node, loan);
  }
}

bool Room::Fits(const Search& search, NodeId node, const std::int64_t* free) {
  if (!Covers(free, search.request)) return false;
  const Resources* reserved = search.reserved != nullptr ? (*search.reserved)[node] : nullptr;
  if (reserved == nullptr) return true;
  for (ResourceId id = 0; id < search.request.size(); ++id) {
    if (search.request[id] > 0 && search.request[id] > free[id] - (*reserved)[id]) return false;
  }
  return true;
}

void Room::FollowTags() {
  if (tags_version_ != fleet_->tags_version()) {
    tags_version_ = fleet_->tags_version();
    for (std::vector<Block>& blocks : blocks_) {
      for (Block& block : blocks) {
        block.tags = ~std::uint64_t{0};
        block.exact = false;
      }
    }
  }
}

std::optional<NodeId> Room::Find(const Search& search) {
  if (search.groups != nullptr && search.groups->groups[search.group].size() <= kSmallGroup) {
    return FindAmong(search, search.groups->groups[search.group]);
  }
  FollowTags();
  std::vector<Block>& blocks = blocks_[search.pool];
  auto block = std::ranges::partition_point(
      blocks, [&](const Block& before) { return TooFull(before.nodes.back(), search.request); });
  for (; block != blocks.end(); ++block) {
    if (!Covers(block->most.data(), search.request) ||
        (search.nodes != nullptr && (block->tags & search.nodes->tag) == 0)) {
      continue;
    }
    for (const NodeId node : block->nodes) {
      if (Covers(free(node), search.request) && Admits(search, node) &&
          Fits(search, node, free(node)))
        return node;
    }
    if (!block->exact) Tighten(*block);
  }
  return std::nullopt;
}

std::vector<std::int64_t> Room::CountByGroup(const Search& search) {
  std::vector<std::int64_t> counts(search.groups->groups.size());
  std::size_t counted = 0;
  FollowTags();
  std::vector<Block>& blocks = blocks_[search.pool];
  auto block = std::ranges::partition_point(
      blocks, [&](const Block& before) { return TooFull(before.nodes.back(), search.request); });
  for (; block != blocks.end(); ++block) {
    if (!Covers(block->most.data(), search.request) || (block->tags & search.nodes->tag) == 0)
      continue;
    for (const NodeId node : block->nodes) {
      const std::uint32_t group = search.groups->group_of[node];
      if (group == NodeGroups::kNone || !search.nodes->nodes[node] ||
          !Fits(search, node, free(node)))
        continue;
      if (++counted > kMostCounted) return {};
      std::int64_t times = std::numeric_limits<std::uint32_t>::max();
      for (ResourceId id = 0; id < search.request.size(); ++id) {
        if (search.request[id] > 0) times = std::min(times, free(node)[id] / search.request[id]);
      }
      counts[group] += times;
    }
    if (!block->exact) Tighten(*block);
  }
  return counts;
}

std::optional<NodeId> Room::FindAmong(const Search& search, std::span<const NodeId> nodes) const {
  std::optional<NodeId> best;
  for (const NodeId node : nodes) {
    if (Fits(search, node, free(node)) && Admits(search, node) && (!best || Fuller(node, *best))) {
      best = node;
    }
  }
  return best;
}

void Room::Change(NodeId node, const Resources& request, int sign) {
  sources_[node] = kChanged;
  if (recording_) steps_.push_back({node, &request, sign});
  if (usable(node)) Erase(node);
  std::int64_t* free = &free_[node * width_];
  for (const std::int64_t amount : request.amounts()) *free++ += sign * amount;
  if (usable(node)) Insert(node);
}

void Room::Undo() {
  recording_ = false;
  for (const Step& step : steps_) Change(step.node, *step.request, -step.sign);
  steps_.clear();
}

void Room::Commit() {
  recording_ = false;
  steps_.clear();
}

bool Room::Fuller(NodeId a, NodeId b) const {
  for (const ResourceId id : fleet_->packing()) {
    const std::int64_t in_a = std::max<std::int64_t>(free(a)[id], 0);
    const std::int64_t in_b = std::max<std::int64_t>(free(b)[id], 0);
    if (in_a != in_b) return in_a < in_b;
  }
  return a < b;
}

// Whether the node comes before every node that could fit the request.
bool Room::TooFull(NodeId node, Amounts request) const {
  for (const ResourceId id : fleet_->packing()) {
    const std::int64_t has = std::max<std::int64_t>(free(node)[id], 0);
    const std::int64_t needs = id < request.size() ? request[id] : 0;
    if (has != needs) return has < needs;
  }
  return false;
}

std::vector<Room::Block>::iterator Room::BlockOf(NodeId node) {
  std::vector<Block>& blocks = blocks_[fleet_->pool_of(node)];
  return std::partition_point(blocks.begin(), blocks.end() - 1,
                              [&](const Block& block) { return Fuller(block.nodes.back(), node); });
}

void Room::Insert(NodeId node) {
  std::vector<Block>& blocks = blocks_[fleet_->pool_of(node)];
  if (blocks.empty()) blocks.emplace_back().most.resize(width_);
  const auto block = BlockOf(node);
  block->nodes.insert(
      std::ranges::partition_point(block->nodes, [&](NodeId other) { return Fuller(other, node); }),
      node);
  Include(*block, node);
  if (block->nodes.size() <= kMostInBlock) return;

  Block upper = *block;
  upper.nodes.erase(upper.nodes.begin(), upper.nodes.begin() + (kMostInBlock / 2));
  block->nodes.resize(kMostInBlock / 2);
  upper.exact = block->exact = false;
  blocks.insert(block + 1, std::move(upper));
}

void Room::Erase(NodeId node) {
  std::vector<Block>& blocks = blocks_[fleet_->pool_of(node)];
  const auto block = BlockOf(node);
  block->nodes.erase(std::ranges::find(block->nodes, node));
  block->exact = false;

  // Small neighbours are joined, so that the blocks stay few.
  const auto next = block + 1;
  if (next != blocks.end() && block->nodes.size() + next->nodes.size() <= kMostInBlock / 2) {
    block->nodes.insert(block->nodes.end(), next->nodes.begin(), next->nodes.end());
    Tighten(*block);
    blocks.erase(next);
  } else if (block->nodes.empty()) {
    blocks.erase(block);
  }
}

void Room::Include(Block& block, NodeId node) const {
  const std::int64_t* has = free(node);
  for (std::int64_t& most : block.most) most = std::max(most, *has++);
  block.tags |= fleet_->tags(node);
}

void Room::Tighten(Block& block) const {
  std::ranges::fill(block.most, 0);
  block.tags = 0;
  for (const NodeId node : block.nodes) Include(block, node);
  block.exact = true;
}

}  // namespace armada
