#pragma once

// The form of the lines that a daemon or an executor writes about itself.

#include <cstdint>

namespace armada {

class Setting;

enum class LogFormat : std::uint8_t { kText, kJson };

// From the section `logging`.
LogFormat ReadLogFormat(const Setting& setting);

// For spdlog's default logger. Both are thread-safe.
void SetLogFormat(LogFormat format);
LogFormat CurrentLogFormat();

}  // namespace armada
