#include "remote.h"

#include <memory>
#include <utility>

namespace armada::faults {

RemoteSite::RemoteSite(Dice& dice, Referee& referee)
    : dice_(dice),
      referee_(referee),
      plane_("remote", dice, referee),
      machine_(plane_, dice, referee) {
  plane_.on_event = std::bind_front(&RemoteSite::OnEvent, this);
}

void RemoteSite::ServeACall() {
  if (in_flight_.empty()) return;
  const auto chosen = dice_.AnyOf(in_flight_);
  const Call call = served_.emplace_back(std::move(*chosen));
  in_flight_.erase(chosen);

  const auto ids = std::make_shared<std::vector<std::string>>();
  const auto run = [this, call, ids](Engine& engine) {
    if (std::exchange(life_, plane_.life()) != plane_.life()) applied_ = stored_;
    for (const ForwardOrder& order : call.submits) {
      const auto [entry, is_new] = applied_.try_emplace(order.key);
      if (is_new) entry->second = plane_.Submit({}, order.job).begin()->first;
      referee_.Count(is_new ? "jobs forwarded" : "jobs forwarded again");
      ids->push_back(std::to_string(entry->second));
    }
    std::vector<JobNumber> unwanted;
    unwanted.reserve(call.cancels.size());
    for (const std::string& id : call.cancels) unwanted.push_back(std::stoull(id));
    if (!unwanted.empty()) engine.Cancel(unwanted, "user", "");
  };
  const auto on_stored = [this, call, ids] {
    for (std::size_t i = 0; i < ids->size(); ++i) {
      const JobNumber job = std::stoull((*ids)[i]);
      if (!stored_.emplace(call.submits[i].key, job).second) continue;
      states_[job] = api::QUEUED;
      api::JobSubmittedEvent& event = *NewEvent().mutable_submitted();
      event.set_job_id((*ids)[i]);
      event.mutable_job()->set_client_id(call.submits[i].key.Ulid());
    }
  };
  plane_.Execute({run, on_stored, [call, ids] { call.on_reply(*ids); }, call.on_failure,
                  !call.cancels.empty()});
}

void RemoteSite::DropACall() {
  if (!in_flight_.empty()) in_flight_.erase(dice_.AnyOf(in_flight_));
}

void RemoteSite::RepeatACall() {
  if (!served_.empty()) in_flight_.push_back(*dice_.AnyOf(served_));
}

bool RemoteSite::IsAtRest() const {
  return in_flight_.empty() && plane_.IsAtRest() && machine_.IsAtRest();
}

api::EventMessage& RemoteSite::NewEvent() {
  api::EventStreamMessage& message = events_.emplace_back();
  message.set_id(std::to_string(events_.size()));
  return *message.mutable_message();
}

void RemoteSite::OnEvent(const logv1::Event& event) {
  if (event.has_run_leased()) {
    NewEvent().mutable_leased()->set_job_id(std::to_string(event.run_leased().job()));
  }
  if (event.has_run_started()) {
    NewEvent().mutable_running()->set_job_id(std::to_string(event.run_started().job()));
  }
  for (const JobNumber job : event.jobs_ended().jobs()) {
    const api::JobState state = states_[job] = event.jobs_ended().state();
    const std::string id = std::to_string(job);
    if (state == api::SUCCEEDED) {
      NewEvent().mutable_succeeded()->set_job_id(id);
    } else if (state == api::CANCELLED) {
      NewEvent().mutable_cancelled()->set_job_id(id);
    } else {
      NewEvent().mutable_failed()->set_job_id(id);
    }
  }
}

}  // namespace armada::faults
