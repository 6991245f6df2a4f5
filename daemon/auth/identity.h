#pragma once

#include <string>
#include <vector>

namespace armada {

// What a way of logging in has proved. The permission mappings make a Principal of it.
struct Identity {
  std::string user;
  std::vector<std::string> groups;
  std::vector<std::string> scopes;
  std::vector<std::string> claims;  // Their names.
};

}  // namespace armada
