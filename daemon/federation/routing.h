#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "core/spec/problems.h"
#include "daemon/federation/federation_settings.h"

namespace armada {

// Decides where each job of one submit may run. The route is then the job's own, whatever becomes
// of the configuration.
class Routing {
 public:
  using Route = armadad::log::v1::Route;

  // A user on the network can choose only among the places of the queue's route, since a remote is
  // reached with the daemon's credentials.
  Routing(std::shared_ptr<const FederationSettings> settings, std::string own_id, bool from_network)
      : settings_(std::move(settings)), own_id_(std::move(own_id)), from_network_(from_network) {}

  // For a valid, defaulted job. Leaves `route` empty if it stays here.
  Verdict Choose(const std::string& queue, const api::JobSubmitRequestItem& job,
                 std::optional<Route>& route);

  // One line about the jobs that their routes could not take.
  std::optional<std::string> Notice() const;

 private:
  Verdict CheckPath(const api::JobSubmitRequestItem& job) const;
  // The queue's route, or its part that the job asks for.
  Verdict Wanted(const std::string& queue, const api::JobSubmitRequestItem& job,
                 Route& route) const;

  const std::shared_ptr<const FederationSettings> settings_;
  const std::string own_id_;
  const bool from_network_;
  std::set<std::string> kept_because_;
};

}  // namespace armada
