#include "core/jobdb/waiting_jobs.h"

#include <algorithm>

#include "core/base/check.h"

namespace armada {

void WaitingJobs::Insert(ShapeId shape, Turn turn) {
  Line& line = lines_[shape];
  if (line.empty() || turn < *line.begin()) {
    if (!line.empty()) heads_.erase(*line.begin());
    heads_.emplace(turn, shape);
  }
  line.insert(line.end(), turn);
}

void WaitingJobs::Erase(ShapeId shape, Turn turn) {
  const auto found = lines_.find(shape);
  CHECK(found != lines_.end() && found->second.erase(turn) == 1, "job {} is not waiting", turn.job);
  if (heads_.erase(turn) == 0) return;
  if (found->second.empty()) {
    lines_.erase(found);
  } else {
    heads_.emplace(*found->second.begin(), shape);
  }
}

WaitingJobs::Cursor::Cursor(const WaitingJobs& jobs)
    : jobs_(&jobs), unopened_(jobs.heads_.begin()) {
  OpenNextLine();
}

void WaitingJobs::Cursor::Next() {
  std::pop_heap(open_.begin(), open_.end(), Later);
  if (++open_.back().at == open_.back().end) {
    open_.pop_back();
  } else {
    std::push_heap(open_.begin(), open_.end(), Later);
  }
  OpenNextLine();
}

void WaitingJobs::Cursor::SkipLine() {
  std::pop_heap(open_.begin(), open_.end(), Later);
  open_.pop_back();
  OpenNextLine();
}

void WaitingJobs::Cursor::OpenNextLine() {
  if (unopened_ == jobs_->heads_.end() || (!done() && turn() < unopened_->first)) return;
  const Line& line = jobs_->lines_.at(unopened_->second);
  open_.push_back({line.begin(), line.end(), unopened_->second});
  std::push_heap(open_.begin(), open_.end(), Later);
  ++unopened_;
}

}  // namespace armada
