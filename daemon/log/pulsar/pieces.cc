#include "daemon/log/pulsar/pieces.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace armada::pulsar {

Status CutIntoPieces(std::span<const std::string> records, absl::FunctionRef<Status(Piece)> take) {
  constexpr std::size_t kFramingBytes = 4;
  Piece piece;
  std::size_t bytes = 0;
  for (std::string_view rest : records) {
    do {
      if (bytes >= kPieceBytes) {
        RETURN_IF_ERROR(take(std::exchange(piece, {})));
        bytes = 0;
      }
      const std::size_t size = std::min(rest.size(), kPieceBytes - bytes);
      piece.add_fragments(rest.data(), size);
      rest.remove_prefix(size);
      piece.set_cut(!rest.empty());
      bytes += size + kFramingBytes;
    } while (!rest.empty());
  }
  piece.set_last(true);
  piece.set_count(records.size());
  return take(std::move(piece));
}

void Joiner::Add(const Piece& piece) {
  for (const std::string& fragment : piece.fragments()) {
    if (std::exchange(cut_, false)) {
      records_.back() += fragment;
    } else {
      records_.push_back(fragment);
    }
  }
  cut_ = piece.cut() && !records_.empty();
}

std::vector<std::string> Joiner::Take() {
  cut_ = false;
  return std::exchange(records_, {});
}

}  // namespace armada::pulsar
