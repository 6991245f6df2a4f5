#pragma once

#include <cstdint>
#include <string>

namespace armada {

// The executor's reason for ending a run before its pod has ended.
struct Halt {
  enum class Kind : std::uint8_t {
    kStop,           // On the control plane's order.
    kFail,           // It cannot start, here or anywhere.
    kReturn,         // It did not start here, and may elsewhere.
    kReturnUntried,  // The same, and nothing is known against the job or its node.
    kDeadline,       // Its kubelet has not enforced its deadline.
    kStuck,          // Somebody deleted it, and its kubelet has not ended it.
    kNodeGone,
  };

  Kind kind = Kind::kStop;
  std::string message;

  bool returns() const { return kind == Kind::kReturn || kind == Kind::kReturnUntried; }
  // Whether it is of no use to wait for the kubelet.
  bool forces() const {
    return kind == Kind::kDeadline || kind == Kind::kStuck || kind == Kind::kNodeGone;
  }

  bool operator==(const Halt&) const = default;
};

}  // namespace armada
