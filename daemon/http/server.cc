// Each connection is one coroutine on the I/O thread, with one operation outstanding at a time.

#include "daemon/http/server.h"

#include <netinet/tcp.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/text.h"
#include "daemon/http/browser_guard.h"
#include "daemon/http/heads.h"
#include "daemon/http/tls.h"
#include "daemon/logging/logging.h"
#include "daemon/notify/workers.h"
#include "daemon/rpc/gzip.h"
#include "daemon/rpc/listening.h"

namespace armada {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using Flow = ReplyStream::Flow;
using Parser = http::request_parser<http::string_body>;

// docs/rest.md lists these.
constexpr std::size_t kMaxConnections = 20'000;
constexpr std::size_t kMaxHeadBytes = std::size_t{32} << 10U;
constexpr std::size_t kMaxHeldBodyBytes = std::size_t{256} << 20U;  // Of all requests together.
constexpr std::size_t kMaxLoginThreads = 16;
constexpr std::size_t kMaxWorkThreads = 16;
// Longer than load balancers keep a connection, so that they never send on one that we close.
constexpr auto kKeepAliveTime = std::chrono::minutes(15);
constexpr auto kDrainTime = std::chrono::seconds(2);

constexpr std::size_t kSmallReadBytes = 1024;
constexpr std::size_t kLargeReadBytes = std::size_t{16} << 10U;
constexpr auto kRetryInterval = std::chrono::milliseconds(50);
static_assert(kMaxHeadBytes + kLargeReadBytes < UINT16_MAX, "Beast throws at a longer field");

Status Stopping() { return Unavailable("the daemon is stopping"); }

HttpResponse TooLarge() {
  return HttpError(413, Error(StatusCode::kResourceExhausted,
                              "the body is larger than the limit of {}; split the request",
                              HumanBytes(kMaxRequestBytes)));
}

// Half of the files that the process may open are left for its databases and its other ports.
std::size_t ConnectionLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<std::size_t>(files.rlim_cur / 2, 8, kMaxConnections);
}

// A peer that vanishes without a word is then noticed within two minutes.
void EnableKeepAlive(int socket) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket, level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 45);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 15);
  set(IPPROTO_TCP, TCP_KEEPCNT, 4);
}

void Report(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    LogError("internal error in the HTTP server: {}", error.what());
  }
}

class Connection;

// What all connections share. It is the I/O thread's own, but for the pools and `stopping`.
struct Hub {
  const std::vector<HttpRoute> routes;
  const BrowserGuard guard;
  const Duration request_timeout;
  const std::size_t max_connections = ConnectionLimit();
  std::optional<TlsContext> tls;

  // A connection is busy while a handler has its request. The others, oldest first, make way for
  // new ones, so that those who send nothing cannot keep anybody out.
  std::list<Connection*> busy;
  std::list<Connection*> spare;
  std::size_t held_body_bytes = 0;
  std::atomic<bool> stopping = false;

  asio::io_context io{1};
  asio::steady_timer drain_timer{io};
  // Apart, so that a slow identity provider delays only those who are logging in.
  Workers logins{kMaxLoginThreads};
  Workers workers{kMaxWorkThreads};

  std::size_t max_busy() const { return max_connections - max_connections / 8; }
};

// How a stream's waker reaches its connection, which may be gone by then.
struct Bell {
  std::atomic<bool> rung = false;
  tcp::socket* parked = nullptr;  // The I/O thread's own.

