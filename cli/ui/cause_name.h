#pragma once

#include <string_view>

#include "core/api/proto/armadad/types.pb.h"

namespace armada {

namespace v1 = ::armadad::v1;

// As JSON output and JUnit reports give it: a promise to scripts.
inline std::string_view CauseName(v1::Cause cause) {
  switch (cause) {
    case v1::CAUSE_EXITED:
      return "Exited";
    case v1::CAUSE_SIGNAL:
      return "Signal";
    case v1::CAUSE_OUT_OF_MEMORY:
      return "OutOfMemory";
    case v1::CAUSE_DEADLINE_EXCEEDED:
      return "DeadlineExceeded";
    case v1::CAUSE_FAILED_TO_START:
      return "FailedToStart";
    case v1::CAUSE_STOPPED:
      return "Stopped";
    case v1::CAUSE_LOST:
      return "Lost";
    case v1::CAUSE_PREEMPTED:
      return "Preempted";
    case v1::CAUSE_RETURNED:
      return "Returned";
    case v1::CAUSE_EVICTED:
      return "Evicted";
    default:
      return "";
  }
}

}  // namespace armada
