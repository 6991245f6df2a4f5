#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "core/api/proto/armada/event.pb.h"
#include "daemon/views/view_reader.h"

namespace armada {

// Armada's events, from one state of the views. Events that are close together are mostly of the
// same jobs, so it keeps all that it reads: use it for a bounded number.
class EventForms {
 public:
  explicit EventForms(ViewReader& views) : views_(views) {}

  // The events, in Armada's order, that one row stands for. Always the same for the same row.
  StatusOr<std::vector<api::EventMessage>> Of(const EventRow& event);

 private:
  class Builder;

  ViewReader& views_;
  std::map<JobNumber, JobRow> jobs_;
  std::map<std::pair<JobNumber, std::uint32_t>, RunRow> runs_;
  std::map<SpecId, api::JobSubmitRequestItem> specs_;
  std::map<JobNumber, SubmitRow> submits_;
};

}  // namespace armada
