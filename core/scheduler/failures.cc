#include "core/scheduler/failures.h"

#include <algorithm>

#include "core/scheduler/fleet.h"

namespace armada {
namespace {

constexpr std::size_t kMostKept = 32;

bool Implies(const Failures::Attempt& failed, const Failures::Attempt& other) {
  const Resources& less = failed.shape->requests;
  const Resources& more = other.shape->requests;
  return failed.cost <= other.cost && failed.shape->class_priority == other.shape->class_priority &&
         (other.bound || !failed.bound) && less.size() <= more.size() &&
         Covers(more.amounts().data(), less.amounts());
}

}  // namespace

bool Failures::Foretell(const Attempt& attempt) const {
  if (!attempt.shape->members.empty()) return false;
  const auto found = by_selection_.find(attempt.shape->selection);
  return found != by_selection_.end() &&
         std::ranges::any_of(found->second,
                             [&](const Attempt& failed) { return Implies(failed, attempt); });
}

void Failures::Add(const Attempt& attempt) {
  if (!attempt.shape->members.empty()) return;
  std::vector<Attempt>& kept = by_selection_[attempt.shape->selection];
  if (kept.size() == kMostKept) kept.erase(kept.begin());
  kept.push_back(attempt);
}

void Failures::NoteEviction(std::int32_t priority, double cost) {
  for (auto& [selection, kept] : by_selection_) {
    std::erase_if(kept, [&](const Attempt& failed) {
      return failed.cost > cost || failed.shape->class_priority != priority;
    });
  }
}

}  // namespace armada
