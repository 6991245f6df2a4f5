#include "daemon/link/port_calls.h"

#include <arpa/inet.h>

#include <atomic>
#include <chrono>
#include <utility>

#include "core/http/fetch.h"
#include "core/os/addresses.h"

namespace armada {

linkv1::PortAnswer NoPortAnswer(std::string_view why) {
  linkv1::PortAnswer answer;
  answer.set_body(std::string(why));
  return answer;
}

linkv1::PortAnswer CallPortAt(const std::string& address, const linkv1::PortCall& call,
                              const std::stop_token& stop) {
  if (!call.path().starts_with('/')) return NoPortAnswer("the path is malformed");
  std::atomic<bool> cancelled = false;
  const std::stop_callback on_stop(stop, [&] { cancelled = true; });
  const Endpoint endpoint{address, static_cast<std::uint16_t>(call.port())};
  FetchRequest request{
      .url = "http://" + endpoint.str() + call.path(),
      .headers = {{"Content-Type", "application/json"}},  // With one, no redirect is followed.
      .timeout = std::chrono::ceil<std::chrono::milliseconds>(Duration(call.timeout_us())),
      .max_body_bytes = kMaxPortAnswerBytes,
      .cancelled = &cancelled,
      .no_proxy = true};
  if (call.has_json()) request.body = call.json();
  StatusOr<FetchReply> reply = Fetch(request);
  if (!reply.ok()) return NoPortAnswer(Message(reply.status()));
  linkv1::PortAnswer answer;
  answer.set_status(reply->status);
  answer.set_body(std::move(reply->body));
  return answer;
}

linkv1::PortAnswer CallLoopbackPort(const linkv1::PortCall& call, const std::stop_token& stop) {
  in_addr address{};
  if (inet_pton(AF_INET, call.host().c_str(), &address) != 1 || !call.host().starts_with("127.")) {
    return NoPortAnswer("a machine is called on loopback only");
  }
  return CallPortAt(call.host(), call, stop);
}

void PortCaller::Make(linkv1::PortCall call, Way way) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + Duration(call.timeout_us());
  workers_.Post([this, deadline, call = std::move(call), way = std::move(way)]() mutable {
    call.set_timeout_us(std::chrono::duration_cast<Duration>(deadline - Clock::now()).count());
    if (call.timeout_us() <= 0) return;
    linkv1::PortAnswer answer = way(call, stop_.get_token());
    answer.set_id(call.id());
    uplink_.Answer(std::move(answer), stop_.get_token());
  });
}

}  // namespace armada
