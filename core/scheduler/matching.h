#pragma once

// Whether a job may use a node, whatever the node has free.

#include <span>
#include <string>

#include "core/scheduler/policy.h"

namespace armada {

// The value of a label on a node, or null.
const std::string* FindLabel(const logv1::Node& node, const std::string& key);

// What a guest is let off.
struct Allowance {
  std::span<const logv1::Toleration> tolerations;
  const std::string* pool = nullptr;  // Read as the node's pool label.
};

struct Mismatch {
  enum class Kind : std::uint8_t { kNone, kSelector, kAffinity, kAbility, kTaint, kAvoided };

  Kind kind = Kind::kNone;
  const logv1::Label* label = nullptr;
  const logv1::Taint* taint = nullptr;
  v1::Ability lacked = v1::ABILITY_NONE;
};

// What a node that has the ability can do, as in "run containers".
const char* DescribeAbility(v1::Ability ability);

// The first thing that keeps the shape off the node.
Mismatch FindMismatch(const logv1::Shape& shape, const logv1::Node& node,
                      const Allowance& allowance = {});

inline bool Matches(const logv1::Shape& shape, const logv1::Node& node,
                    const Allowance& allowance = {}) {
  return FindMismatch(shape, node, allowance).kind == Mismatch::Kind::kNone;
}

}  // namespace armada
