#pragma once

#include <memory>
#include <optional>
#include <string>

#include "daemon/kubernetes/runtime/halt.h"
#include "daemon/kubernetes/runtime/requester.h"

namespace armada {

// Takes a run from its order to either its pod, or the knowledge that it has none.
//
// A pod's name is its job's, so a create can be repeated. After any answer that leaves room for
// doubt, the pod of that name is read: even a refusal may be because an earlier try has used up the
// quota.
class PodCreation {
 public:
  using Job = std::shared_ptr<const api::JobSubmitRequestItem>;

  PodCreation(RunContext& context, Requester& requester, Id run, Job job,
              linkv1::Assignment assignment);

  void Advance();
  // Nothing more is created.
  void Cancel(Halt why);

  // At most one of these two comes to be set.
  std::optional<k8s::Pod>& pod() { return pod_; }
  const Halt* failure() const;
  // What has held it up for a while. Empty if nothing has.
  std::string waiting() const;

 private:
  // Nothing if it cannot be made, and then there is a verdict.
  std::optional<k8s::Pod> Build();
  void Create();
  void OnRefused(const KubeReply& reply);
  void Look();
  void OnNameTaken(const k8s::Pod& other);
  void NoteTrouble(Halt trouble);
  bool TimedOut();

  RunContext& context_;
  Requester& requester_;
  const Id run_;
  const Job job_;
  const linkv1::Assignment assignment_;
  const Instant ordered_ = TaskLoop::Clock::now();

  Turnstile::Ticket ticket_;
  std::optional<k8s::Pod> pod_;
  std::optional<Halt> verdict_;
  bool must_look_ = false;
  std::optional<Instant> doubt_until_;  // Until then a create that got no answer may yet be done.
  Halt trouble_;                        // The verdict if the time runs out.
  std::optional<Instant> troubled_since_;
};

}  // namespace armada
