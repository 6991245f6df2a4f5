#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "core/base/status.h"
#include "core/base/time.h"

namespace armada {

// PEM files. A server reads them again when they change.
struct TlsFiles {
  std::string certificate;  // With the chain that follows it.
  std::string key;

  bool operator==(const TlsFiles&) const = default;
};

// That both can be read, and belong together.
Status CheckTlsFiles(const TlsFiles& files);

// A TCP port to serve on.
struct Port {
  std::string address;  // HOST:PORT, with an IPv6 host in brackets. Empty for no port.
  std::optional<TlsFiles> tls;
  // How long a client has for its handshake, and for each request.
  Duration request_timeout = std::chrono::seconds(30);

  std::string host() const { return address.substr(0, address.rfind(':')); }
  bool IsLoopback() const;

  bool operator==(const Port&) const = default;
};

}  // namespace armada
