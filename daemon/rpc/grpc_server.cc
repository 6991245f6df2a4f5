// This uses a completion queue of its own, not gRPC's callback API: in gRPC 1.51 the threads behind
// that API wake every second and then sleep for 100 ms, which delays calls to an idle daemon.

#include "daemon/rpc/grpc_server.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_replace.h>
#include <grpc/grpc.h>
#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include "core/base/text.h"
#include "core/os/sockets.h"
#include "daemon/logging/logging.h"
#include "daemon/rpc/gzip.h"
#include "daemon/rpc/listening.h"
#include "daemon/rpc/socket_listener.h"

namespace armada {
namespace {

constexpr std::size_t kMaxThreads = 64;
constexpr std::size_t kMaxCalls = 20'000;
constexpr std::size_t kCallsKeptForSocket = 1000;
constexpr std::size_t kMaxErrorBytes = 2000;  // Errors travel in a header, and clients cap those.
constexpr auto kDrainTime = std::chrono::seconds(2);

using Flow = ReplyStream::Flow;
using Continuation = std::function<void(bool ok)>;  // What a completion queue's tag points to.

class Call;

// What all calls share.
struct Hub {
  const Router& router;
  const Duration request_timeout;
  grpc::AsyncGenericService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;

  std::mutex mutex;
  std::condition_variable call_ended;
  absl::flat_hash_set<Call*> calls;  // Includes the one that waits for a client.
  bool closing = false;
  bool closed = false;
};

// One call, from before it arrives until gRPC is done with it. It has one step outstanding at a
// time, or none while it is parked, and deletes itself.
class Call {
 public:
  static void Expect(Hub& hub) {
    const std::scoped_lock lock(hub.mutex);
    if (hub.closed) return;
    auto* call = new Call(hub);
    hub.calls.insert(call);
    call->context_.AsyncNotifyWhenDone(&call->on_done_);
    hub.service.RequestCall(&call->context_, &call->stream_, hub.queue.get(), hub.queue.get(),
                            call->Then(&Call::OnArrival));
  }

  void Wake() {
    const std::scoped_lock lock(mutex_);
    woken_ = true;
    if (std::exchange(parked_, false)) {
      alarm_.Set(hub_.queue.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), Then(&Call::OnReady));
    }
  }

 private:
  explicit Call(Hub& hub) : hub_(hub) {}

  void* Then(void (Call::*step)(bool)) {
    next_step_ = step;
    return &on_step_;
  }

  void OnArrival(bool ok) {
    if (!ok) return Delete();  // gRPC never reports a call that did not arrive as done.
    Expect(hub_);
    const std::string address = context_.peer();  // As in ipv4:10.0.0.7:41234.
    peer_.local = address.starts_with("fd:");
    if (!peer_.local) {
      peer_.address =
          absl::StrReplaceAll(address.substr(address.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}});
    }
    const auto& headers = context_.client_metadata();
    if (const auto given = headers.find("authorization"); given != headers.end()) {
      peer_.authorization.assign(given->second.data(), given->second.size());
    }
    if (const auto relay = headers.find(kRelayHeader); relay != headers.end()) {
      peer_.relay.assign(relay->second.data(), relay->second.size());
    }
    if (const auto run = headers.find("armadad-waiting-run"); run != headers.end()) {
      peer_.waiting_run = Id::FromUuid({run->second.data(), run->second.size()});
    }

    StatusOr<Receiver> receiver = Open();
    if (!receiver.ok()) return Finish(receiver.status());
    receiver_ = *std::move(receiver);
    ReadInTime();
  }

  StatusOr<Receiver> Open() {
    const std::size_t limit = kMaxCalls - (peer_.local ? 0 : kCallsKeptForSocket);
    if (const std::scoped_lock lock(hub_.mutex); hub_.calls.size() > limit) {
      return Unavailable("the daemon has {} calls open, which is its limit", limit);
    }
    return hub_.router.Open(context_.method(), peer_, [this] { Wake(); });
  }

