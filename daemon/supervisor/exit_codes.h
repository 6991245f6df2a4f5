#pragma once

// The codes that a shell gives.

namespace armada {

inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;
inline constexpr int kSignalExitBase = 128;

}  // namespace armada
