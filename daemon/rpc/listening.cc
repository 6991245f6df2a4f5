#include "daemon/rpc/listening.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <set>
#include <system_error>
#include <utility>

namespace armada {
namespace {

in_port_t& PortOf(sockaddr& address) {
  return address.sa_family == AF_INET6 ? reinterpret_cast<sockaddr_in6&>(address).sin6_port
                                       : reinterpret_cast<sockaddr_in&>(address).sin_port;
}

// Returns errno. `port` is in the network's order, and is filled in if it is 0.
int BindOne(const addrinfo& entry, in_port_t& port, std::vector<Fd>& sockets) {
  Fd made(socket(entry.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) return errno;
  const auto set = [&](int level, int option, int value) {
    setsockopt(made.get(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  set(IPPROTO_TCP, TCP_NODELAY, 1);  // Connections inherit it.
  if (entry.ai_family == AF_INET6) set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (port != 0) PortOf(*entry.ai_addr) = port;
  socklen_t length = entry.ai_addrlen;
  if (bind(made.get(), entry.ai_addr, length) != 0 || listen(made.get(), SOMAXCONN) != 0 ||
      getsockname(made.get(), entry.ai_addr, &length) != 0) {
    return errno;
  }
  port = PortOf(*entry.ai_addr);
  sockets.push_back(std::move(made));
  return 0;
}

StatusOr<Listening> ListenAtHost(const std::string& host, const Port& port) {
  const auto refusal = [&](std::string_view why) {
    return Unavailable("cannot listen at {}: {}; choose another address", port.address, why);
  };
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const std::string service = port.address.substr(port.host().size() + 1);
  if (const int fault = getaddrinfo(host.c_str(), service.c_str(), &hints, &first); fault != 0) {
    return refusal(gai_strerror(fault));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);

  Listening listening;
  std::set<std::string> seen;
  in_port_t number = 0;
  int error = 0;
  for (const addrinfo* entry = first; entry != nullptr && error != EADDRINUSE;
       entry = entry->ai_next) {
    if (seen.emplace(reinterpret_cast<const char*>(entry->ai_addr), entry->ai_addrlen).second) {
      error = BindOne(*entry, number, listening.sockets);
    }
  }
  if (error == EADDRINUSE || listening.sockets.empty()) {
    return refusal(std::generic_category().message(error));
  }
  listening.address = fmt::format("{}:{}", port.host(), ntohs(number));
  return listening;
}

}  // namespace

StatusOr<Listening> ListenAtPort(const Port& port) {
  std::string host = port.host();
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  const bool lacks_ipv6 = host == "::" && !Fd(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return ListenAtHost(lacks_ipv6 ? "0.0.0.0" : host, port);
}

// A new file gets the lowest number that is free.
bool IsAmongLastFiles(int fd) {
  constexpr rlim_t kMostSpared = 256;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::cmp_greater_equal(fd, files.rlim_cur - std::min(files.rlim_cur / 4, kMostSpared));
}

}  // namespace armada