  // Our own user may take any time, as when stopped in a shell.
  void ReadInTime() {
    if (!peer_.local) {
      const std::scoped_lock lock(mutex_);
      read_by_ = std::chrono::system_clock::now() + hub_.request_timeout;
      if (!timer_set_) SetTimer();
    }
    stream_.Read(&request_, Then(&Call::OnRequest));
  }

  // With mutex_ held.
  void SetTimer() {
    timer_set_ = true;
    ++references_;
    timer_.Set(hub_.queue.get(), *read_by_, &on_timer_);
  }

  void OnTimer() {
    if (const std::scoped_lock lock(mutex_); !read_by_) {
      timer_set_ = false;
    } else if (std::chrono::system_clock::now() < *read_by_) {
      SetTimer();
    } else {
      // This ends the read too.
      timed_out_ = true;
      const std::string message =
          fmt::format("the request did not arrive within {}; send it faster, or in smaller parts",
                      HumanDuration(hub_.request_timeout));
      return stream_.Finish({grpc::StatusCode::DEADLINE_EXCEEDED, message}, &on_timed_out_);
    }
    Release();
  }

  void OnRequest(bool ok) {
    if (!EndRead()) return OnFinished(false);
    if (!ok && flow_ == Flow::kNextRequest) return Finish(OkStatus());
    OpenedStream opened = Receive(ok);
    if (!opened.ok()) return Finish(opened.status());
    if (*opened == nullptr) return ReadInTime();
    replies_source_ = *std::move(opened);
    flow_ = Flow::kMore;
    OnReady(true);
  }

  // False if it was too late.
  bool EndRead() {
    const std::scoped_lock lock(mutex_);
    read_by_.reset();
    return !timed_out_;
  }

  OpenedStream Receive(bool arrived) {
    grpc::Slice slice;
    if (!arrived || !request_.DumpToSingleSlice(&slice).ok()) {
      return InvalidArgument("the request ended before its last message");
    }
    request_.Clear();
    const std::string_view bytes(reinterpret_cast<const char*>(slice.begin()), slice.size());
    if (!IsGzip(bytes)) return receiver_(bytes);
    ASSIGN_OR_RETURN(const std::string unpacked, GunzipRequest(bytes));
    return receiver_(unpacked);
  }

  // Sends the next reply, making more if need be.
  void OnReady(bool ok) {
    while (ok && sent_ == replies_.size()) {
      if (flow_ == Flow::kDone) return Finish(OkStatus());
      if (flow_ == Flow::kNextRequest) return stream_.Read(&request_, Then(&Call::OnRequest));
      if (flow_ == Flow::kIdle && !ShouldLookAgain()) return;
      if (!BeginLook()) break;
      replies_.clear();
      sent_ = 0;
      const StatusOr<Flow> flow = replies_source_->Produce(replies_);
      if (!flow.ok()) return Finish(flow.status());
      flow_ = *flow;
      if (flow_ != Flow::kNextRequest) receiver_ = nullptr;  // It may hold a whole submit.
    }
    if (!ok || sent_ == replies_.size()) return Finish(absl::CancelledError());

    const grpc::Slice slice(replies_[sent_]);
    replies_[sent_++] = {};
    const grpc::ByteBuffer reply(&slice, 1);
    if (sent_ == replies_.size() && flow_ == Flow::kDone) {
      stream_.WriteAndFinish(reply, {}, grpc::Status::OK, Then(&Call::OnFinished));
    } else {
      // One look's replies share a system call. gRPC would hold back the headers for ever, though.
      grpc::WriteOptions options;
      if (std::exchange(has_replied_, true) && sent_ < replies_.size()) options.set_buffer_hint();
      stream_.Write(reply, options, Then(&Call::OnReady));
    }
  }

