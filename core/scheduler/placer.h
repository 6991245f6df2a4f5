#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "core/scheduler/evictor.h"
#include "core/scheduler/room.h"

namespace armada {

// A job, or the members of a gang, as placement sees them.
struct Party {
  struct Member {
    JobNumber job = 0;
    const Resources* requests = nullptr;
    const Reach* reach = nullptr;
    NodeId node = 0;  // Set by Place.
  };

  // The job or gang that waits under this turn.
  static Party Of(Fleet& fleet, JobNumber job, const Shape& shape);

  // Largest first: small jobs fit in the gaps that large ones leave, but not the reverse.
  void SortFor(const Fleet& fleet, PoolId pool);

  // How many ways to be a guest all of the members have.
  std::size_t GuestWays() const;

  absl::InlinedVector<Member, 1> members;
  std::string uniformity_label;
};

struct Terms {
  PoolId pool = 0;
  std::optional<std::size_t> guest_way;  // Indexes Reach::guest.
  const std::vector<const Resources*>* reserved = nullptr;
  Evictor* evictor = nullptr;  // Null for free room only.
  Evictor::Claim claim;
};

// Takes room for all of the party, or changes nothing.
bool Place(Fleet& fleet, Room& room, const Terms& terms, Party& party);

}  // namespace armada
