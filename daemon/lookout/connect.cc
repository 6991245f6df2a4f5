#include "daemon/lookout/connect.h"

#include <algorithm>
#include <utility>

#include <google/protobuf/descriptor.h>

#include "core/api/codec/emit.h"
#include "core/base/text.h"

namespace armada {
namespace {

constexpr const char* kUnaryType = "application/proto";
constexpr const char* kStreamType = "application/connect+proto";
constexpr std::size_t kEnvelopeBytes = 5;
constexpr char kEndOfStream = 2;

std::string ErrorJson(const Status& status) {
  const std::string code =
      absl::IsCancelled(status) ? "canceled" : Lower(absl::StatusCodeToString(status.code()));
  return fmt::format(R"({{"code":"{}","message":{}}})", code, JsonString(Message(status)));
}

void AppendEnvelope(char flags, std::string_view payload, std::string& out) {
  out += flags;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) out += static_cast<char>(payload.size() >> shift);
  out += payload;
}

std::string EndOfStream(const Status& status) {
  std::string end;
  AppendEnvelope(kEndOfStream, status.ok() ? "{}" : R"({"error":)" + ErrorJson(status) + "}", end);
  return end;
}

class EnvelopeStream final : public HttpStream {
 public:
  explicit EnvelopeStream(std::unique_ptr<ReplyStream> source) : source_(std::move(source)) {}

  ReplyStream::Flow Produce(std::string& text) override {
    Replies replies;
    const StatusOr<ReplyStream::Flow> flow = source_->Produce(replies);
    for (const std::string& reply : replies) AppendEnvelope(0, reply, text);
    if (flow.ok() && *flow != ReplyStream::Flow::kDone) return *flow;
    text += EndOfStream(flow.status());
    return ReplyStream::Flow::kDone;
  }

  std::string Abort(const Status& why) override { return EndOfStream(why); }

 private:
  const std::unique_ptr<ReplyStream> source_;
};

HttpResponse StreamFailure(const Status& status) {
  return {.content_type = kStreamType, .body = EndOfStream(status)};
}

HttpResponse AnswerStream(const Receiver& receiver, std::string_view body) {
  std::string expected;
  AppendEnvelope(0, body.substr(std::min(body.size(), kEnvelopeBytes)), expected);
  if (expected != body) {
    return StreamFailure(InvalidArgument("send one message, in an envelope and not compressed"));
  }
  OpenedStream source = receiver(body.substr(kEnvelopeBytes));
  if (!source.ok()) return StreamFailure(source.status());
  return {.content_type = kStreamType,
          .stream = std::make_unique<EnvelopeStream>(*std::move(source))};
}

HttpResponse AnswerUnary(const Receiver& receiver, std::string_view body) {
  const OpenedStream source = receiver(body);
  Replies replies;
  const Status status = source.ok() ? (*source)->Produce(replies).status() : source.status();
  if (!status.ok()) return ConnectError(status);
  HttpResponse response{.content_type = kUnaryType, .body = std::move(replies.at(0))};
  response.chunked = response.body.empty();  // Or it would have no type.
  return response;
}

}  // namespace

HttpAdmission AdmitConnectCall(const Router& router, const std::string& path, const Peer& peer,
                               const HttpRequest& request, const Waker& waker) {
  std::string name = path.substr(1);
  std::ranges::replace(name, '/', '.');
  const bool streams = google::protobuf::DescriptorPool::generated_pool()
                           ->FindMethodByName(name)
                           ->server_streaming();
  // No form and no page of another site can send these types unasked.
  if (const char* type = streams ? kStreamType : kUnaryType;
      request.Header("content-type") != type) {
    return HttpError(415, InvalidArgument("send this method {}", type));
  }
  StatusOr<Receiver> receiver = router.Open(path, peer, waker);
  if (!receiver.ok()) {
    return streams ? StreamFailure(receiver.status()) : ConnectError(receiver.status());
  }
  return HttpResponder([streams, open = *std::move(receiver)](const std::string& body) {
    return streams ? AnswerStream(open, body) : AnswerUnary(open, body);
  });
}

HttpResponse ConnectError(const Status& status) {
  return {.status = HttpStatusOf(status.code()).number, .body = ErrorJson(status)};
}

}  // namespace armada
