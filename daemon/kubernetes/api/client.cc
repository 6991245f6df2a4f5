#include "daemon/kubernetes/api/client.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/check.h"
#include "core/os/system.h"
#include "daemon/kubernetes/api/transfer.h"
#include "daemon/kubernetes/api/wire.pb.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxIdlePools = 16;
constexpr int kPollMs = 1000;
constexpr int kLullMs = 10;

// libcurl keeps connections in these.
using Pool = std::unique_ptr<CURLM, decltype(Libcurl::multi_cleanup)>;

// An API server that has just started answers before it has read its roles, and forbids everything.
// Thread-safe.
class Restarts {
 public:
  // To be shown each of its replies.
  bool MayExplain(const KubeReply& reply, const std::stop_token& stop) {
    const Steady::time_point now = Steady::now();
    if (reply.code == 0 && !stop.stop_requested()) unready_until_ = now + 30s;
    return reply.code == 403 && now < unready_until_.load();
  }

 private:
  std::atomic<Steady::time_point> unready_until_{Steady::time_point::min()};
};

// Decides, try by try, whether one request is sent again.
class Tries {
 public:
  // How long to wait before the next try, if there is to be one. If not, `reply` is final.
  // `transfer` is null if there were no credentials to begin one with. `restarts` is null if the
  // request was not to the API server.
  std::optional<Duration> After(KubeReply& reply, const KubeRequest& request,
                                const KubeTransfer* transfer, KubeCredentials& credentials,
                                Restarts* restarts, const std::stop_token& stop) {
    if (reply.ok()) return std::nullopt;
    reply.in_doubt = in_doubt_ = in_doubt_ || reply.in_doubt;
    if (stop.stop_requested() || transfer == nullptr) return std::nullopt;
    if (reply.code == 401 && !std::exchange(renewed_, true) &&
        credentials.Replace(transfer->credential(), stop)) {
      return Duration::zero();
    }
    if (restarts != nullptr && restarts->MayExplain(reply, stop)) return backoff_.Next({});
    if (reply.code != 429 && (reply.code != 0 || transfer->sent())) return std::nullopt;
    if (!since_) since_ = Steady::now();
    const Duration wait = backoff_.Next(reply.retry_after);
    if (Steady::now() + wait > *since_ + request.patience) return std::nullopt;
    return wait;
  }

 private:
  std::optional<Steady::time_point> since_;
  KubeBackoff backoff_;
  bool renewed_ = false;
  bool in_doubt_ = false;
};

class CurlClient final : public KubeClient {
 public:
  CurlClient(const Libcurl& curl, KubeAccess access, std::size_t connections)
      : curl_(curl),
        credentials_(std::move(access)),
        connections_(std::max<std::size_t>(connections, 1)),
        pool_(NewPool(connections_)) {}

  Status Start() {
    RETURN_IF_ERROR(credentials_.Get({}).status());
    sender_ = std::jthread([this](const std::stop_token& stop) { SendAll(stop); });
    return OkStatus();
  }

  const std::string& server() const override { return credentials_.access().server; }

  void Send(KubeRequest request, Done done) override {
    auto errand = std::make_unique<Errand>(Errand{std::move(request), std::move(done)});
    {
      const std::scoped_lock lock(mutex_);
      (waiting_.size() < kMaxWaiting ? waiting_ : refused_).push_back(std::move(errand));
    }
    curl_.multi_wakeup(pool_.get());
  }

  KubeReply Call(const KubeRequest& request, std::stop_token stop) override {
    return Exchange(credentials_.access(), request, nullptr, stop);
  }

  KubeReply Stream(const KubeRequest& request, const Sink& sink, std::stop_token stop) override {
    return Exchange(credentials_.access(), request, &sink, stop);
  }

  KubeReply CallKubelet(const std::string& host_and_port, const KubeRequest& request,
                        std::stop_token stop) override {
    const KubeAccess& api = credentials_.access();
    // Never insecure: a node chooses its own address, and would be sent our token.
    const KubeAccess kubelet{.server = "https://" + host_and_port, .proxy_url = api.proxy_url};
    if (const Status fault = CheckUrl(kubelet.server); !fault.ok()) {
      return NoKubeReply(Message(fault));
    }
    return Exchange(kubelet, request, nullptr, stop);
  }

  KubeReply Attach(std::string_view space, std::string_view pod, std::string_view container,
                   const std::function<StatusOr<std::string>()>& source,
                   std::stop_token stop) override {
    const KubeRequest request{
        .path = KubePath(kKubePods, space, pod, "attach"),
        .query = {{"container", std::string(container)}, {"stdin", "true"}, {"stdout", "true"}},
        .patience = {}};
    return Try(credentials_.access(), request, nullptr, stop,
               [&](KubeTransfer& transfer) { return AttachBy(curl_, transfer, source, stop); });
  }

 private:
  struct Errand {
    KubeRequest request;
    Done done;
    Tries tries;
    std::unique_ptr<KubeTransfer> transfer;
  };
  using Errands = std::deque<std::unique_ptr<Errand>>;

