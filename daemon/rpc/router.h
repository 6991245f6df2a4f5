#pragma once

// Methods by name, as exchanges of serialised messages. Handlers know nothing of the transport.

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
#include "daemon/notify/notifier.h"

namespace armada {

struct Caller {
  std::string user;
  bool local = false;             // On the Unix socket, and so our own user.
  std::optional<Id> waiting_run;  // The run that the client says it is part of.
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
std::unique_ptr<ReplyStream> StreamOf(Replies replies);

// Takes one request of a call. Returns the stream of replies, or null to ask for another request.
using Receiver = std::function<OpenedStream(std::string_view request)>;

// Refuses a malformed message, and one of our own that has fields from a later version.
Status ParseRequest(std::string_view bytes, google::protobuf::Message& message);

// Thread-safe once all methods are added.
class Router {
 public:
  using Method = std::function<Receiver(const Caller&, const Waker&)>;
  // Called when a call first goes idle. What it returns is kept until the call ends.
  using WaitHook = std::function<Subscription(const Caller&, ReplyStream&)>;

  void Add(const std::string& path, Method method);

  // `open` takes (const Caller&, const Request&, const Waker&) and returns an OpenedStream.
  template <typename Request, typename Open>
  void AddStream(const std::string& path, const Open& open) {
    Add(path, [open](const Caller& caller, const Waker& waker) -> Receiver {
      return [open, caller, waker](std::string_view bytes) -> OpenedStream {
        Request request;
        RETURN_IF_ERROR(ParseRequest(bytes, request));
        return open(caller, request, waker);
      };
    });
  }

  // `handle` takes (const Caller&, const Request&) and returns a StatusOr of a message.
  template <typename Request, typename Handle>
  void AddUnary(const std::string& path, const Handle& handle) {
    AddStream<Request>(
        path, [handle](const Caller& caller, const Request& request, const Waker&) -> OpenedStream {
          ASSIGN_OR_RETURN(const auto reply, handle(caller, request));
          return StreamOf({reply.SerializeAsString()});
        });
  }

  void SetWaitHook(WaitHook hook) { wait_hook_ = std::move(hook); }

  StatusOr<Receiver> Open(const std::string& path, const Caller& caller, const Waker& waker) const;
  Subscription OnWait(const Caller& caller, ReplyStream& stream) const;

 private:
  std::map<std::string, Method> methods_;
  WaitHook wait_hook_;
};

}  // namespace armada
