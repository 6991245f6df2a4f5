#pragma once

// What a job itself says about being run again.

#include <cstdint>
#include <optional>

#include "core/spec/job_spec.h"

namespace armada {

// Of a valid job; 0 if it asks for none.
std::uint32_t RetriesOf(const api::JobSubmitRequestItem& job);

// Whether the job has Armada's annotation that forbids every retry.
bool FailsFast(const api::JobSubmitRequestItem& job);

// For a job whose gang annotations are valid. ValidateJob includes it.
std::optional<Problem> ValidateRetries(const api::JobSubmitRequestItem& job);

}  // namespace armada
