#include "daemon/link/grpc_uplink.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/link/lease.h"
#include "daemon/link/run_table.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// A control plane takes 16 MiB in a request. Runs past the first half are listed by id alone.
constexpr std::size_t kMaxHelloBytes = std::size_t{15} << 20U;
constexpr std::size_t kMaxDetailedHelloBytes = std::size_t{8} << 20U;
constexpr std::size_t kMaxReportsBytes = std::size_t{1} << 20U;
// Small, so that a ping does not wait long behind them on a slow link.
constexpr std::size_t kMaxPutBytes = std::size_t{256} << 10U;
constexpr int kMaxTransfers = 8;

constexpr Duration kPatience = seconds(60);
constexpr Duration kFirstBackOff = milliseconds(50);
constexpr Duration kLongestBackOff = seconds(3);
// A wait does not count a suspend, so the lease is looked at this often.
constexpr Duration kLeaseLookInterval = seconds(1);
// The least time between two reports grows with the number of runs or nodes. A large executor so
// sends few and large ones, and a small one keeps nobody waiting.
constexpr Duration kGatherPerRun = std::chrono::microseconds(200);
constexpr Duration kLongestGather = milliseconds(40);

std::string PathOf(std::string_view method) {
  return fmt::format("/armadad.link.v1.Link/{}", method);
}

Status Discard(std::string_view) { return OkStatus(); }

Duration Jittered(Duration delay) {
  return delay / 2 + Duration(RandomSeed() % static_cast<std::uint64_t>(delay.count() / 2 + 1));
}

// Whether the same call may succeed later, perhaps in another session.
bool MayPass(const Status& status) {
  return absl::IsUnavailable(status) || absl::IsAborted(status) || absl::IsUnauthenticated(status);
}

class Link final : public GrpcUplink {
 public:
  explicit Link(UplinkOptions options)
      : options_(std::move(options)),
        control_plane_(options_.control_plane),
        lease_(options_.lease_file, Uptime()) {}
  ~Link() override { Stop(); }

  void Start(Runtime& runtime) override {
    runtime_ = &runtime;
    threads_.emplace_back([this](const std::stop_token& stop) { KeepConnected(stop); });
    threads_.emplace_back([this](const std::stop_token& stop) { SendReports(stop); });
    threads_.emplace_back([this](const std::stop_token& stop) { WatchLease(stop); });
  }

  void Stop() override {
    if (threads_.empty()) return;
    control_plane_.CancelLogins();
    for (std::jthread& thread : threads_) thread.request_stop();
    threads_.clear();
    const std::scoped_lock lock(mutex_);
    lease_.Save();
  }

  void Begin(std::string epoch, linkv1::Nodes nodes, std::vector<linkv1::RunReport> runs) override {
    const std::scoped_lock lock(mutex_);
    EndSession(OkStatus());
    table_.Reset(std::move(runs));
    if (Uptime() >= lease_.end()) table_.MarkStoppedAsLost(lease_.length());
    epoch_ = std::move(epoch);
    nodes_ = std::move(nodes);
    changed_.notify_all();
  }

  void DeclareNodes(linkv1::Nodes nodes) override {
    const std::scoped_lock lock(mutex_);
    nodes_ = std::move(nodes);
    nodes_changed_ = true;
    news_.notify_one();
  }

  void Report(linkv1::RunReport report) override {
    const std::scoped_lock lock(mutex_);
    const bool had_news = table_.HasNews();
    table_.Add(std::move(report));
    if (!had_news) news_.notify_one();
  }

  void Answer(linkv1::PortAnswer answer, std::stop_token stop) override {
    {
      const std::scoped_lock lock(mutex_);
      answer.set_session(session_.id);
    }
    if (answer.session() == 0) return;
    control_plane_.Call(PathOf("Answer"), answer.SerializeAsString(), seconds(10), stop, Discard)
        .IgnoreError();
  }

  Status PutFiles(std::vector<linkv1::FilePiece> pieces, std::stop_token stop) override {
    linkv1::PutFilesRequest request;
    std::size_t bytes = 0;
    const auto flush = [&] {
      Status status = Transfer("PutFiles", request, stop, Discard);
      request.Clear();
      bytes = 0;
      return status;
    };
    for (linkv1::FilePiece& piece : pieces) {
      const std::string data = std::exchange(*piece.mutable_data(), {});
      std::size_t at = 0;
      do {
        const std::size_t size = std::min(data.size() - at, kMaxPutBytes);
        if (bytes > 0 && bytes + size > kMaxPutBytes) RETURN_IF_ERROR(flush());
        linkv1::FilePiece& part = *request.add_pieces() = piece;
        part.set_offset(piece.offset() + at);
        part.set_data(data.substr(at, size));
        at += size;
        part.set_last(piece.last() && at == data.size());
        part.set_caught_up(piece.caught_up() && at == data.size());
        bytes += part.ByteSizeLong();
      } while (at < data.size());
    }
    return request.pieces().empty() ? OkStatus() : flush();
  }