  void Unpark() const {
    error_code ignored;
    if (parked != nullptr) parked->cancel(ignored);
  }
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Hub& hub, tcp::socket socket)
      : hub_(hub),
        socket_(std::move(socket)),
        timer_(hub.io),
        list_(&hub.spare),
        place_(list_->insert(list_->end(), this)) {
    socket_.set_option(tcp::no_delay(true), error_);
    EnableKeepAlive(socket_.native_handle());
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer never fails.
  ~Connection() {
    HoldBody(0);
    Close();
  }

  static awaitable<void> Run(std::shared_ptr<Connection> self) { co_await self->Serve(); }

  void Unpark() const { bell_->Unpark(); }

  void Close() {
    if (list_ == nullptr) return;
    std::exchange(list_, nullptr)->erase(place_);
    error_code ignored;
    socket_.close(ignored);
    if (hub_.stopping && hub_.busy.empty() && hub_.spare.empty()) hub_.drain_timer.cancel();
  }

 private:
  awaitable<void> Serve() {
    SetDeadline(hub_.request_timeout);
    bool open = true;
    if (hub_.tls) open = co_await Handshake();
    while (open) open = co_await ServeRequest();
    if (!error_) co_await Linger();
  }

  awaitable<bool> Handshake() {
    constexpr char kHandshakeRecord = 0x16;
    char first = 0;
    co_await socket_.async_receive(asio::buffer(&first, 1), tcp::socket::message_peek, Await());
    if (error_) co_return false;
    if (first != kHandshakeRecord) {
      HttpResponse refusal = HttpError(InvalidArgument("this port takes TLS only; use https://"));
      co_await Send(refusal);
      co_return false;
    }
    tls_.emplace(socket_, hub_.tls->NewSession());
    co_await tls_->async_handshake(asio::ssl::stream_base::server, Await());
    co_return !error_;
  }

  // Returns whether the connection can take another.
  awaitable<bool> ServeRequest() {
    terms_ = {};
    if (buffer_.size() == 0) {
      buffer_.shrink_to_fit();
      co_await Read(kSmallReadBytes);
      if (error_) co_return false;
    }
    SetDeadline(hub_.request_timeout);
    parser_.emplace();
    parser_->header_limit(kMaxHeadBytes);
    parser_->body_limit(UINT64_MAX);  // Until the head is known.
    std::optional<HttpResponse> response = co_await Parse();
    if (!response && !error_) response = co_await Answer();
    terms_.keep_alive &= parser_->is_done();
    parser_.reset();
    HoldBody(0);
    if (!response) co_return false;

    co_await Send(*response);
    MoveTo(hub_.spare);
    SetDeadline(kKeepAliveTime);
    co_return terms_.keep_alive && !error_ && !hub_.stopping;
  }

  // Reads the head, and when called again the body. Returns a refusal, if there is one to send.
  awaitable<std::optional<HttpResponse>> Parse() {
    const bool head = !parser_->is_header_done();
    std::size_t head_bytes = 0;
    while (head ? !parser_->is_header_done() : !parser_->is_done()) {
      if (!parser_->got_some()) head_bytes += SkipEmptyLines();
      error_code fault = http::error::need_more;
      const std::size_t used = buffer_.size() == 0 ? 0 : parser_->put(buffer_.data(), fault);
      buffer_.consume(used);
      if (head) head_bytes += used;
      const bool wants_more = fault == http::error::need_more;
      // Beast's own limit holds for each call alone, and not for the lines between chunks.
      if (fault == http::error::header_limit ||
          head_bytes + (wants_more ? buffer_.size() : 0) > kMaxHeadBytes) {
        co_return HttpError(431, Error(StatusCode::kResourceExhausted,
                                       "the URL and headers are larger than the limit of {}",
                                       HumanBytes(kMaxHeadBytes)));
      }
      if (fault == http::error::body_limit) co_return TooLarge();
      if (fault && !wants_more) {
        co_return HttpError(
            InvalidArgument("the request is not valid HTTP/1.1: {}", fault.message()));
      }
      HoldBody(parser_->get().body().size());
      if (!head && hub_.held_body_bytes > kMaxHeldBodyBytes) {
        co_return HttpError(
            Unavailable("the daemon is taking in {} of requests, which is its limit; "
                        "try again",
                        HumanBytes(kMaxHeldBodyBytes)));
      }
      if (!wants_more) continue;
      co_await Read(kLargeReadBytes);
      if (error_) co_return ExplainCut();
    }
    co_return std::nullopt;
  }

  // Some clients end a body with one.
  std::size_t SkipEmptyLines() {
    const std::string_view text(static_cast<const char*>(buffer_.data().data()), buffer_.size());
    const std::size_t count = std::min(text.size(), text.find_first_not_of("\r\n"));
    buffer_.consume(count);
    return count;
  }

  std::optional<HttpResponse> ExplainCut() const {
    if (!parser_->got_some()) return std::nullopt;
    if (late_) {
      return HttpError(408, Error(StatusCode::kDeadlineExceeded,
                                  "the request did not arrive within {}; send it faster, or raise "
                                  "server.requestTimeout in config.yaml",
                                  HumanDuration(hub_.request_timeout)));
    }
    if (error_ != asio::error::eof) return std::nullopt;
    return HttpError(InvalidArgument("the request ended before it was complete"));
  }

  // For a request whose head is read. Returns nothing if the client has gone.
  awaitable<std::optional<HttpResponse>> Answer() {
    terms_.version = parser_->get().version();
    terms_.head_only = parser_->get().method() == http::verb::head;
    StatusOr<HttpRequest> request = ToRequest(parser_->get());
    if (!request.ok()) co_return HttpError(request.status());
    terms_.keep_alive = parser_->keep_alive();
    terms_.headers = hub_.guard.SharingHeaders(*request);

    auto found = FindRoute(hub_.routes, *request);
    const HttpRoute* route = found.index() == 0 ? std::get<0>(found) : nullptr;
    const bool probe = route != nullptr && route->probe;
    if (!probe) {
      const bool by_login = route != nullptr && route->any_host_with_login &&
                            !request->Header("authorization").empty() &&
                            request->Header("origin").empty();
      if (!by_login) {
        if (std::optional<HttpResponse> answer = hub_.guard.Intercept(*request))
          co_return std::move(answer);
      }
      if (route == nullptr) co_return std::get<HttpResponse>(std::move(found));
      if (hub_.busy.size() >= hub_.max_busy()) {
        co_return HttpError(
            Unavailable("the daemon has {} HTTP requests open, which is its limit; try again",
                        hub_.max_busy()));
      }
      MoveTo(hub_.busy);
    }

    HttpAdmission admission;
    const std::function<void()> admit = [&] {
      admission = hub_.stopping ? HttpError(Stopping()) : route->handler(*request, MakeWaker());
    };
    co_await RunOn(probe ? hub_.workers : hub_.logins, admit);
    if (const auto* responder = std::get_if<HttpResponder>(&admission)) {
      co_return co_await TakeBody(*request, *responder);
    }
    if (!std::get<HttpResponse>(admission).stream) MoveTo(hub_.spare);
    co_return std::get<HttpResponse>(std::move(admission));
  }

  awaitable<std::optional<HttpResponse>> TakeBody(const HttpRequest& request,
                                                  const HttpResponder& responder) {
    const std::string encoding = Lower(request.Header("content-encoding"));
    const bool gzip = encoding == "gzip" || encoding == "x-gzip";
    if (!gzip && !encoding.empty() && encoding != "identity") {
      co_return HttpError(415, InvalidArgument("the Content-Encoding '{}' is not taken; use gzip, "
                                               "or none",
                                               Excerpt(encoding)));
    }
    if (parser_->content_length().value_or(0) > kMaxRequestBytes) co_return TooLarge();
    parser_->body_limit(kMaxRequestBytes);

    SetDeadline(hub_.request_timeout);
    if (!parser_->is_done() && terms_.version >= 11 &&
        EqualsIgnoringCase(request.Header("expect"), "100-continue")) {
      co_await Write("HTTP/1.1 100 Continue\r\n\r\n");
      if (error_) co_return std::nullopt;
    }
    std::optional<HttpResponse> response = co_await Parse();
    if (response || error_) {
      terms_.keep_alive = false;
      co_return std::move(response);
    }

    const std::function<void()> respond = [&] {
      StatusOr<std::string> body = std::move(parser_->get().body());
      if (gzip && !body->empty()) body = GunzipRequest(*body);
      if (hub_.stopping) body = Stopping();
      if (body.ok()) {
        response = responder(*std::move(body));
      } else if (absl::IsResourceExhausted(body.status())) {
        response = HttpError(413, body.status());
      } else {
        response = HttpError(body.status());
      }
    };
    co_await RunOn(hub_.workers, respond);
    co_return std::move(response);
  }

  awaitable<void> Send(HttpResponse& response) {
    const bool streamed = response.chunked || response.stream;
    // While a stream waits, what the client sends is thrown away. HTTP/1.0 has no chunks.
    if (response.stream || (streamed && terms_.version < 11) || hub_.stopping) {
      terms_.keep_alive = false;
    }
    std::string text = FormatHead(response, terms_, streamed);
    const std::unique_ptr<HttpStream> stream =
        terms_.head_only ? nullptr : std::move(response.stream);
    if (!terms_.head_only) {
      text += streamed ? Frame(response.body, /*last=*/!stream) : response.body;
    }
    std::string().swap(response.body);

    // A watcher may read as slowly as it likes: it holds only what was last produced.
    SetDeadline(stream ? std::nullopt : std::optional(hub_.request_timeout));
    co_await Write(text);
    std::string().swap(text);
    if (stream) co_await Relay(*stream);
  }

  std::string Frame(const std::string& piece, bool last) const {
    if (terms_.version < 11) return piece;
    std::string chunks = piece.empty() ? "" : fmt::format("{:x}\r\n{}\r\n", piece.size(), piece);
    if (last) chunks += "0\r\n\r\n";
    return chunks;
  }

  awaitable<void> Relay(HttpStream& stream) {
    for (Flow flow = Flow::kMore; flow != Flow::kDone && !error_;) {
      if (flow == Flow::kIdle) co_await Park();
      if (error_) break;
      std::string text;
      if (flow == Flow::kIdle && !bell_->rung) {
        text = stream.Abort(Stopping());
        flow = Flow::kDone;
      } else {
        const std::function<void()> produce = [&] {
          bell_->rung = false;  // A ring from now on is for the next look.
          flow = stream.Produce(text);
        };
        co_await RunOn(hub_.workers, produce);
      }
      text = Frame(text, flow == Flow::kDone);
      if (!text.empty()) co_await Write(text);
    }
  }

  // Until the bell rings, the server stops, or the client goes, which only reading can tell.
  awaitable<void> Park() {
    buffer_.clear();
    buffer_.shrink_to_fit();
    while (!bell_->rung && !hub_.stopping && !error_) {
      bell_->parked = &socket_;
      co_await Discard(kSmallReadBytes);
      bell_->parked = nullptr;
      if (error_ == asio::error::operation_aborted && socket_.is_open()) error_.clear();
    }
  }

  // Closing with input unread would reset the connection, and the client might lose our answer.
  awaitable<void> Linger() {
    MoveTo(hub_.spare);
    SetDeadline(hub_.request_timeout);
    if (tls_) {
      SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);  // Or it would be awaited.
      co_await tls_->async_shutdown(Await());
    }
    socket_.shutdown(tcp::socket::shutdown_send, error_);
    while (!error_ && !late_ && !hub_.stopping) co_await Discard(kLargeReadBytes);
  }

  // Each of these sets `error_`.

  asio::redirect_error_t<asio::use_awaitable_t<>> Await() {
    return asio::redirect_error(asio::use_awaitable, error_);
  }

  awaitable<void> Read(std::size_t size) {
    const asio::mutable_buffer room = buffer_.prepare(size);
    std::size_t count = 0;
    if (tls_) {
      count = co_await tls_->async_read_some(room, Await());
    } else {
      count = co_await socket_.async_read_some(room, Await());
    }
    buffer_.commit(count);
    if (late_) error_ = asio::error::timed_out;
  }

  // Beneath TLS, so nothing can be read afterwards.
  awaitable<void> Discard(std::size_t size) {
    constexpr std::size_t kMaxDiscardedBytes = 4 * kMaxRequestBytes;
    discarded_bytes_ += co_await socket_.async_read_some(buffer_.prepare(size), Await());
    if (discarded_bytes_ > kMaxDiscardedBytes) error_ = asio::error::message_size;
  }

  // The deadline holds for each piece, so a large response may take as long as it needs.
  awaitable<void> Write(std::string_view text) {
    constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;
    do {
      const asio::const_buffer piece = asio::buffer(text, kPieceBytes);
      if (tls_) {
        co_await asio::async_write(*tls_, piece, Await());
      } else {
        co_await asio::async_write(socket_, piece, Await());
      }
      text.remove_prefix(piece.size());
      if (!text.empty()) SetDeadline(allowed_);
    } while (!text.empty() && !error_);
  }

  // The coroutine is suspended until `task` has run, so the task may use what the coroutine owns.
  awaitable<void> RunOn(Workers& pool, const std::function<void()>& task) {
    SetDeadline(std::nullopt);
    asio::use_awaitable_t<> token;
    return asio::async_initiate<asio::use_awaitable_t<>, void()>(
        [&pool, &task, &io = hub_.io](auto resume) {
          pool.Post([&task, &io, held = std::make_shared<decltype(resume)>(std::move(resume))] {
            task();
            asio::post(io, std::move(*held));
          });
        },
        token);
  }

  Waker MakeWaker() const {
    return [bell = bell_, &io = hub_.io] {
      if (!bell->rung.exchange(true)) asio::post(io, [bell] { bell->Unpark(); });
    };
  }

  void SetDeadline(std::optional<Duration> allowed) {
    allowed_ = allowed;
    late_ = false;
    if (allowed) return ArmTimer(*allowed);
    timer_.expires_at(Clock::time_point::max());
  }

  void ArmTimer(Duration delay) {
    timer_.expires_after(delay);
    timer_.async_wait([weak = weak_from_this()](const error_code& cancelled) {
      const std::shared_ptr<Connection> self = weak.lock();
      if (cancelled || !self || self->timer_.expiry() > Clock::now()) return;
      self->late_ = true;
      error_code ignored;
      self->socket_.cancel(ignored);
      self->ArmTimer(kRetryInterval);  // An operation of several steps may have been between two.
    });
  }

  void MoveTo(std::list<Connection*>& list) {
    if (list_ != nullptr) list.splice(list.end(), *std::exchange(list_, &list), place_);
  }

  void HoldBody(std::size_t bytes) {
    hub_.held_body_bytes += bytes - std::exchange(held_body_bytes_, bytes);
  }

  Hub& hub_;
  tcp::socket socket_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  error_code error_;
  boost::beast::flat_buffer buffer_;
  std::size_t discarded_bytes_ = 0;

  asio::steady_timer timer_;
  std::optional<Duration> allowed_;
  bool late_ = false;

  std::optional<Parser> parser_;
  std::size_t held_body_bytes_ = 0;
  ResponseTerms terms_;
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();

  std::list<Connection*>* list_;  // Null once closed.
  std::list<Connection*>::iterator place_;
};

