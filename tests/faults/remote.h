#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/api/proto/armada/event.pb.h"
#include "machine.h"

namespace armada::faults {

// Another control plane, behind a model of Armada's API and a network that may drop, repeat or
// hold back any call.
class RemoteSite {
 public:
  struct Call {
    std::vector<ForwardOrder> submits;
    std::vector<std::string> cancels;
    std::function<void(const std::vector<std::string>& ids)> on_reply;
    std::function<void()> on_failure;
  };

  RemoteSite(Dice& dice, Referee& referee);

  Plane& plane() { return plane_; }
  Machine& machine() { return machine_; }

  void Send(Call call) { in_flight_.push_back(std::move(call)); }
  void ServeACall();
  void DropACall();
  void RepeatACall();
  bool IsAtRest() const;

  // Of what is stored. An event's id is its place, from 1.
  const std::vector<api::EventStreamMessage>& events() const { return events_; }
  api::JobState StateOf(const std::string& id) const { return states_.at(std::stoull(id)); }

 private:
  void OnEvent(const logv1::Event& event);
  api::EventMessage& NewEvent();

  Dice& dice_;
  Referee& referee_;
  Plane plane_;
  Machine machine_;
  std::vector<Call> in_flight_;
  std::vector<Call> served_;
  // By client id, as the engine has them and as they are stored.
  std::map<Id, JobNumber> applied_;
  std::map<Id, JobNumber> stored_;
  int life_ = 0;
  std::vector<api::EventStreamMessage> events_;
  std::map<JobNumber, api::JobState> states_;
};

}  // namespace armada::faults
