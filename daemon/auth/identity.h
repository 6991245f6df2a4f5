#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace armada {

// What a way of logging in has proved. The permission mappings make a Principal of it.
struct Identity {
  std::string user;
  std::vector<std::string> groups;
  std::vector<std::string> scopes;
  std::vector<std::string> claims;  // Their names.
};

template <typename... Args>
Status Unauthenticated(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kUnauthenticated, format, std::forward<Args>(args)...);
}

}  // namespace armada