class Server final : public HttpServer {
 public:
  Server(std::vector<HttpRoute> routes, const Options& options)
      : hub_{std::move(routes),
             BrowserGuard(options.port, options.allowed_hosts, options.allowed_origins),
             options.port.request_timeout} {}

  // NOLINTNEXTLINE(bugprone-exception-escape): it throws only for want of memory.
  ~Server() override {
    hub_.stopping = true;
    asio::post(hub_.io, [this] { Stop(); });
  }

  Status Listen(const Port& port) {
    if (port.tls) {
      ASSIGN_OR_RETURN(hub_.tls, TlsContext::Load(*port.tls));
    }
    ASSIGN_OR_RETURN(Listening listening, ListenAtPort(port));
    address_ = std::move(listening.address);
    for (Fd& socket : listening.sockets) {
      int family = 0;
      socklen_t length = sizeof family;
      getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &length);
      acceptors_.emplace_back(hub_.io, family == AF_INET6 ? tcp::v6() : tcp::v4(),
                              socket.Release());
    }
    for (tcp::acceptor& acceptor : acceptors_) asio::co_spawn(hub_.io, Accept(acceptor), Report);
    thread_ = std::jthread([this] { hub_.io.run(); });
    return OkStatus();
  }

  const std::string& address() const override { return address_; }

 private:
  awaitable<void> Accept(tcp::acceptor& acceptor) {
    error_code error;
    auto token = asio::redirect_error(asio::use_awaitable, error);
    asio::steady_timer pause(hub_.io);
    while (true) {
      tcp::socket socket(hub_.io);
      co_await acceptor.async_accept(socket, token);
      if (hub_.stopping) break;
      if (error) {  // As when the process has no file to spare.
        pause.expires_after(kRetryInterval);
        co_await pause.async_wait(token);
        continue;
      }
      if (hub_.busy.size() + hub_.spare.size() >= hub_.max_connections) hub_.spare.front()->Close();
      asio::co_spawn(
          hub_.io, Connection::Run(std::make_shared<Connection>(hub_, std::move(socket))), Report);
    }
  }

  // The I/O thread ends when the last coroutine has.
  void Stop() {
    error_code ignored;
    for (tcp::acceptor& acceptor : acceptors_) acceptor.close(ignored);
    while (!hub_.spare.empty()) hub_.spare.front()->Close();
    if (hub_.busy.empty()) return;
    for (const Connection* connection : hub_.busy) connection->Unpark();
    hub_.drain_timer.expires_after(kDrainTime);
    hub_.drain_timer.async_wait([this](const error_code&) {
      while (!hub_.busy.empty()) hub_.busy.front()->Close();
      while (!hub_.spare.empty()) hub_.spare.front()->Close();
    });
  }

  Hub hub_;
  std::vector<tcp::acceptor> acceptors_;
  std::string address_;
  std::jthread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(std::vector<HttpRoute> routes,
                                                        const Options& options) {
  auto server = std::make_unique<Server>(std::move(routes), options);
  RETURN_IF_ERROR(server->Listen(options.port));
  return server;
}

}  // namespace armada
