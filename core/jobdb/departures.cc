#include "core/jobdb/departures.h"

#include <algorithm>

namespace armada {

bool SameTargets(const logv1::Route& a, const logv1::Route& b) {
  return std::ranges::equal(a.targets(), b.targets(), [](const auto& x, const auto& y) {
    return x.remote() == y.remote() && x.queue() == y.queue();
  });
}

Departures& Departures::operator=(const Departures& other) {
  if (this == &other) return *this;
  lines_ = other.lines_;
  gangs_ = other.gangs_;
  since_ = other.since_;
  lined_ = other.lined_;
  for (auto& [job, lined] : lined_) lined.line = lines_.find(lined.line->first);
  return *this;
}

std::optional<Time> Departures::WaitingSince(JobNumber job) const {
  const auto found = since_.find(job);
  return found == since_.end() ? std::nullopt : std::optional(found->second);
}

const Departures::Waiting* Departures::LineOf(JobNumber job_or_gang) const {
  const auto found = lined_.find(job_or_gang);
  return found == lined_.end() ? nullptr : &found->second.line->second;
}

Time Departures::DueAt(JobNumber job_or_gang) const {
  const Lined& lined = lined_.at(job_or_gang);
  return lined.line->second.DueAt({lined.since, job_or_gang});
}

void Departures::LineGang(JobNumber gang, QueueId queue, const logv1::Route& route,
                          JobNumber latest) {
  gangs_.insert(gang);
  Line(gang, queue, route, since_.at(latest));
}

void Departures::Line(JobNumber job_or_gang, QueueId queue, const logv1::Route& route, Time since) {
  const auto [line, added] =
      lines_.try_emplace(std::to_string(queue) + ' ' + route.SerializeAsString());
  if (added) line->second = {queue, route};
  line->second.places.insert({since, job_or_gang});
  lined_[job_or_gang] = {line, since};
}

void Departures::Unline(JobNumber job_or_gang) {
  const auto found = lined_.find(job_or_gang);
  if (found == lined_.end()) return;
  const auto [line, since] = found->second;
  lined_.erase(found);
  gangs_.erase(job_or_gang);
  line->second.places.erase({since, job_or_gang});
  if (line->second.places.empty()) lines_.erase(line);
  if (lined_.empty()) lined_.clear();  // Gives back the memory of a large submit.
}

void Departures::Forget(JobNumber job) {
  Unline(job);
  since_.erase(job);
  if (since_.empty()) since_.clear();
}

}  // namespace armada
