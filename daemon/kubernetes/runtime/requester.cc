#include "daemon/kubernetes/runtime/requester.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "daemon/logging/logging.h"

namespace armada {
namespace {

constexpr Duration kFirstRest = std::chrono::milliseconds(50);
constexpr int kMostDoublings = 7;
// The client's own retries are kept short, since an order to stop waits for them.
constexpr Duration kPatience = std::chrono::seconds(5);

}  // namespace

void Requester::Send(KubeRequest request, std::function<void(const KubeReply&)> done) {
  busy_ = true;
  request.patience = kPatience;
  context_.client.Send(std::move(request), [this, &context = context_, run = run_,
                                            done = std::move(done)](KubeReply reply) {
    context.loop.Post([this, &context, run, done, reply = std::move(reply)] {
      busy_ = false;
      done(reply);
      context.advance(run);
    });
  });
}

void Requester::BackOff() {
  const Duration least =
      kFirstRest * (1U << static_cast<unsigned>(std::min(failures_++, kMostDoublings)));
  // An id's low bits are random, so runs that failed together do not try again together.
  const Duration rest = least + (least * static_cast<int>(run_.low % 100) / 200);
  rest_until_ = TaskLoop::Clock::now() + rest;
  context_.loop.PostAfter(rest, [&context = context_, run = run_] { context.advance(run); });
}

void Requester::BackOff(std::string_view action, const KubeReply& reply) {
  BackOff();
  // The watch tells of an outage, once for all runs.
  if (reply.code != 0 && std::has_single_bit(static_cast<unsigned>(failures_))) {
    LogWarning("cannot {}, and will try again: {}", action, reply.message);
  }
}

void Requester::Hurry() {
  failures_ = 0;
  rest_until_ = {};
}

}  // namespace armada