  // False if the client has gone. A wake from now on is for the next look.
  bool BeginLook() {
    const std::scoped_lock lock(mutex_);
    woken_ = false;
    return !done_;
  }

  // False if the call was parked or finished instead, after which `this` must not be touched.
  bool ShouldLookAgain() {
    if (!std::exchange(has_waited_, true)) wait_ = hub_.router.OnWait(peer_, *replies_source_);
    {
      const std::scoped_lock lock(hub_.mutex, mutex_);
      if (woken_) return true;
      parked_ = !hub_.closing;
      if (parked_) return false;
    }
    Finish(Unavailable("the daemon is stopping"));
    return false;
  }

  void Finish(const Status& status) {
    stream_.Finish(
        {static_cast<grpc::StatusCode>(status.code()), Excerpt(Message(status), kMaxErrorBytes)},
        Then(&Call::OnFinished));
  }

  void OnFinished(bool) {
    replies_source_.reset();  // Ends its subscriptions, which hold our waker.
    receiver_ = nullptr;
    wait_.reset();
    if (const std::scoped_lock lock(mutex_); timer_set_) timer_.Cancel();
    Release();
  }

  void OnDone() {
    {
      const std::scoped_lock lock(mutex_);
      done_ = true;
    }
    Wake();
    Release();
  }

  void Release() {
    if (std::unique_lock lock(mutex_); --references_ > 0) return;
    Delete();
  }

  void Delete() {
    // Under the lock, so that the server neither wakes us nor goes away meanwhile.
    const std::scoped_lock lock(hub_.mutex);
    hub_.calls.erase(this);
    hub_.call_ended.notify_all();
    delete this;
  }

  Hub& hub_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::Alarm alarm_;
  grpc::Alarm timer_;
  void (Call::*next_step_)(bool) = nullptr;
  Continuation on_step_ = [this](bool ok) { (this->*next_step_)(ok); };
  Continuation on_done_ = [this](bool) { OnDone(); };
  Continuation on_timer_ = [this](bool) { OnTimer(); };
  Continuation on_timed_out_ = [this](bool) { Release(); };

  Peer peer_;
  grpc::ByteBuffer request_;
  Receiver receiver_;
  std::unique_ptr<ReplyStream> replies_source_;
  Replies replies_;
  std::size_t sent_ = 0;
  Flow flow_ = Flow::kMore;
  bool has_waited_ = false;
  bool has_replied_ = false;
  Subscription wait_;

  std::mutex mutex_;
  bool woken_ = false;
  bool parked_ = false;
  bool done_ = false;
  std::optional<std::chrono::system_clock::time_point>
      read_by_;  // While a timed read is under way.
  bool timer_set_ = false;
  bool timed_out_ = false;
  int references_ = 2;  // The steps, gRPC's notice that it is done, and the timer if it is set.
};

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const Port& port) {
  if (!port.tls) return grpc::InsecureServerCredentials();
  namespace tls = grpc::experimental;
  constexpr unsigned kLookIntervalSeconds = 5;
  tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
      port.tls->key, port.tls->certificate, kLookIntervalSeconds));
  options.watch_identity_key_cert_pairs();
  options.set_cert_request_type(GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  return tls::TlsServerCredentials(options);
}

void Configure(grpc::ServerBuilder& builder, const Port& port) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(kMaxRequestBytes));
  // gRPC would inflate a request without bound, so we do it. Armada's server takes only gzip too.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                             static_cast<int>(port.request_timeout / std::chrono::milliseconds(1)));
  // A token that lists many groups passes the default of 8 KiB.
  builder.AddChannelArgument(GRPC_ARG_MAX_METADATA_SIZE, 64 << 10);
  // Clients ping during long waits, to notice a dead connection, and Armada's also between calls.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
}

class Server final : public GrpcServer {
 public:
  Server(const Router& router, const Port& port) : hub_{router, port.request_timeout} {}

