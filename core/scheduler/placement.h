#pragma once

// Which nodes a job may use, and where a group of jobs fits.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/scheduler/scheduler.h"

namespace armada {

// The value of a label on a node, or null.
const std::string* FindLabel(const logv1::Node& node, const std::string& key);

// Whether the node meets the shape's selector and affinity, whatever its resources.
bool Matches(const logv1::Shape& shape, const logv1::Node& node);

// The room on each node while a plan is drawn up.
class Room {
 public:
  // What is free now, on nodes that are online.
  static Room Current(const View& view, bool with_lent = true);
  // What there would be with no job running.
  static Room Emptied(const JobDb& db);

  bool usable(NodeId node) const { return usable_[node]; }
  const Resources& free(NodeId node) const { return free_[node]; }
  bool HasCpu(std::int64_t cpu) const;

  // Takes room for one job on the first node that has it.
  std::optional<NodeId> Take(const Shape& shape);

  // Takes room for all of the jobs or for none. With a label, their nodes share its value.
  // The nodes are in the order of `shapes`.
  std::optional<std::vector<NodeId>> TakeAll(std::span<const Shape* const> shapes,
                                             const std::string& uniformity_label);

 private:
  explicit Room(const JobDb& db);

  std::optional<NodeId> TakeAmong(const Shape& shape, std::span<const NodeId> nodes);
  std::optional<std::vector<NodeId>> TakeAllAmong(std::span<const Shape* const> shapes,
                                                  std::span<const NodeId> nodes);

  const JobDb* db_;
  std::vector<bool> usable_;
  std::vector<NodeId> usable_nodes_;
  std::vector<Resources> free_;
};

// The capacity of every node that is present.
Resources TotalCapacity(const JobDb& db);

}  // namespace armada
