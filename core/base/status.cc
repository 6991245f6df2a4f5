#include "core/base/status.h"

#include <cerrno>
#include <system_error>

namespace armada {
namespace {

StatusCode CodeOf(int error) {
  switch (error) {
    case ENOENT:
      return StatusCode::kNotFound;
    case EACCES:
    case EPERM:
      return StatusCode::kPermissionDenied;
    case EDQUOT:
    case EMFILE:
    case ENFILE:
    case ENOSPC:
      return StatusCode::kResourceExhausted;
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE:
      return StatusCode::kUnavailable;
    default:
      return StatusCode::kFailedPrecondition;
  }
}

}  // namespace

Status SystemError(int error, std::string_view action) {
  return Error(CodeOf(error), "{}: {}", action, std::generic_category().message(error));
}

std::string_view Message(const Status& status) {
  return {status.message().data(), status.message().size()};
}

Status WithContext(const Status& status, std::string_view context) {
  return status.ok() ? status : Error(status.code(), "{}: {}", context, Message(status));
}

}  // namespace armada
