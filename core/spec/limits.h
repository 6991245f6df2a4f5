#pragma once

// Bounds on what a user can submit. docs/job-files.md lists them.

#include <cstddef>
#include <cstdint>

namespace armada {

inline constexpr std::size_t kMaxJobsPerSubmit = 250'000;
inline constexpr std::size_t kMaxSubmitBytes = std::size_t{256} << 20U;  // Jobs, as messages.
inline constexpr std::size_t kMaxJobFileBytes = std::size_t{256} << 20U;
inline constexpr std::size_t kMaxJobBytes = std::size_t{2} << 20U;  // One job, as a message.
inline constexpr std::size_t kMaxElementsPerSubmit = 2'000'000;  // Jobs, with arrays written out.
inline constexpr std::size_t kMaxArrayItemBytes = std::size_t{64} << 10U;
inline constexpr std::size_t kMaxParentsPerSubmit = 10'000'000;  // Summed over distinct conditions.
inline constexpr std::size_t kMaxClientIdBytes = 100;
inline constexpr std::size_t kMaxSubmitIdBytes = 100;
inline constexpr std::int64_t kMaxJobRetries = 1000;

}  // namespace armada
