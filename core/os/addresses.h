#pragma once

// Where on the network a server is.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace armada {

struct Endpoint {
  std::string host;  // A name, or an IP address with no brackets. May be empty.
  std::optional<std::uint16_t> port;

  // HOST, HOST:PORT, :PORT, [ADDRESS]:PORT or a bare IPv6 address.
  static StatusOr<Endpoint> Parse(std::string_view text);

  // Whether to listen there is to listen at all of the machine's addresses.
  bool IsWildcard() const { return host.empty() || host == "::" || host == "0.0.0.0"; }
  std::string str() const;
};

// The best guess at how other machines reach this one: the IPv4 address of the interface that has
// the default route, or else the host name.
std::string OutwardHost();

}  // namespace armada
