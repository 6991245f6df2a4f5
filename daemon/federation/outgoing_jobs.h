#pragma once

#include <optional>
#include <string>

#include "core/engine/remote_messages.h"
#include "core/spec/job_spec.h"
#include "daemon/federation/snapshot_sender.h"
#include "daemon/views/view_reader.h"

namespace armada {

// Writes forwarded jobs as any Armada server takes them: one pod each, with nothing that is done
// here (arrays, dependencies, retries) and nothing of the submitter's context.
class OutgoingJobs {
 public:
  OutgoingJobs(ViewReader& views, const std::string& own_id) : views_(views), own_id_(own_id) {}

  // For a job that is cancelled and may have been sent, this is a stand-in that can never start.
  // Under the same client id it either finds the job, or keeps a late copy from being accepted.
  StatusOr<api::JobSubmitRequestItem> Write(const ForwardOrder& order);
  // That of the job that was just written, which the remote must have first.
  const std::optional<SnapshotName>& snapshot() const { return snapshot_; }

 private:
  ViewReader& views_;
  const std::string& own_id_;
  // Jobs that go together mostly share these.
  SpecId spec_id_ = 0;
  api::JobSubmitRequestItem spec_;
  JobSetRow set_;
  SubmitRow submit_;
  std::optional<SnapshotName> snapshot_;
};

}  // namespace armada
