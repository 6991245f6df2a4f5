#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

namespace armada {

using JobNumber = std::uint64_t;
using ShapeId = std::uint32_t;

// A job's place in its queue. Numbers rise with submit time and never repeat, so the order is
// total.
struct Turn {
  std::int32_t class_priority = 0;  // Higher goes first.
  std::uint32_t priority = 0;       // Lower goes first.
  JobNumber job = 0;

  bool operator==(const Turn&) const = default;
  std::strong_ordering operator<=>(const Turn& other) const {
    if (class_priority != other.class_priority) return other.class_priority <=> class_priority;
    return priority != other.priority ? priority <=> other.priority : job <=> other.job;
  }
};

// The jobs of one queue that could be placed, in a line for each shape. When one job does not fit,
// no other of its shape will, and the scheduler passes over the whole line at once. A complete gang
// waits as one, under the turn of its foremost member.
class WaitingJobs {
  using Line = absl::btree_set<Turn>;

 public:
  // The first turn of each line.
  using Heads = absl::btree_map<Turn, ShapeId>;

  // Visits turns in order. Any change to the lines invalidates it.
  class Cursor {
   public:
    // Starts before the first turn.
    explicit Cursor(const WaitingJobs& jobs) : jobs_(&jobs), unopened_(jobs.heads_.begin()) {}

    Turn turn() const { return turn_; }
    ShapeId shape() const { return shape_; }

    // Moves to the next turn, or returns false. A line for which `closed(shape)` holds is left
    // for good, at no more cost than that call.
    template <typename Closed>
    bool Next(const Closed& closed) {
      if (visiting_ && !closed(shape_)) Requeue();
      while (!open_.empty() && closed(open_.front().shape)) PopOpen();
      while (unopened_ != jobs_->heads_.end() && closed(unopened_->second)) ++unopened_;
      return Pick();
    }

   private:
    struct OpenLine {
      Line::const_iterator at;
      Line::const_iterator end;
      ShapeId shape = 0;
    };
    static bool Later(const OpenLine& a, const OpenLine& b) { return *a.at > *b.at; }

    void Requeue();
    OpenLine PopOpen();
    bool Pick();

    const WaitingJobs* jobs_;
    // A line joins the heap only once its head has been passed, so a cursor costs nothing to make.
    Heads::const_iterator unopened_;
    std::vector<OpenLine> open_;
    OpenLine current_;
    bool visiting_ = false;
    bool at_head_ = false;
    Turn turn_;
    ShapeId shape_ = 0;
  };

  bool empty() const { return heads_.empty(); }
  const Heads& heads() const { return heads_; }
  std::size_t LineLength(ShapeId shape) const { return lines_.at(shape).size(); }

  void Insert(ShapeId shape, Turn turn);
  void Erase(ShapeId shape, Turn turn);

 private:
  absl::flat_hash_map<ShapeId, Line> lines_;
  Heads heads_;
};

}  // namespace armada
