#pragma once

#include <optional>
#include <string>

#include "daemon/federation/routing.h"
#include "daemon/server/runtime_choice.h"

namespace armada {

// Decides where each job of one submit may run, and how if that is here.
class PlaceChoice {
 public:
  using Route = Routing::Route;

  // `network_user` is absent for a submit on the socket.
  PlaceChoice(const Backend& backend, bool has_context, std::optional<std::string> network_user);

  // For each valid, defaulted job. Leaves `route` empty if it can run only here.
  Verdict Choose(const std::string& queue, api::JobSubmitRequestItem& job,
                 std::optional<Route>& route);
  // The same for one that was queued before, whose spec stays as it is.
  Verdict ChooseAgain(const std::string& queue, api::JobSubmitRequestItem job,
                      std::optional<Route>& route);
  // After Choose, once for equal jobs that have no route.
  Verdict Check(const api::JobSubmitRequestItem& job) { return runtime_.Check(job); }
  // Before any is queued.
  Status Confirm() const { return any_here_ ? runtime_.Confirm() : OkStatus(); }

  std::optional<std::string> Notice() const;

 private:
  void JudgeOverflow(api::JobSubmitRequestItem& job, std::optional<Route>& route);

  Routing routing_;
  RuntimeChoice runtime_;
  bool any_here_ = false;
};

}  // namespace armada
