#pragma once

#include "core/api/codec/decode.h"
#include "core/config/section.h"
#include "core/simulator/scenario.h"

namespace armada {

// Sets the template's shape, and its gang if annotations name one. A fault goes to the reader of
// `requirements`, or is returned.
Status ReadRequirements(const Setting& requirements, Decoder& decoder, Workload::Template& into);

}  // namespace armada
