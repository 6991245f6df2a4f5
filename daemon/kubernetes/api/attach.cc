// pods/attach is a WebSocket, which Debian's libcurl is built without. So libcurl makes the
// connection, with its proxy and TLS, and the rest is spoken here. The first byte of each message
// names its channel.

#include <poll.h>

#include <array>
#include <random>

#include <absl/strings/escaping.h>

#include "core/base/text.h"
#include "core/login/token.h"
#include "core/os/system.h"
#include "daemon/kubernetes/api/frames.h"
#include "daemon/kubernetes/api/transfer.h"

namespace armada {
namespace {

constexpr char kInputChannel = 0;
constexpr char kResultChannel = 3;
constexpr std::size_t kPieceBytes = 32'768;
constexpr std::size_t kMaxRefusalBytes = 65'536;
constexpr std::chrono::minutes kMaxStall(2);
constexpr int kAttachPollMs = 200;

class Attachment {
 public:
  Attachment(const Libcurl& curl, CURL* handle, const std::stop_token& stop)
      : curl_(curl), handle_(handle), stop_(stop) {
    curl_.easy_getinfo(handle_, CURLINFO_ACTIVESOCKET, &socket_);
  }

  // Succeeds with the code 101, or else with the server's refusal.
  StatusOr<KubeReply> Upgrade(const std::string& head) {
    const std::string key = fmt::format("{:016x}", random_());
    unsent_ = fmt::format(
        "{}Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: {}\r\nSec-WebSocket-Protocol: v4.channel.k8s.io\r\n\r\n",
        head, absl::Base64Escape(key));
    std::size_t end = 0;
    while ((end = unread_.find("\r\n\r\n")) == std::string::npos) {
      if (closed_ || unread_.size() > kMaxRefusalBytes) return Unavailable("no reply came");
      RETURN_IF_ERROR(Pump());
    }
    const std::string headers = Lower(unread_.substr(0, end + 2));
    unread_.erase(0, end + 4);
    const auto code = static_cast<int>(NumberAfter(headers, " ", ' '));
    if (code == 101) return KubeReply{.code = code};
    if (code < 300) return Unavailable("the server, or a proxy before it, has no WebSockets");
    const std::size_t size =
        std::min(NumberAfter(headers, "\ncontent-length: ", '\r'), kMaxRefusalBytes);
    while (unread_.size() < size && !closed_) RETURN_IF_ERROR(Pump());
    return ReadKubeReply(code, unread_.substr(0, size));
  }

  Status Feed(const std::function<StatusOr<std::string>()>& source) {
    for (bool more = true; !closed_;) {
      if (more && unsent_.empty()) {
        ASSIGN_OR_RETURN(const std::string data, source());
        more = !data.empty();
        for (std::size_t at = 0; at < data.size(); at += kPieceBytes) {
          Queue(WebSocketFrame::Kind::kBinary, kInputChannel + data.substr(at, kPieceBytes));
        }
      }
      RETURN_IF_ERROR(Pump());
      RETURN_IF_ERROR(ReadFrames());
    }
    return result_;
  }

 private:
  static std::size_t NumberAfter(std::string_view text, std::string_view before, char after) {
    const std::size_t at = text.find(before);
    if (at == std::string_view::npos) return 0;
    text.remove_prefix(at + before.size());
    return static_cast<std::size_t>(ParseInt(text.substr(0, text.find(after))).value_or(0));
  }

  void Queue(WebSocketFrame::Kind kind, std::string_view payload) {
    unsent_ += ClientFrame({kind, payload}, static_cast<std::uint32_t>(random_()));
  }

  // Moves some bytes, one way or the other, or finds the connection closed.
  Status Pump() {
    const Steady::time_point limit = Steady::now() + kMaxStall;
    while (!stop_.stop_requested()) {
      std::array<char, kPieceBytes> buffer;
      std::size_t read = 0;
      std::size_t written = 0;
      const CURLcode reading = curl_.easy_recv(handle_, buffer.data(), buffer.size(), &read);
      if (reading == CURLE_OK) unread_.append(buffer.data(), read);
      closed_ = reading != CURLE_AGAIN && (reading != CURLE_OK || read == 0);
      if (closed_ || read > 0) return OkStatus();
      if (!unsent_.empty()) {
        const CURLcode writing = curl_.easy_send(handle_, unsent_.data(), unsent_.size(), &written);
        closed_ = writing != CURLE_OK && writing != CURLE_AGAIN;
        if (writing == CURLE_OK) unsent_.erase(0, written);
        if (closed_ || written > 0) return OkStatus();
      }
      if (Steady::now() > limit) return Unavailable("the container takes no more input");
      pollfd ready{socket_, static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
      poll(&ready, 1, kAttachPollMs);
    }
    return Unavailable("the request was cancelled");
  }

  Status ReadFrames() {
    std::string_view rest = unread_;
    for (;;) {
      ASSIGN_OR_RETURN(const std::optional<WebSocketFrame> frame, TakeServerFrame(rest));
      if (!frame) break;
      if (frame->kind == WebSocketFrame::Kind::kClose) {
        closed_ = true;
      } else if (frame->kind == WebSocketFrame::Kind::kPing) {
        if (unsent_.size() < kMaxFrameBytes) Queue(WebSocketFrame::Kind::kPong, frame->payload);
      } else if (frame->payload.size() > 1 && frame->payload.front() == kResultChannel) {
        const YamlNode::Ptr json = ParseJsonObject(frame->payload.substr(1));
        result_ = JsonText(*json, "status") == "Success"
                      ? OkStatus()
                      : Unavailable("{}", Excerpt(JsonText(*json, "message"), 500));
        closed_ = true;
      }
    }
    unread_.erase(0, unread_.size() - rest.size());
    return OkStatus();
  }

  const Libcurl& curl_;
  CURL* const handle_;
  const std::stop_token& stop_;
  curl_socket_t socket_ = CURL_SOCKET_BAD;
  std::mt19937_64 random_{RandomSeed()};
  std::string unsent_;
  std::string unread_;
  bool closed_ = false;
  Status result_ = Unavailable("the connection to the container was lost");
};

}  // namespace

KubeReply AttachBy(const Libcurl& curl, KubeTransfer& transfer,
                   const std::function<StatusOr<std::string>()>& source,
                   const std::stop_token& stop) {
  transfer.Set(CURLOPT_CONNECT_ONLY, 1L);
  if (const CURLcode result = curl.easy_perform(transfer.handle()); result != CURLE_OK) {
    return transfer.Finish(result);
  }
  Attachment attachment(curl, transfer.handle(), stop);
  StatusOr<KubeReply> upgrade = attachment.Upgrade(transfer.Head());
  if (!upgrade.ok()) return NoKubeReply(Message(upgrade.status()));
  if (upgrade->code != 101) return *std::move(upgrade);
  const Status fed = attachment.Feed(source);
  return fed.ok() ? KubeReply{.code = 200} : NoKubeReply(Message(fed), /*in_doubt=*/true);
}

}  // namespace armada
