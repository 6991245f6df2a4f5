#pragma once

// Makes a job's checkout on the executor, as an archive for its pod. Private to this folder.

#include <stop_token>
#include <string>
#include <string_view>

#include "core/base/files.h"
#include "daemon/supervisor/supervisor.pb.h"
#include "daemon/workspace/snapshot_copy.h"

namespace armada {

// The archive's one top folder.
inline constexpr std::string_view kCheckoutFolder = "checkout";

// Copies the snapshot through `read`, or else fetches the commit with none of the executor's own
// credentials. `folder` is made and removed again; the result is a file with no name.
StatusOr<Fd> ArchiveCheckout(::armadad::supervisor::v1::Step::Checkout checkout, ReadPiece read,
                             const std::string& folder, const std::stop_token& stop);

}  // namespace armada
