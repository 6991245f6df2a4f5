#include "daemon/rpc/router.h"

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
  explicit ReadyStream(Replies replies) : replies_(std::move(replies)) {}

  StatusOr<Flow> Produce(Replies& replies) override {
    replies = std::move(replies_);
    return Flow::kDone;
  }

 private:
  Replies replies_;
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

}  // namespace

std::unique_ptr<ReplyStream> StreamOf(Replies replies) {
  return std::make_unique<ReadyStream>(std::move(replies));
}

Status ParseRequest(std::string_view bytes, pb::Message& message) {
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return InvalidArgument("the request is not a valid {}; its text fields must be UTF-8",
                           message.GetTypeName());
  }
  if (message.GetTypeName().starts_with("armadad.") && HasUnknownFields(message)) {
    return Error(StatusCode::kUnimplemented,
                 "the request has an option that armadad {} does not know", Version());
  }
  return OkStatus();
}

void Router::Add(const std::string& path, Method method) {
  CHECK(methods_.emplace(path, std::move(method)).second, "{} is added twice", path);
}

StatusOr<Receiver> Router::Open(const std::string& path, const Caller& caller,
                                const Waker& waker) const {
  const auto method = methods_.find(path);
  if (method != methods_.end()) return method->second(caller, waker);
  return Error(StatusCode::kUnimplemented, "armadad {} does not serve {}", Version(),
               Excerpt(path, 200));
}

Subscription Router::OnWait(const Caller& caller, ReplyStream& stream) const {
  return wait_hook_ ? wait_hook_(caller, stream) : nullptr;
}

}  // namespace armada