  Pool NewPool(std::size_t connections) const {
    Pool pool(curl_.multi_init(), curl_.multi_cleanup);
    CHECK(pool != nullptr, "libcurl is out of memory or of file descriptors");
    curl_.multi_setopt(pool.get(), CURLMOPT_MAXCONNECTS, static_cast<long>(connections));
    return pool;
  }

  // The blocking calls

  KubeReply Try(const KubeAccess& access, const KubeRequest& request, const Sink* sink,
                const std::stop_token& stop, const std::function<KubeReply(KubeTransfer&)>& run) {
    Restarts* restarts = &access == &credentials_.access() ? &restarts_ : nullptr;
    for (Tries tries;;) {
      const StatusOr<KubeCredentials::Ptr> credential = credentials_.Get(stop);
      std::optional<KubeTransfer> transfer;
      if (credential.ok()) transfer.emplace(curl_, access, *credential, request, sink);
      KubeReply reply = transfer ? run(*transfer) : NoKubeReply(Message(credential.status()));
      const std::optional<Duration> wait = tries.After(
          reply, request, transfer ? &*transfer : nullptr, credentials_, restarts, stop);
      if (!wait || !SleepFor(*wait, stop)) return reply;
    }
  }

  KubeReply Exchange(const KubeAccess& access, const KubeRequest& request, const Sink* sink,
                     const std::stop_token& stop) {
    Pool pool = BorrowPool();
    const Duration silence = sink != nullptr ? request.timeout : Duration::zero();
    KubeReply reply = Try(access, request, sink, stop, [&](KubeTransfer& transfer) {
      return transfer.Finish(Drive(pool.get(), transfer, silence, stop));
    });
    const std::scoped_lock lock(mutex_);
    if (idle_pools_.size() < kMaxIdlePools) idle_pools_.push_back(std::move(pool));
    return reply;
  }

  Pool BorrowPool() {
    const std::scoped_lock lock(mutex_);
    if (idle_pools_.empty()) return NewPool(2);
    Pool pool = std::move(idle_pools_.back());
    idle_pools_.pop_back();
    return pool;
  }

  CURLcode Drive(CURLM* pool, KubeTransfer& transfer, Duration silence,
                 const std::stop_token& stop) const {
    if (curl_.multi_add_handle(pool, transfer.handle()) != CURLM_OK) return CURLE_FAILED_INIT;
    const std::stop_callback wake(stop, [&] { curl_.multi_wakeup(pool); });
    CURLcode result = CURLE_ABORTED_BY_CALLBACK;
    for (int count = 0; !stop.stop_requested();) {
      curl_.multi_perform(pool, &count);
      if (const CURLMsg* ended = curl_.multi_info_read(pool, &count)) {
        result = ended->data.result;
        break;
      }
      if (silence > Duration::zero() && Steady::now() > transfer.heard() + silence) {
        result = CURLE_OPERATION_TIMEDOUT;
        break;
      }
      curl_.multi_poll(pool, nullptr, 0, transfer.flowing() ? kLullMs : kPollMs, &count);
      if (count == 0 && transfer.flowing() && !transfer.Lull()) break;
    }
    curl_.multi_remove_handle(pool, transfer.handle());
    return result;
  }

  // The sender's thread

