#include "core/jobdb/holds.h"

#include <iterator>

namespace armada {
namespace {

constexpr std::size_t kRecentEnds = 16'384;

void VisitAwaited(const logv1::JobsHeld& hold,
                  absl::FunctionRef<void(const RangeIndex::Entry&)> visit) {
  std::uint32_t part = 0;
  for (const Condition& condition : hold.conditions()) {
    for (const logv1::JobRange& range : condition.awaited()) {
      visit({range.first(), range.count(), hold.number(), part});
    }
    ++part;
  }
}

template <typename Blocks>
auto* BlockIn(Blocks& blocks, JobNumber job) {
  const auto after = blocks.upper_bound(job);
  auto* block = after == blocks.begin() ? nullptr : &std::prev(after)->second;
  return block != nullptr && job < block->end ? block : nullptr;
}

}  // namespace

void Holds::Add(const logv1::JobsHeld& event) {
  Hold& hold = holds_[event.number()];
  hold.definition.set_number(event.number());
  hold.definition.set_lifted(event.lifted());
  for (Condition condition : event.conditions()) {
    condition.clear_parents();
    *hold.definition.add_conditions() = condition;  // A copy has no room left for them.
  }
  hold.blocks.reserve(event.blocks_size());
  for (const logv1::JobsHeld::Block& block : event.blocks()) {
    const JobNumber first = block.jobs().first();
    hold.blocks.push_back(first);
    blocks_[first] = {.hold = event.number(),
                      .next = first + block.let_go(),
                      .end = first + block.jobs().count(),
                      .limit = block.limit()};
  }
  VisitAwaited(hold.definition, [&](const RangeIndex::Entry& entry) { awaited_.Insert(entry); });
  if (!event.lifted() && Judge(event).decided) due_.insert(event.number());
}

bool Holds::OnJobAdded(JobNumber job) {
  Block* block = FindBlock(job);
  if (block == nullptr) return false;
  const bool held = job >= block->next;
  ++(held ? holds_.at(block->hold).held : block->let_go);
  return held;
}

void Holds::OnJobEnded(const JobEnd& end, LetGo let_go) {
  recent_ends_.push_back(end);
  if (recent_ends_.size() > kRecentEnds) recent_ends_.pop_front();
  if (holds_.empty()) return;

  awaited_.VisitHolders(end.job, [&](const RangeIndex::Entry& entry) {
    logv1::JobsHeld& hold = holds_.at(entry.owner).definition;
    CountEnd(end, *hold.mutable_conditions(static_cast<int>(entry.part)));
    if (Judge(hold).decided) due_.insert(entry.owner);
  });

  Block* block = FindBlock(end.job);
  if (block == nullptr) return;
  if (end.job >= block->next) {
    --holds_.at(block->hold).held;
  } else {
    --block->let_go;
    Refill(*block, let_go);
  }
  DropIfEmpty(block->hold);
}

void Holds::Lift(JobNumber number, LetGo let_go) {
  Hold& hold = holds_.at(number);
  DropConditions(hold);
  hold.definition.set_lifted(true);
  for (const JobNumber first : hold.blocks) Refill(blocks_.at(first), let_go);
  DropIfEmpty(number);
}

std::vector<logv1::JobsHeld> Holds::Save() const {
  std::vector<logv1::JobsHeld> events;
  events.reserve(holds_.size());
  for (const auto& [number, hold] : holds_) {
    logv1::JobsHeld& event = events.emplace_back(hold.definition);
    for (const JobNumber first : hold.blocks) {
      const Block& block = blocks_.at(first);
      logv1::JobsHeld::Block& saved = *event.add_blocks();
      saved.mutable_jobs()->set_first(first);
      saved.mutable_jobs()->set_count(block.end - first);
      saved.set_limit(block.limit);
      saved.set_let_go(block.next - first);
    }
  }
  return events;
}

const Holds::Block* Holds::BlockOf(JobNumber job) const {
  const Block* block = BlockIn(blocks_, job);
  return block != nullptr && job >= block->next ? block : nullptr;
}

Holds::Block* Holds::FindBlock(JobNumber job) { return BlockIn(blocks_, job); }

void Holds::Refill(Block& block, LetGo let_go) {
  Hold& hold = holds_.at(block.hold);
  while (block.next < block.end && (block.limit == 0 || block.let_go < block.limit)) {
    if (!let_go(block.next++)) continue;
    ++block.let_go;
    --hold.held;
  }
}

void Holds::DropIfEmpty(JobNumber number) {
  Hold& hold = holds_.at(number);
  if (hold.held > 0) return;
  DropConditions(hold);
  for (const JobNumber first : hold.blocks) blocks_.erase(first);
  holds_.erase(number);
}

void Holds::DropConditions(Hold& hold) {
  VisitAwaited(hold.definition, [&](const RangeIndex::Entry& entry) { awaited_.Erase(entry); });
  hold.definition.clear_conditions();
  due_.erase(hold.definition.number());
}

}  // namespace armada
