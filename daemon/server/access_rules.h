#pragma once

// What each method asks of a caller on the network. A method with no rule is refused.

#include <cstdint>
#include <string_view>

#include "daemon/auth/principal.h"

namespace armada {

struct AccessRule {
  enum class Kind : std::uint8_t {
    kPublic,      // Needs no credentials.
    kSocketOnly,  // Refused on the network.
    kAnyUser,
    kGlobal,  // Needs `permission`.
    // Each of these needs `permission`, or else its verb on every queue that `field` leads to.
    kQueue,     // A queue's name.
    kJobs,      // Job ids.
    kRuns,      // Run ids.
    kSelector,  // An armadad.v1.JobSelector.
    kListing,   // A queue's name; if it is empty, the method lists only the caller's queues.
    kReport,    // The filter of a scheduling report; with none, it covers all queues.
  };

  std::string_view path;
  Kind kind;
  Permission permission = {};
  const char* field = nullptr;
};

// Null if there is none.
const AccessRule* FindAccessRule(std::string_view path);

// The right on one queue that stands in for `permission`, as queues name it.
std::string_view VerbOf(Permission permission);

}  // namespace armada
