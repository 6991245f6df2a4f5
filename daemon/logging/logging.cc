#include "daemon/logging/logging.h"

#include <string>

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace armada {

void WriteLogLine(LogLevel level, fmt::string_view format, fmt::format_args arguments) {
  const std::string line = fmt::vformat(format, arguments);
  spdlog::default_logger_raw()->log(level == LogLevel::kInfo      ? spdlog::level::info
                                    : level == LogLevel::kWarning ? spdlog::level::warn
                                                                  : spdlog::level::err,
                                    spdlog::string_view_t(line));
}

void LogToStandardError() { spdlog::set_default_logger(spdlog::stderr_logger_mt("armadad")); }

}  // namespace armada
