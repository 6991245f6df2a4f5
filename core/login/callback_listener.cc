#include "core/login/callback_listener.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <list>
#include <optional>

#include "core/base/text.h"

namespace armada {
namespace {

using Query = CallbackListener::Query;

constexpr std::string_view kPath =
    "/auth/callback";  // Armada's, so clients are registered with it.
constexpr std::size_t kMaxVisitors = 32;
constexpr std::size_t kMaxRequestBytes = 65536;

// A closed Fd, with errno set, on failure.
template <typename Address>
Fd Listen(int family, Address& address) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (socket && setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(socket.get(), generic, size) == 0 && listen(socket.get(), SOMAXCONN) == 0 &&
      getsockname(socket.get(), generic, &size) == 0) {
    return socket;
  }
  const int error = errno;
  socket.Close();
  errno = error;
  return socket;
}

std::string DecodeFormText(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = text.data() + at + 1;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at] == '+' ? ' ' : text[at];
    }
  }
  return decoded;
}

// `url` is whole, or a request's target.
std::optional<Query> ReadCallback(std::string_view url, const std::string& state) {
  url = url.substr(0, url.find('#'));
  const std::size_t mark = url.find('?');
  if (mark == std::string::npos || !url.substr(0, mark).ends_with(kPath)) return {};
  Query query;
  for (const std::string_view pair : Split(url.substr(mark + 1), '&')) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string::npos) continue;
    query.emplace(DecodeFormText(pair.substr(0, equals)), DecodeFormText(pair.substr(equals + 1)));
  }
  if (query["state"] != state) return {};
  return query;
}

// False at the end of the input, or past the limit.
bool ReadMore(int fd, std::string& text) {
  std::array<char, 4096> buffer;
  const ssize_t size = read(fd, buffer.data(), buffer.size());
  if (size < 0) return errno == EAGAIN || errno == EINTR;
  text.append(buffer.data(), size);
  return size > 0 && text.size() <= kMaxRequestBytes;
}

struct Visitor {
  // Closes the socket once there is no more to do.
  std::optional<Query> Serve(const std::string& state) {
    if (!ReadMore(socket.get(), request)) socket.Close();
    // To close with headers unread would reset the connection, and lose the page.
    if (!socket || request.find("\r\n\r\n") == std::string::npos) return {};
    const std::vector<std::string_view> words = Split(request, ' ');
    std::optional<Query> query;
    if (words.size() > 2 && words[0] == "GET") query = ReadCallback(words[1], state);

    const std::string_view page = !query ? "This is not the login that armadactl is waiting for.\n"
                                  : query->contains("error")
                                      ? "The login failed. armadactl says why.\n"
                                      : "You can close this page and go back to armadactl.\n";
    const std::string reply = fmt::format(
        "HTTP/1.1 {}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n"
        "Cache-Control: no-store\r\nConnection: close\r\n\r\n{}",
        query ? "200 OK" : "400 Bad Request", page.size(), page);
    send(socket.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
    socket.Close();
    return query;
  }

  Fd socket;
  std::string request;
};

// Takes the whole lines out of `pasted`.
std::optional<Query> ReadPasted(std::string& pasted, const std::string& state) {
  for (std::size_t end = 0; (end = pasted.find('\n')) != std::string::npos;) {
    std::optional<Query> query = ReadCallback(Trim(std::string_view(pasted).substr(0, end)), state);
    if (query) return query;
    pasted.erase(0, end + 1);
  }
  return {};
}

}  // namespace

StatusOr<CallbackListener> CallbackListener::Open(std::uint16_t port) {
  const auto failure = [&](int error) {
    return FailedPrecondition(
        "{}; end what uses it, or set another localPort that the provider allows",
        Message(SystemError(error, fmt::format("cannot listen on localhost:{}", port))));
  };
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  Fd socket = Listen(AF_INET, address);
  if (!socket) return failure(errno);
  CallbackListener listener;
  listener.sockets_.push_back(std::move(socket));
  listener.port_ = port = ntohs(address.sin_port);

  // A browser may take localhost for either. A machine with no IPv6 is no fault.
  sockaddr_in6 address6{
      .sin6_family = AF_INET6, .sin6_port = address.sin_port, .sin6_addr = in6addr_loopback};
  if (Fd socket6 = Listen(AF_INET6, address6)) {
    listener.sockets_.push_back(std::move(socket6));
  } else if (errno == EADDRINUSE) {
    return failure(EADDRINUSE);
  }
  return listener;
}

std::string CallbackListener::RedirectUri() const {
  return fmt::format("http://localhost:{}{}", port_, kPath);
}

StatusOr<Query> CallbackListener::Await(const std::string& state, int paste_fd,
                                        const Patience& patience) const {
  std::list<Visitor> visitors;
  std::string pasted;
  while (!patience.spent()) {
    std::vector<pollfd> watched = {{paste_fd, POLLIN, 0}};
    watched.reserve(1 + sockets_.size() + visitors.size());
    for (const Fd& socket : sockets_) watched.push_back({socket.get(), POLLIN, 0});
    for (const Visitor& visitor : visitors) watched.push_back({visitor.socket.get(), POLLIN, 0});
    if (poll(watched.data(), watched.size(), Patience::kStepMs) <= 0) continue;

    if (watched.front().revents != 0 && !ReadMore(paste_fd, pasted)) paste_fd = -1;
    if (std::optional<Query> query = ReadPasted(pasted, state)) return *std::move(query);
    for (Visitor& visitor : visitors) {
      if (std::optional<Query> query = visitor.Serve(state)) return *std::move(query);
    }
    visitors.remove_if([](const Visitor& visitor) { return !visitor.socket; });
    for (const Fd& socket : sockets_) {
      Fd accepted(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (accepted) visitors.push_back({.socket = std::move(accepted)});
      if (visitors.size() > kMaxVisitors) visitors.pop_front();
    }
  }
  return Unauthenticated("nobody finished the login in time; try again");
}

}  // namespace armada
