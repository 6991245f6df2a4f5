#include "daemon/rpc/router.h"

#include <absl/strings/str_replace.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/unknown_field_set.h>

#include "core/base/check.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

namespace pb = google::protobuf;

class ReadyStream final : public ReplyStream {
 public:
  ReadyStream(Replies replies, Flow then) : replies_(std::move(replies)), then_(then) {}

  StatusOr<Flow> Produce(Replies& replies) override {
    replies = std::exchange(replies_, {});
    return then_;
  }

 private:
  Replies replies_;
  Flow then_;
};

bool HasUnknownFields(const pb::Message& message) {
  const pb::Reflection& reflection = *message.GetReflection();
  if (!reflection.GetUnknownFields(message).empty()) return true;
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      if (HasUnknownFields(reflection.GetMessage(message, field))) return true;
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      if (HasUnknownFields(reflection.GetRepeatedMessage(message, field, i))) return true;
    }
  }
  return false;
}

Status ParseRequest(std::string_view bytes, pb::Message& message) {
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    // A client knows the messages of armadad/unparsed.proto by Armada's names.
    return InvalidArgument("the request is not a valid {}; its text fields must be UTF-8",
                           absl::StrReplaceAll(message.GetTypeName(), {{".unparsed.", "."}}));
  }
  if (message.GetTypeName().starts_with("armadad.") && HasUnknownFields(message)) {
    return Error(StatusCode::kUnimplemented,
                 "the request has an option that armadad {} does not know", Version());
  }
  return OkStatus();
}

}  // namespace

std::unique_ptr<ReplyStream> StreamOf(Replies replies, ReplyStream::Flow then) {
  return std::make_unique<ReadyStream>(std::move(replies), then);
}

void Router::Add(const std::string& path, const pb::Message& prototype, Method method) {
  CHECK(methods_.emplace(path, Entry{&prototype, std::move(method)}).second, "{} is added twice",
        path);
}

void Router::AddOpener(const std::string& path, const pb::Message& prototype, Opener open) {
  Add(path, prototype,
      [open = std::move(open)](const Caller& caller, const Waker& waker) -> Handler {
        return [&open, caller, waker](const pb::Message& request) {
          return open(caller, request, waker);
        };
      });
}

std::vector<std::string> Router::Paths() const {
  std::vector<std::string> paths;
  paths.reserve(methods_.size());
  for (const auto& [path, entry] : methods_) paths.push_back(path);
  return paths;
}

StatusOr<Receiver> Router::Open(const std::string& path, const Peer& peer,
                                const Waker& waker) const {
  if (dispatcher_ == nullptr) return OpenHere(path, peer, waker);
  ASSIGN_OR_RETURN(const Peer origin, dispatcher_->Identify(path, peer));
  ASSIGN_OR_RETURN(Receiver here, OpenHere(path, origin, waker));
  return dispatcher_->Dispatch(path, origin, waker, std::move(here));
}

StatusOr<Receiver> Router::OpenHere(const std::string& path, const Peer& peer,
                                    const Waker& waker) const {
  const auto found = methods_.find(path);
  const bool hidden = extensions_hidden_ && !peer.local && path.starts_with("/armadad.v1.") &&
                      !path.starts_with("/armadad.v1.Joining/");
  if (found == methods_.end() || hidden) {
    return Error(StatusCode::kUnimplemented, "armadad {} does not serve {}", Version(),
                 Excerpt(path, 200));
  }
  ASSIGN_OR_RETURN(const Caller caller, guard_.Admit(path, peer));
  return [this, found, caller,
          handler = found->second.method(caller, waker)](std::string_view bytes) -> OpenedStream {
    pb::Arena arena;
    pb::Message* const request = found->second.prototype->New(&arena);
    RETURN_IF_ERROR(ParseRequest(bytes, *request));
    RETURN_IF_ERROR(guard_.Authorize(found->first, caller, *request));
    return handler(*request);
  };
}

Subscription Router::OnWait(const Peer& peer, ReplyStream& stream) const {
  return wait_hook_ ? wait_hook_(peer, stream) : nullptr;
}

}  // namespace armada
