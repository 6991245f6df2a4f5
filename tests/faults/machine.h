#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "plane.h"

namespace armada::faults {

// A model of a control plane's own supervisor, which takes leases ahead.
class Machine {
 public:
  static constexpr int kCpus = 4;

  Machine(Plane& plane, Dice& dice, Referee& referee)
      : plane_(plane), dice_(dice), referee_(referee) {}

  // Connects first, if the plane has restarted.
  void TakeOrders(int count);
  void SendReports();
  void EndARun();
  // Its records are not synced, so they go with its processes. The plane must crash too.
  void LosePower();
  bool IsAtRest() const { return records_.empty(); }

 private:
  void Connect();
  void Start(const Order& order);
  void End(Id run, const RunReport& report);

  Plane& plane_;
  Dice& dice_;
  Referee& referee_;
  int life_ = 0;  // Of the plane, as of the session.
  SessionId session_ = 0;
  std::string epoch_ = "boot";
  std::map<Id, RunReport> records_;
  std::map<Id, Order> running_;
  std::set<Id> stopping_;  // They take their time.
  std::deque<Order> waiting_;
  std::vector<RunReport> reports_;
};

}  // namespace armada::faults
