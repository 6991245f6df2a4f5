#pragma once

// Methods by name, as exchanges of serialised messages. Handlers know nothing of the transport, and
// transports nothing of who may do what.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <google/protobuf/message.h>

#include "core/base/ids.h"
#include "core/base/status.h"
#include "daemon/auth/principal.h"
#include "daemon/notify/notifier.h"

namespace armada {

// Of one request, once decompressed.
inline constexpr std::size_t kMaxRequestBytes = std::size_t{16} << 20U;

inline constexpr const char* kRelayHeader = "armadad-relay-bin";

// What a transport knows of the other end.
struct Peer {
  bool local = false;             // On the Unix socket, and so our own user.
  std::string authorization;      // The header's value.
  std::optional<Id> waiting_run;  // The run that the client says it is part of.
  std::string address;            // For people to read. Empty if it is local.
  std::string relay;              // What another replica says of a call that it passes on.
  std::string local_user;         // If the socket was that replica's.
};

struct Caller : Principal {
  bool local = false;
  std::string address;
};

// Serialised messages, in order.
using Replies = std::vector<std::string>;

// The replies of one call, made only as fast as the client takes them. So a slow client costs no
// buffer, and one that waits costs no thread. Calls may block for a commit, and never overlap.
class ReplyStream {
 public:
  enum class Flow : std::uint8_t {
    kMore,  // Ask again once these are sent.
    kIdle,  // Ask again once the call's waker has been used.
    kDone,
    kNextRequest,  // These answer one request, and the client may send another.
  };

  virtual ~ReplyStream() = default;

  // Adds a bounded number of replies.
  virtual StatusOr<Flow> Produce(Replies& replies) = 0;

  // What an idle stream waits for.
  struct Awaited {
    std::vector<std::uint64_t> jobs;  // Their numbers, in order.
    bool open_ended = true;           // It may go on waiting when these have ended.
  };
  virtual Awaited FindAwaited() { return {}; }
};

using OpenedStream = StatusOr<std::unique_ptr<ReplyStream>>;

// A stream of replies that are already made.
std::unique_ptr<ReplyStream> StreamOf(Replies replies,
                                      ReplyStream::Flow then = ReplyStream::Flow::kDone);

// Takes one request of a call. Returns the stream of replies, or null to ask for another request.
using Receiver = std::function<OpenedStream(std::string_view request)>;

// Stands before every method, on every transport. Thread-safe, and it may block.
class Guard {
 public:
  virtual ~Guard() = default;

  // Before any request is read.
  virtual StatusOr<Caller> Admit(const std::string& path, const Peer& peer) = 0;
  // Before each request is handled. It may narrow `request` to what is the caller's.
  virtual Status Authorize(const std::string& path, const Caller& caller,
                           google::protobuf::Message& request) = 0;
};

// Stands before the guard where there are replicas, and decides which of them serves a call.
// Thread-safe.
class Dispatcher {
 public:
  virtual ~Dispatcher() = default;

  // Who is really calling, if `peer` is a replica that passes a call on.
  virtual StatusOr<Peer> Identify(const std::string& path, const Peer& peer) = 0;
  // `here` would serve the call on this replica.
  virtual Receiver Dispatch(const std::string& path, const Peer& peer, const Waker& waker,
                            Receiver here) = 0;

  // Why this replica cannot serve, or cannot `as_leader`.
  virtual Status Readiness(bool as_leader) = 0;
  virtual Subscription WatchReadiness(Waker waker) = 0;
};

// Thread-safe once all methods are added.
class Router {
 public:
  // As a Receiver, for a request that is parsed and authorised.
  using Handler = std::function<OpenedStream(const google::protobuf::Message& request)>;
  using Method = std::function<Handler(const Caller&, const Waker&)>;
  // Called when a call first goes idle. What it returns is kept until the call ends.
  using WaitHook = std::function<Subscription(const Peer&, ReplyStream&)>;

  explicit Router(Guard& guard) : guard_(guard) {}

  // `prototype` is the default instance of the method's request.
  void Add(const std::string& path, const google::protobuf::Message& prototype, Method method);

  // `open` takes (const Caller&, const Request&, const Waker&) and returns an OpenedStream.
  template <typename Request, typename Open>
  void AddStream(const std::string& path, const Open& open) {
    AddOpener(path, Request::default_instance(),
              [open](const Caller& caller, const google::protobuf::Message& request,
                     const Waker& waker) -> OpenedStream {
                return open(caller, static_cast<const Request&>(request), waker);
              });
  }

  // `handle` takes (const Caller&, const Request&) and returns a StatusOr of a message.
  template <typename Request, typename Handle>
  void AddUnary(const std::string& path, const Handle& handle) {
    AddOpener(path, Request::default_instance(),
              [handle](const Caller& caller, const google::protobuf::Message& request,
                       const Waker&) -> OpenedStream {
                ASSIGN_OR_RETURN(const auto reply,
                                 handle(caller, static_cast<const Request&>(request)));
                return StreamOf({reply.SerializeAsString()});
              });
  }

  void SetWaitHook(WaitHook hook) { wait_hook_ = std::move(hook); }

  void SetDispatcher(Dispatcher& dispatcher) { dispatcher_ = &dispatcher; }
  Dispatcher* dispatcher() const { return dispatcher_; }  // May be null.

  // Over the network, clients are then served Armada's API alone. Executors can still join.
  void HideExtensions() { extensions_hidden_ = true; }

  // Each as "/package.Service/Method", in order.
  std::vector<std::string> Paths() const;

  // Authenticates the peer, which may block. The receiver refuses a malformed request, one of our
  // own that has fields from a later version, and one that the caller has no right to make.
  StatusOr<Receiver> Open(const std::string& path, const Peer& peer, const Waker& waker) const;
  Subscription OnWait(const Peer& peer, ReplyStream& stream) const;

 private:
  using Opener =
      std::function<OpenedStream(const Caller&, const google::protobuf::Message&, const Waker&)>;
  struct Entry {
    const google::protobuf::Message* prototype;
    Method method;
  };

  StatusOr<Receiver> OpenHere(const std::string& path, const Peer& peer, const Waker& waker) const;
  void AddOpener(const std::string& path, const google::protobuf::Message& prototype, Opener open);

  Guard& guard_;
  Dispatcher* dispatcher_ = nullptr;
  std::map<std::string, Entry> methods_;
  WaitHook wait_hook_;
  bool extensions_hidden_ = false;
};

}  // namespace armada
