#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daemon/supervisor/container.h"

namespace armada {

// The processes of ours around a pod, if it has any: one makes its checkout before the containers
// start, and one keeps its outputs after they have ended, however they did. A step that fails has
// written why to its log.
class Steps {
 public:
  // `pod` and `cgroups` must outlive this.
  Steps(Id run, const supervisor::PodSpec& pod, const MemoryCgroups& cgroups,
        std::function<void(pid_t)> on_spawn);

  // How many tags after the containers' the pod's steps take.
  static int TagCount(const supervisor::PodSpec& pod);
  std::vector<Tag> tags() const;

  void Advance(Instant now);
  std::optional<Instant> NextAdvance() const;
  // Whether the process was a step's.
  bool OnExit(pid_t pid, int status, Instant now);

  // Starts the checkout if need be. Whether it is there, or why it never will be.
  StatusOr<bool> CheckOut(Instant now);
  void AbandonCheckout(Instant now);

  // Starts to keep the outputs, unless that has been done.
  void Collect(Instant now);
  // The run is to stop, so keeping the outputs may no longer take as long as it needs.
  void Hurry() { hurried_ = true; }

  bool busy() const;
  // A run whose outputs could not be kept has failed.
  void Amend(v1::Outcome& outcome) const;

 private:
  struct Step {
    Container process;
    std::optional<std::string> failure;
    bool settled = false;
  };

  void Start(Step& step, Instant now);
  static void Settle(Step& step);

  const MemoryCgroups& cgroups_;
  const std::function<void(pid_t)> on_spawn_;
  supervisor::PodSpec settings_;  // With no account: a step takes that on itself.
  std::optional<Step> checkout_;
  std::optional<Step> collect_;
  bool hurried_ = false;
  std::optional<Instant> give_up_at_;
};

}  // namespace armada
