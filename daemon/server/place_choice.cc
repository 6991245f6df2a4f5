#include "daemon/server/place_choice.h"

#include <utility>

#include "daemon/federation/federation.h"

namespace armada {

PlaceChoice::PlaceChoice(const Backend& backend, bool has_context,
                         std::optional<std::string> network_user)
    : routing_(backend.federation.NewRouting(network_user.has_value())),
      runtime_(backend, has_context, std::move(network_user)) {}

Verdict PlaceChoice::Choose(const std::string& queue, api::JobSubmitRequestItem& job,
                            std::optional<Route>& route) {
  RETURN_IF_PROBLEM(routing_.Choose(queue, job, route));
  if (!route) RETURN_IF_PROBLEM(runtime_.Choose(job));
  if (route && route->here_first()) JudgeOverflow(job, route);
  any_here_ = any_here_ || !route || route->here_first();
  return std::nullopt;
}

Verdict PlaceChoice::ChooseAgain(const std::string& queue, api::JobSubmitRequestItem job,
                                 std::optional<Route>& route) {
  RETURN_IF_PROBLEM(routing_.Choose(queue, job, route));
  if (route && route->here_first()) JudgeOverflow(job, route);
  return std::nullopt;
}

// What would be refused here, for want of a container engine or of Kubernetes, goes at once.
void PlaceChoice::JudgeOverflow(api::JobSubmitRequestItem& job, std::optional<Route>& route) {
  api::JobSubmitRequestItem here = job;
  if (runtime_.Choose(here) || runtime_.Check(here)) {
    route->clear_here_first();
    return;
  }
  // It was tied to this machine, for naming what only this one has.
  if (here.pod_spec().nodeselector_size() != job.pod_spec().nodeselector_size()) route.reset();
  job = std::move(here);
}

std::optional<std::string> PlaceChoice::Notice() const {
  std::optional<std::string> runtime = any_here_ ? runtime_.Notice() : std::nullopt;
  std::optional<std::string> routing = routing_.Notice();
  if (runtime && routing) return *runtime + "; " + *routing;
  return runtime ? runtime : routing;
}

}  // namespace armada
