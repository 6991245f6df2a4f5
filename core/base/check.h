#pragma once

#include <string_view>

#include <fmt/core.h>

namespace armada {

[[noreturn]] void CheckFailed(const char* file, int line, const char* condition,
                              std::string_view detail);

}  // namespace armada

// Stops the process when an invariant is broken, in every build. Never for bad input.
// The arguments after the condition are a format string and its values.
#define CHECK(condition, ...)                                                            \
  do {                                                                                   \
    if (!(condition)) [[unlikely]] {                                                     \
      ::armada::CheckFailed(__FILE__, __LINE__, #condition, ::fmt::format(__VA_ARGS__)); \
    }                                                                                    \
  } while (false)
