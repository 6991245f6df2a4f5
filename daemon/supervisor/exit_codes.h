#pragma once

namespace armada {

// As docker and env give when it is they that failed, and not the command.
inline constexpr int kOwnFailure = 125;

// The codes that a shell gives.
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;
inline constexpr int kSignalExitBase = 128;

}  // namespace armada
