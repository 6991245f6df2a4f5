#pragma once

// What every kind of store works out alike.

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

inline std::string FolderOfBlob(const std::string& key) { return key.substr(0, key.rfind('/')); }

// What `data`, which begins at `offset`, holds beyond `length`. kOutOfRange if there is a gap.
inline StatusOr<std::string_view> BytesBeyond(std::uint64_t length, std::uint64_t offset,
                                              std::string_view data) {
  if (offset > length) {
    return Error(StatusCode::kOutOfRange, "only {} bytes of the file are stored", length);
  }
  return length - offset < data.size() ? data.substr(length - offset) : std::string_view();
}

}  // namespace armada
