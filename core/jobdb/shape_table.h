#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "core/jobdb/records.h"

namespace armada {

// Only the fields of `shape` that say which nodes it may use.
logv1::Shape SelectionOf(const logv1::Shape& shape);

// Gives small ids to the shapes in use, to their selections, and to the names in them. A shape's or
// selection's id is free again after its last use. A name keeps its id.
class ShapeTable {
 public:
  const Shape& shape(ShapeId id) const { return shapes_[id]; }
  const Selection& selection(SelectionId id) const { return selections_[id]; }
  // By SelectionId. Those that are not in use have no shapes.
  const std::deque<Selection>& selections() const { return selections_; }
  // Above every id of a shape.
  std::size_t size() const { return shapes_.size(); }
  const std::vector<std::string>& resource_names() const { return resource_names_; }
  const std::vector<std::string>& class_names() const { return class_names_; }

  // Each adds a use, which Release takes away.
  ShapeId Acquire(const logv1::Shape& definition);
  ShapeId AcquireGang(std::vector<ShapeId> members, const std::string& uniformity_label);
  void Retain(ShapeId id) { ++shapes_[id].uses; }
  void Release(ShapeId id);

  Resources Intern(const google::protobuf::RepeatedPtrField<logv1::Amount>& amounts);

  // Gives back the memory of the fullest moment. No shape may be in use.
  void Shrink();

 private:
  SelectionId AcquireSelection(const logv1::Shape& shape);

  std::deque<Shape> shapes_;
  absl::flat_hash_map<std::string, ShapeId> shape_ids_;
  std::vector<ShapeId> free_shapes_;
  std::deque<Selection> selections_;
  absl::flat_hash_map<std::string, SelectionId> selection_ids_;
  std::vector<SelectionId> free_selections_;
  std::uint64_t last_serial_ = 0;
  std::vector<std::string> resource_names_ = {"cpu", "pods"};
  std::vector<std::string> class_names_;
};

}  // namespace armada
