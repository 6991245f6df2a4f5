#include "core/jobdb/waiting_jobs.h"

#include <algorithm>
#include <tuple>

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
  CHECK(found != lines_.end(), "job {} is not waiting", turn.job);
  Line& line = found->second;
  if (*line.begin() != turn) {
    CHECK(line.erase(turn) == 1, "job {} is not waiting", turn.job);
    return;
  }
  line.erase(line.begin());
  heads_.erase(turn);
  if (line.empty()) {
    lines_.erase(found);
  } else {
    heads_.emplace(*line.begin(), shape);
  }
}

void WaitingJobs::Cursor::Requeue() {
  if (at_head_) {
    const Line& line = jobs_->lines_.at(shape_);
    current_ = {line.begin(), line.end(), shape_};
  }
  if (++current_.at == current_.end) return;
  open_.push_back(current_);
  std::push_heap(open_.begin(), open_.end(), Later);
}

WaitingJobs::Cursor::OpenLine WaitingJobs::Cursor::PopOpen() {
  std::pop_heap(open_.begin(), open_.end(), Later);
  const OpenLine line = open_.back();
  open_.pop_back();
  return line;
}

bool WaitingJobs::Cursor::Pick() {
  at_head_ =
      unopened_ != jobs_->heads_.end() && (open_.empty() || unopened_->first < *open_.front().at);
  visiting_ = at_head_ || !open_.empty();
  if (at_head_) {
    std::tie(turn_, shape_) = *unopened_;
    ++unopened_;
  } else if (visiting_) {
    current_ = PopOpen();
    turn_ = *current_.at;
    shape_ = current_.shape;
  }
  return visiting_;
}

}  // namespace armada
