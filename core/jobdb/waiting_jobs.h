#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

namespace armada {

using JobNumber = std::uint64_t;
using ShapeId = std::uint32_t;

// A job's place in its queue. Numbers rise with submit time and never repeat, so the order is
// total.
struct Turn {
  std::uint32_t priority = 0;  // Lower goes first.
  JobNumber job = 0;

  auto operator<=>(const Turn&) const = default;
};

// The jobs of one queue that could be placed, in a line for each shape. When one job does not fit,
// no other of its shape will, and the scheduler passes over the whole line at once.
class WaitingJobs {
  using Line = absl::btree_set<Turn>;
  using Heads = absl::btree_map<Turn, ShapeId>;

 public:
  // Complete gangs share a line, each under the turn of its foremost member.
  static constexpr ShapeId kGangLine = std::numeric_limits<ShapeId>::max();

  // Visits turns in order. Any change to the lines invalidates it.
  class Cursor {
   public:
    explicit Cursor(const WaitingJobs& jobs);

    bool done() const { return open_.empty(); }
    Turn turn() const { return *open_.front().at; }
    ShapeId shape() const { return open_.front().shape; }

    void Next();
    void SkipLine();

   private:
    struct OpenLine {
      Line::const_iterator at;
      Line::const_iterator end;
      ShapeId shape;
    };
    static bool Later(const OpenLine& a, const OpenLine& b) { return *a.at > *b.at; }

    // Lines join the heap only when their turn comes, so a cursor costs nothing to make.
    void OpenNextLine();

    const WaitingJobs* jobs_;
    Heads::const_iterator unopened_;
    std::vector<OpenLine> open_;
  };

  bool empty() const { return heads_.empty(); }

  void Insert(ShapeId shape, Turn turn);
  void Erase(ShapeId shape, Turn turn);

 private:
  absl::node_hash_map<ShapeId, Line> lines_;
  Heads heads_;
};

}  // namespace armada
