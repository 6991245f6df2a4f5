#pragma once

#include <cstdint>
#include <string>

namespace armada {

enum class Storage : std::uint8_t { kDisk, kNetwork, kMemory };

// What holds `path`. kDisk if that cannot be told.
Storage StorageOf(const std::string& path);

}  // namespace armada