  Status Listen(Fd socket, const Port& port) {
    grpc::ServerBuilder builder;
    builder.RegisterAsyncGenericService(&hub_.service);
    Configure(builder, port);
    Listening listening;
    if (!port.address.empty()) {
      ASSIGN_OR_RETURN(listening, ListenAtPort(port));
      using Type = grpc::ServerBuilder::experimental_type::ExternalConnectionType;
      acceptor_ =
          builder.experimental().AddExternalConnectionAcceptor(Type::FROM_FD, CredentialsOf(port));
    }
    hub_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return Unavailable("gRPC cannot serve; the daemon's log says why");
    tcp_address_ = std::move(listening.address);

    Call::Expect(hub_);
    const std::scoped_lock lock(threads_mutex_);
    AddThread();
    const int own = socket.get();
    listening.sockets.push_back(std::move(socket));
    listener_.emplace(std::move(listening.sockets), [this, own](const Fd& from, Fd connection) {
      from.get() == own ? AdmitLocal(std::move(connection))
                        : AdmitRemote(from, std::move(connection));
    });
    return OkStatus();
  }

  ~Server() override {
    listener_.reset();
    if (server_ != nullptr) EndCalls();
    if (hub_.queue == nullptr) return;
    hub_.queue->Shutdown();
    std::vector<std::jthread> threads;
    {
      const std::scoped_lock lock(threads_mutex_);
      stopped_ = true;
      threads = std::move(threads_);
    }
    if (threads.empty()) Work();  // A queue must be drained even if nothing was served.
  }

  const std::string& tcp_address() const override { return tcp_address_; }

 private:
  // Our own user alone: whoever can submit can run code.
  void AdmitLocal(Fd connection) {
    const uid_t uid = PeerOf(connection.get()).uid;
    if (uid != geteuid()) return LogWarning("refused a connection from uid {}", uid);
    grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  }

  void AdmitRemote(const Fd& listening, Fd connection) {
    if (IsAmongLastFiles(connection.get())) {
      if (std::exchange(turned_away_, true)) return;
      return LogWarning("turning connections away for lack of files; raise `ulimit -Hn`");
    }
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters{
        .listener_fd = listening.get(), .fd = connection.Release()};
    acceptor_->HandleNewConnection(&parameters);
  }

  void EndCalls() {
    std::unique_lock lock(hub_.mutex);
    hub_.closing = true;
    for (Call* call : hub_.calls) call->Wake();
    hub_.call_ended.wait_for(lock, kDrainTime, [&] { return hub_.calls.size() <= 1; });
    hub_.closed = true;
    lock.unlock();
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(50));
    lock.lock();
    hub_.call_ended.wait(lock, [&] { return hub_.calls.empty(); });
  }

  void AddThread() {
    ++idle_threads_;
    threads_.emplace_back([this] { Work(); });
  }

  // Handlers run where their event arrives. As one may block, another thread is kept polling.
  void Work() {
    void* tag = nullptr;
    for (bool ok = false; hub_.queue->Next(&tag, &ok);) {
      if (const std::scoped_lock lock(threads_mutex_);
          --idle_threads_ == 0 && !stopped_ && threads_.size() < kMaxThreads) {
        AddThread();
      }
      // A copy, since the step may delete the call that holds it.
      Continuation (*static_cast<Continuation*>(tag))(ok);
      const std::scoped_lock lock(threads_mutex_);
      ++idle_threads_;
    }
  }

  Hub hub_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::string tcp_address_;
  bool turned_away_ = false;
  std::optional<SocketListener> listener_;

  std::mutex threads_mutex_;
  std::vector<std::jthread> threads_;
  int idle_threads_ = 0;
  bool stopped_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Router& router, Options options) {
  // Never undone: after a large reply, shutting gRPC down waits ten seconds for an idle poller.
  grpc_init();
  auto server = std::make_unique<Server>(router, options.port);
  RETURN_IF_ERROR(server->Listen(std::move(options.socket), options.port));
  return server;
}

}  // namespace armada
