#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/config/section.h"

namespace armada {

// The `lookout` section.
struct LookoutSettings {
  bool enabled = true;
  std::uint16_t port = 10'000;  // To try first, on loopback, where there is no HTTP port.
  std::string url;              // At which browsers reach the HTTP port, with no last slash.
  // For a login by OpenID Connect:
  std::string client_id;
  std::vector<std::string> scopes = {"openid", "profile"};
  std::vector<std::string> provider_origins;

  bool operator==(const LookoutSettings&) const = default;
};

LookoutSettings ReadLookoutSettings(const Setting& setting);

// As in https://host:port. Empty if `url` is not one that can stand in a header.
std::string OriginOf(std::string_view url);

}  // namespace armada
