#pragma once

// Errors are values. A message names the cause and, where there is one, the fix.

#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

namespace armada {

using absl::OkStatus;
using absl::Status;
using absl::StatusCode;
using absl::StatusOr;

template <typename... Args>
Status Error(StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
Status InvalidArgument(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

template <typename... Args>
Status NotFound(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kNotFound, format, std::forward<Args>(args)...);
}

template <typename... Args>
Status FailedPrecondition(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kFailedPrecondition, format, std::forward<Args>(args)...);
}

template <typename... Args>
Status Unavailable(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kUnavailable, format, std::forward<Args>(args)...);
}

template <typename... Args>
Status Unauthenticated(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kUnauthenticated, format, std::forward<Args>(args)...);
}

// "<action>: <the system's text for `error`>". Pass errno itself, read before any other call.
Status SystemError(int error, std::string_view action);

// The system's Abseil has a string_view type of its own, which fmt and std do not take.
std::string_view Message(const Status& status);

// The same code, with the message "<context>: <message>". OK stays OK.
Status WithContext(const Status& status, std::string_view context);

}  // namespace armada

#define ARMADA_PASTE_INNER(a, b) a##b
#define ARMADA_UNIQUE_INNER(a, b) ARMADA_PASTE_INNER(a, b)
#define ARMADA_UNIQUE(prefix) ARMADA_UNIQUE_INNER(prefix, __COUNTER__)

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are declared.
#define RETURN_IF_ERROR(expression) ARMADA_RETURN_IF_ERROR(ARMADA_UNIQUE(status_), expression)
#define ARMADA_RETURN_IF_ERROR(status, expression)                         \
  do {                                                                     \
    if (::absl::Status status = (expression); !status.ok()) return status; \
  } while (false)

// ASSIGN_OR_RETURN(auto value, MayFail());
#define ASSIGN_OR_RETURN(target, expression) \
  ARMADA_ASSIGN_OR_RETURN(ARMADA_UNIQUE(result_), target, expression)
#define ARMADA_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return result.status();                 \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
