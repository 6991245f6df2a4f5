#include "daemon/metrics/census_taker.h"

#include <ctime>
#include <utility>

#include "daemon/replica/replica.h"

namespace armada {
namespace {

constexpr auto kCensusPatience = std::chrono::seconds(3);
// A census is reused for this many times as long as it took, so that however often the daemon is
// scraped, the engine gives it a twentieth of its time at most.
constexpr int kReuseFactor = 19;

std::chrono::nanoseconds CpuTimeOfThread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

// Answers with no census if it is dropped without having run, as by a host that has no engine.
class CensusTaker::Request {
 public:
  explicit Request(std::promise<Answer> promise) : promise_(std::move(promise)) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() {
    if (!answered_) promise_.set_value({});
  }

  template <typename Source>
  void Run(Source& source) {
    const auto before = CpuTimeOfThread();
    auto census = std::make_shared<const Census>(source);
    const auto cost = CpuTimeOfThread() - before;
    answered_ = true;
    promise_.set_value({std::move(census), Clock::now() + cost * kReuseFactor});
  }

 private:
  std::promise<Answer> promise_;
  bool answered_ = false;
};

std::shared_ptr<const Census> CensusTaker::Take() {
  std::shared_ptr<Request> request;
  std::unique_lock lock(mutex_);
  if (!latest_.valid() || (latest_.wait_for(Duration::zero()) == std::future_status::ready &&
                           latest_.get().good_until < Clock::now())) {
    std::promise<Answer> promise;
    latest_ = promise.get_future();
    request = std::make_shared<Request>(std::move(promise));
  }
  const std::shared_future<Answer> answer = latest_;
  lock.unlock();

  if (request != nullptr && (replica_ == nullptr || replica_->situation().own_term != 0)) {
    engine_.Post([request](Engine& engine) { request->Run(engine); });
  } else if (request != nullptr) {
    replica_->Inspect([&](const JobDb& db) { request->Run(db); });
  }
  request.reset();
  if (answer.wait_for(kCensusPatience) != std::future_status::ready) return nullptr;
  return answer.get().census;
}

}  // namespace armada
