#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/link/run_table.h"
#include "plane.h"

namespace armada::faults {

// A joined executor: the real RunTable, between a model of the link and one of Kubernetes. Within a
// session orders keep their order, as on a stream. A report may come again at any later time.
class JoinedExecutor {
 public:
  static constexpr int kCpus = 3;  // Of each of its two nodes.

  JoinedExecutor(std::string name, Plane& plane, Dice& dice, Referee& referee)
      : name_(std::move(name)), plane_(plane), dice_(dice), referee_(referee) {}

  // Connects first, if need be.
  void TakeOrders(int count);
  void SendReports();
  void AdvanceAPod();
  bool IsAtRest() const { return pods_.empty() && table_.size() == 0; }

  // What is on its way is dropped, and the plane may not notice.
  void Cut();
  void RepeatAReport();
  // Only its pods remain.
  void Restart();
  // While it is cut off. It stops its runs, and after that the plane may give them up.
  void PassTheLease();

 private:
  struct Sent {
    SessionId session = 0;
    std::vector<RunReport> reports;
  };

  void Connect();
  void Obey(const linkv1::Order& order);
  void ObeyAll();
  void End(linkv1::RunReport& pod, v1::Cause cause);
  void Deliver(const Sent& sent);

  const std::string name_;
  Plane& plane_;
  Dice& dice_;
  Referee& referee_;
  RunTable table_;
  int life_ = 0;
  SessionId last_session_ = 0;
  bool connected_ = false;
  bool welcomed_ = false;
  std::vector<Sent> sent_;
  std::deque<linkv1::Order> to_obey_;
  std::map<Id, linkv1::RunReport> pods_;
  std::set<Id> stopping_;
};

}  // namespace armada::faults