  void SendAll(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { curl_.multi_wakeup(pool_.get()); });
    while (!stop.stop_requested()) {
      const bool timed = !resting_.empty() || Steady::now() < paused_until_;
      Begin(stop);
      int count = 0;
      curl_.multi_perform(pool_.get(), &count);
      bool any_ended = false;
      while (const CURLMsg* ended = curl_.multi_info_read(pool_.get(), &count)) {
        const CURLcode result = ended->data.result;
        auto flown = in_flight_.extract(ended->easy_handle);
        curl_.multi_remove_handle(pool_.get(), flown.key());
        KubeReply reply = flown.mapped()->transfer->Finish(result);
        End(std::move(flown.mapped()), std::move(reply), stop);
        any_ended = true;
      }
      if (any_ended) continue;
      curl_.multi_poll(pool_.get(), nullptr, 0, timed ? kLullMs : kPollMs, nullptr);
    }
    for (const auto& [handle, errand] : in_flight_) curl_.multi_remove_handle(pool_.get(), handle);
  }

  std::unique_ptr<Errand> Take(Errands& errands) {
    const std::scoped_lock lock(mutex_);
    if (errands.empty()) return nullptr;
    std::unique_ptr<Errand> errand = std::move(errands.front());
    errands.pop_front();
    return errand;
  }

  void Begin(const std::stop_token& stop) {
    while (const std::unique_ptr<Errand> errand = Take(refused_)) {
      errand->done(NoKubeReply(fmt::format("{} requests wait for the API server", kMaxWaiting)));
    }
    const Steady::time_point now = Steady::now();
    if (window_ < connections_ && now > narrowed_ + 1s) {
      window_ = std::min(connections_, window_ + 1 + (window_ / 4));
      narrowed_ = now;
    }
    while (in_flight_.size() < window_ && now >= paused_until_ && !stop.stop_requested()) {
      std::unique_ptr<Errand> errand = !resting_.empty() && resting_.begin()->first <= now
                                           ? std::move(resting_.extract(resting_.begin()).mapped())
                                           : Take(waiting_);
      if (errand == nullptr) return;
      const StatusOr<KubeCredentials::Ptr> credential = credentials_.Get(stop);
      if (!credential.ok()) {
        End(std::move(errand), NoKubeReply(Message(credential.status())), stop);
        continue;
      }
      errand->transfer = std::make_unique<KubeTransfer>(curl_, credentials_.access(), *credential,
                                                        errand->request);
      CURL* handle = errand->transfer->handle();
      if (curl_.multi_add_handle(pool_.get(), handle) == CURLM_OK) {
        in_flight_.emplace(handle, std::move(errand));
      } else {
        KubeReply reply = errand->transfer->Finish(CURLE_FAILED_INIT);
        End(std::move(errand), std::move(reply), stop);
      }
    }
  }

  void End(std::unique_ptr<Errand> errand, KubeReply reply, const std::stop_token& stop) {
    const std::optional<Duration> wait = errand->tries.After(
        reply, errand->request, errand->transfer.get(), credentials_, &restarts_, stop);
    errand->transfer.reset();
    if (stop.stop_requested()) return;
    if (!wait) return errand->done(std::move(reply));
    if (reply.code == 429 && Steady::now() > warned_ + 1min) {
      LogWarning("the API server is overloaded (429); sending it less");
      warned_ = Steady::now();
    }
    const Steady::time_point due = Steady::now() + *wait;
    resting_.emplace(due, std::move(errand));
    if (reply.code == 403) return;  // It may be meant, and for this request alone.
    // The server limits requests in flight, so those that it has not refused show what it takes.
    // If it takes none, the requests behind this one would fare no better.
    if (reply.code != 429 || window_ == 1) paused_until_ = std::max(paused_until_, due);
    if (reply.code == 429) {
      window_ = std::clamp<std::size_t>(in_flight_.size(), 1, window_);
      narrowed_ = std::max(Steady::now(), paused_until_);
    }
  }

  const Libcurl curl_;
  KubeCredentials credentials_;
  Restarts restarts_;
  const std::size_t connections_;
  const Pool pool_;

  std::mutex mutex_;
  Errands waiting_;
  Errands refused_;
  std::vector<Pool> idle_pools_;

  // The sender's own.
  std::map<CURL*, std::unique_ptr<Errand>> in_flight_;
  std::multimap<Steady::time_point, std::unique_ptr<Errand>> resting_;  // Until their next try.
  std::size_t window_ = connections_;                                   // The most in flight.
  Steady::time_point narrowed_;
  Steady::time_point paused_until_;
  Steady::time_point warned_ = Steady::now() - 1min;
  std::jthread sender_;
};

StatusOr<::armadad::kubernetes::List> ReadPage(const KubeReply& reply) {
  ::armadad::kubernetes::List page;
  RETURN_IF_ERROR(reply.status());
  if (!page.ParseFromString(reply.body) || page.metadata().resource_version().empty()) {
    return Unavailable(
        "the reply is not a list in protobuf; is the server Kubernetes' API server?");
  }
  return page;
}

}  // namespace

StatusOr<std::unique_ptr<KubeClient>> KubeClient::Create(const KubeClientOptions& options) {
  ASSIGN_OR_RETURN(KubeAccess access, options.in_cluster
                                          ? InClusterAccess()
                                          : ReadKubeconfig(options.kubeconfig, options.context));
  if (std::string url = GetEnv("KUBE_API_URL"); !url.empty()) {
    RETURN_IF_ERROR(WithContext(CheckSecureUrl(url), "KUBE_API_URL"));
    url.erase(url.find_last_not_of('/') + 1);
    access.server = std::move(url);
  }
  ASSIGN_OR_RETURN(const Libcurl curl, LoadLibcurl());
  auto client = std::make_unique<CurlClient>(curl, std::move(access), options.connections);
  RETURN_IF_ERROR(client->Start());
  return std::unique_ptr<KubeClient>(std::move(client));
}

KubeReply ListEach(KubeClient& client, const KubeSelection& selection,
                   const std::function<void(const std::string&)>& item,
                   const std::stop_token& stop) {
  for (std::string continuation;;) {
    KubeRequest request = KubeList(selection, continuation);
    // Whoever lists should hear of an outage soon, but a list half done is worth waiting for.
    if (continuation.empty()) request.patience = 3s;
    KubeReply reply = client.Call(request, stop);
    if (!reply.ok()) return reply;
    const auto page = ReadPage(reply);
    if (!page.ok()) return NoKubeReply(Message(page.status()));
    for (const std::string& each : page->items()) item(each);
    continuation = page->metadata().continuation();
    if (continuation.empty()) return {.code = 200, .body = page->metadata().resource_version()};
  }
}

StatusOr<std::vector<std::string>> ItemsOfPage(const KubeReply& reply) {
  ASSIGN_OR_RETURN(const auto page, ReadPage(reply));
  return std::vector<std::string>(page.items().begin(), page.items().end());
}

}  // namespace armada
