#include "daemon/metrics/log_format.h"

#include <atomic>
#include <memory>
#include <string>

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/spdlog.h>

#include "core/api/codec/emit.h"
#include "core/config/section.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

std::atomic<LogFormat>& FormatInForce() {
  static std::atomic<LogFormat> format = LogFormat::kText;
  return format;
}

class QuotedMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm&,
              spdlog::memory_buf_t& out) override {
    const std::string quoted = JsonString({line.payload.data(), line.payload.size()});
    out.append(quoted.data(), quoted.data() + quoted.size());
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<QuotedMessage>();
  }
};

// These would write to standard error in forms of their own.
void AdoptLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* line) {
    if (line->severity == GPR_LOG_SEVERITY_ERROR) return LogWarning("gRPC: {}", line->message);
    LogInfo("gRPC: {}", line->message);
  });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& message) {
        LogWarning("protobuf: {}", message);
      });
}

}  // namespace

LogFormat ReadLogFormat(const Setting& setting) {
  const bool json = setting.Map({"format"})["format"].Choice({"text", "json"}, "text") == "json";
  return json ? LogFormat::kJson : LogFormat::kText;
}

void SetLogFormat(LogFormat format) {
  const LogFormat before = FormatInForce().exchange(format);
  if (format == LogFormat::kText) {
    spdlog::set_pattern("%Y-%m-%d %T.%e %l: %v");
    return;
  }
  if (before == format) return;
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<QuotedMessage>('*').set_pattern(
      R"({"time":"%Y-%m-%dT%T.%fZ","level":"%l","pid":%P,"message":%*})");
  spdlog::set_formatter(std::move(formatter));
  AdoptLibraryLogs();
}

LogFormat CurrentLogFormat() { return FormatInForce(); }

}  // namespace armada
