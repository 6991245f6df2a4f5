#pragma once

// The lines that a daemon or an executor writes about itself, to spdlog's default logger. Its own
// header would compile all of fmt again in each file, which takes seconds. Thread-safe.

#include <cstdint>

#include <fmt/core.h>

namespace armada {

enum class LogLevel : std::uint8_t { kInfo, kWarning, kError };

void WriteLogLine(LogLevel level, fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
void LogInfo(fmt::format_string<const Args&...> format, const Args&... args) {
  WriteLogLine(LogLevel::kInfo, format, fmt::make_format_args(args...));
}

template <typename... Args>
void LogWarning(fmt::format_string<const Args&...> format, const Args&... args) {
  WriteLogLine(LogLevel::kWarning, format, fmt::make_format_args(args...));
}

template <typename... Args>
void LogError(fmt::format_string<const Args&...> format, const Args&... args) {
  WriteLogLine(LogLevel::kError, format, fmt::make_format_args(args...));
}

// Until this is called, lines go to standard output.
void LogToStandardError();

}  // namespace armada
