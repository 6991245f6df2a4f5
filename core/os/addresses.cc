#include "core/os/addresses.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include <absl/strings/ascii.h>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::size_t kMaxHostBytes = 253;

bool IsIpv6(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

bool IsName(const std::string& host) {
  return host.size() <= kMaxHostBytes && !host.starts_with('-') &&
         std::ranges::all_of(host, [](unsigned char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
         });
}

// The kernel lists the route with the lowest metric first.
std::string DefaultInterface() {
  constexpr std::size_t kDestination = 1;
  constexpr std::size_t kMask = 7;
  const std::string routes = ReadFile("/proc/net/route").value_or("");
  for (const std::string_view line : Split(routes, '\n')) {
    const std::vector<std::string_view> fields = Split(line, '\t');
    if (fields.size() > kMask && fields[kDestination] == "00000000" &&
        fields[kMask] == "00000000") {
      return std::string(fields[0]);
    }
  }
  return "";
}

}  // namespace

StatusOr<Endpoint> Endpoint::Parse(std::string_view text) {
  Endpoint endpoint{std::string(text)};
  if (IsIpv6(endpoint.host)) return endpoint;
  bool valid = !text.empty();
  if (const std::size_t colon = text.rfind(':');
      colon != std::string_view::npos && !text.ends_with(']')) {
    const std::int64_t port = ParseInt(text.substr(colon + 1)).value_or(-1);
    valid = port >= 0 && port <= UINT16_MAX;
    endpoint.port = static_cast<std::uint16_t>(port);
    endpoint.host.resize(colon);
  }
  const bool bracketed = endpoint.host.starts_with('[') && endpoint.host.ends_with(']');
  if (bracketed) endpoint.host = endpoint.host.substr(1, endpoint.host.size() - 2);
  if (valid && (bracketed ? IsIpv6(endpoint.host) : IsName(endpoint.host))) return endpoint;
  return InvalidArgument("'{}' is not an address; write one such as armada.example.com:50051",
                         Excerpt(text));
}

std::string Endpoint::str() const {
  const std::string name = host.find(':') == std::string::npos ? host : "[" + host + "]";
  return port ? fmt::format("{}:{}", name, *port) : name;
}

std::string OutwardHost() {
  const std::string wanted = DefaultInterface();
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return HostName();
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET ||
        entry->ifa_name != wanted) {
      continue;
    }
    std::array<char, INET_ADDRSTRLEN> text{};
    inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr,
              text.data(), text.size());
    return text.data();
  }
  return HostName();
}

}  // namespace armada
