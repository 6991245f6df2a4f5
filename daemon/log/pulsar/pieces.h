#pragma once

// Cuts records into pieces that fit a message, and joins them again.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "core/base/status.h"
#include "daemon/log/pulsar/entries.pb.h"

namespace armada::pulsar {

// A tenth of a broker's default limit, so that no heartbeat waits long behind one.
constexpr std::size_t kPieceBytes = 512U << 10U;

// Gives `take` one piece or more, until it fails.
Status CutIntoPieces(std::span<const std::string> records, absl::FunctionRef<Status(Piece)> take);

class Joiner {
 public:
  void Add(const Piece& piece);
  // The records of the pieces since the last call, which must end with a last one.
  std::vector<std::string> Take();

 private:
  std::vector<std::string> records_;
  bool cut_ = false;
};

}  // namespace armada::pulsar