  StatusOr<std::string> ReadPart(Id run, const std::string& name, std::uint64_t offset,
                                 std::stop_token stop) override {
    linkv1::ReadPartRequest request;
    request.set_run(run.Bytes());
    request.set_name(name);
    request.set_offset(offset);
    linkv1::ReadPartReply reply;
    RETURN_IF_ERROR(Transfer("ReadPart", request, stop,
                             [&](std::string_view bytes) { return ParseReply(bytes, reply); }));
    return std::move(*reply.mutable_data());
  }

 private:
  struct Session {
    std::uint64_t id = 0;  // 0 before the welcome, and once it is over.
    Duration lease{};
    Duration heartbeat{};
    std::stop_source over{std::nostopstate};
    Status cause;  // Why we ended it, if we did. OK if another is to follow at once.
  };

  // With mutex_ held.
  void EndSession(Status cause) {
    session_.id = 0;
    if (session_.over.request_stop()) session_.cause = std::move(cause);
  }

  void KeepConnected(const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [this] {
      const std::scoped_lock lock(mutex_);
      EndSession(OkStatus());
    });
    Duration back_off = kFirstBackOff;
    while (!stop.stop_requested()) {
      const Duration began = Uptime();
      const Status status = RunSession(stop);
      if (status.ok()) continue;
      control_plane_.HangUp();
      Announce(status);
      if (Uptime() - began > kLongestBackOff) back_off = kFirstBackOff;
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, Jittered(back_off), [] { return false; });
      back_off = std::min(back_off * 2, kLongestBackOff);
    }
  }

  // Returns why it ended.
  Status RunSession(const std::stop_token& stop) {
    linkv1::Hello hello;
    hello.set_executor(options_.executor);
    hello.set_instance(instance_);
    hello.set_sequence(++hellos_);
    hello.set_version(std::string(Version()));
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return epoch_.has_value(); });
    if (stop.stop_requested()) return OkStatus();
    hello.set_epoch(*epoch_);
    *hello.mutable_nodes() = nodes_;
    nodes_changed_ = false;
    table_.BeginSession(hello, kMaxDetailedHelloBytes);
    if (hello.ByteSizeLong() > kMaxHelloBytes) {
      table_.EndSession();
      return Error(StatusCode::kResourceExhausted,
                   "{} and {} take over {} to describe; share the nodes among several executors",
                   Count(nodes_.nodes_size(), "node"), Count(table_.size(), "run"),
                   HumanBytes(kMaxHelloBytes));
    }
    session_ = {.over = std::stop_source()};
    const std::stop_token over = session_.over.get_token();
    lock.unlock();

    const Duration sent = Uptime();
    const Status status =
        control_plane_.Call(PathOf("Connect"), hello.SerializeAsString(), kPatience, over,
                            [&](std::string_view bytes) { return Receive(bytes, sent); });

    const std::scoped_lock delivering(delivery_mutex_);
    lock.lock();
    EndSession(status.ok() ? Unavailable("the control plane has ended the session") : status);
    linkv1::Orders unfollow = table_.EndSession();
    Status cause = session_.cause;
    lock.unlock();
    if (!unfollow.orders().empty()) runtime_->Obey(std::move(unfollow));
    return cause;
  }

  Status Receive(std::string_view bytes, Duration hello_sent) {
    linkv1::Orders orders;
    RETURN_IF_ERROR(ParseReply(bytes, orders));
    const std::scoped_lock delivering(delivery_mutex_);
    std::unique_lock lock(mutex_);
    if (session_.over.stop_requested()) return absl::CancelledError();
    const bool welcomed = orders.has_welcome();
    if (welcomed) {
      const std::uint64_t term = orders.welcome().term();
      if (term != 0 && term < latest_term_) {
        return FailedPrecondition("it leads in term {}, and term {} has begun since", term,
                                  latest_term_);
      }
      latest_term_ = std::max(latest_term_, term);
      session_.id = orders.welcome().session();
      session_.lease = Duration(orders.welcome().lease_us());
      session_.heartbeat = std::clamp<Duration>(Duration(orders.welcome().heartbeat_us()),
                                                milliseconds(10), std::chrono::hours(1));
      lease_.Renew(hello_sent, session_.lease);
      changed_.notify_all();
    } else if (Uptime() >= lease_.end()) {
      // These may have waited through a suspend, and their jobs may be elsewhere by now.
      return absl::DeadlineExceededError("");
    }
    table_.Sift(orders, Now());
    if (welcomed || table_.HasNews()) news_.notify_one();
    lock.unlock();
    if (welcomed) Announce(OkStatus());
    if (!orders.orders().empty() || !orders.calls().empty()) runtime_->Obey(std::move(orders));
    return OkStatus();
  }

  // On the connecting thread only.
  void Announce(const Status& state) {
    if (std::exchange(announced_, state) == state) return;
    if (state.ok()) {
      LogInfo("connected to the control plane at {} as executor {}",
              options_.control_plane.remote.url, options_.executor);
    } else {
      LogWarning("{} (trying again)", Message(state));
    }
    if (options_.on_state) options_.on_state(state);
  }

  // A report that fails ends its session, and the next Hello then says all that it did.
  void SendReports(const std::stop_token& stop) {
    const std::string path = PathOf("Report");
    std::unique_lock lock(mutex_);
    Duration sent{};
    while (news_.wait(lock, stop, [&] { return session_.id != 0; }) && !stop.stop_requested()) {
      const std::uint64_t session = session_.id;
      const Duration due = lease_.end() - lease_.length() + session_.heartbeat;
      news_.wait_for(lock, stop, due - Uptime(),
                     [&] { return session_.id != session || table_.HasNews() || nodes_changed_; });
      const auto size = std::max<std::int64_t>(std::ssize(table_), nodes_.nodes_size());
      const Duration gather = std::min(kLongestGather, kGatherPerRun * size);
      news_.wait_for(lock, stop, sent + gather - Uptime(), [] { return false; });
      if (session_.id != session) continue;

      linkv1::Reports reports;
      reports.set_session(session);
      table_.TakeNews(reports, kMaxReportsBytes);
      if (std::exchange(nodes_changed_, false)) *reports.mutable_nodes() = nodes_;
      const std::stop_token over = session_.over.get_token();
      const Duration patience = std::max<Duration>(session_.heartbeat * 3, seconds(5));
      lock.unlock();
      sent = Uptime();
      Status status =
          control_plane_.Call(path, reports.SerializeAsString(), patience, over, Discard);
      lock.lock();
      if (session_.id != session) continue;
      if (status.ok()) {
        lease_.Renew(sent, session_.lease);
      } else {
        EndSession(std::move(status));
      }
    }
  }

  void WatchLease(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      StopRunsIfLapsed();
      std::unique_lock lock(mutex_);
      const Duration left = lease_.end() - Uptime();
      changed_.wait_for(
          lock, stop,
          left > Duration::zero() ? std::min(left, kLeaseLookInterval) : kLeaseLookInterval,
          [] { return false; });
    }
  }

  void StopRunsIfLapsed() {
    const std::scoped_lock delivering(delivery_mutex_);
    std::unique_lock lock(mutex_);
    if (Uptime() < lease_.end() || !table_.HasLeasedRuns()) return;
    const Duration length = lease_.length();
    linkv1::Orders orders = table_.Lapse(Now(), length);
    lock.unlock();
    LogError("the lease of {} has passed with no word from the control plane; stopping {}",
             HumanDuration(length), Count(orders.orders_size(), "run"));
    runtime_->Obey(std::move(orders));
  }

  // Makes the call in whichever session there is, until it gets an answer that will stand.
  template <typename Request>
  Status Transfer(std::string_view method, Request& request, const std::stop_token& stop,
                  ControlPlane::OnReply on_reply) {
    std::unique_lock lock(mutex_);
    for (Duration back_off = kFirstBackOff;; back_off = std::min(back_off * 2, kLongestBackOff)) {
      changed_.wait(lock, stop, [&] { return session_.id != 0 && transfers_ < kMaxTransfers; });
      if (stop.stop_requested()) return absl::CancelledError("the transfer was stopped");
      const std::uint64_t session = session_.id;
      const std::stop_token over = session_.over.get_token();
      ++transfers_;
      lock.unlock();

      request.set_session(session);
      Status status;
      {
        std::stop_source either;
        const auto cancel = [&] { either.request_stop(); };
        const std::stop_callback on_stop(stop, cancel);
        const std::stop_callback on_over(over, cancel);
        status = control_plane_.Call(PathOf(method), request.SerializeAsString(), kPatience,
                                     either.get_token(), on_reply);
      }

      lock.lock();
      if (transfers_-- == kMaxTransfers) changed_.notify_all();
      if (status.ok() || (!MayPass(status) && session_.id == session)) return status;
      changed_.wait_for(lock, stop, Jittered(back_off), [&] { return session_.id != session; });
    }
  }

  const UplinkOptions options_;
  const std::uint64_t instance_ = RandomSeed();
  std::uint64_t hellos_ = 0;  // The connecting thread's.
  ControlPlane control_plane_;
  Runtime* runtime_ = nullptr;
  std::optional<Status> announced_;

  // Held from sifting orders until they are obeyed, so that no STOP overtakes its START. It is
  // taken before mutex_, and never by a call from the runtime.
  std::mutex delivery_mutex_;

  std::mutex mutex_;
  std::condition_variable_any changed_;  // The epoch, the session, or room for a transfer.
  std::condition_variable_any news_;
  std::optional<std::string> epoch_;
  linkv1::Nodes nodes_;
  bool nodes_changed_ = false;
  RunTable table_;
  Lease lease_;
  Session session_;
  std::uint64_t latest_term_ = 0;
  int transfers_ = 0;

  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<GrpcUplink> GrpcUplink::Create(UplinkOptions options) {
  return std::make_unique<Link>(std::move(options));
}

}  // namespace armada
