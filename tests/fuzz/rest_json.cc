// The first line is a request's target, and the rest its body, for each route of api.Submit.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "core/api/codec/encode.h"
#include "core/api/proto/armada/submit.pb.h"
#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/http/url.h"
#include "daemon/rest/requests.h"
#include "target.h"

namespace armada {

void Fuzz(std::string_view input) {
  const std::size_t end = std::min(input.find('\n'), input.size());
  const StatusOr<HttpTarget> target = ParseTarget(input.substr(0, end));
  if (!target.ok()) return;
  ParseAuthority(target->authority);
  const HttpRequest request{.path = target->path, .query = target->query};
  // Naming it is what links its messages in.
  static const std::string service =
      api::JobSubmitRequest::descriptor()->file()->service(0)->full_name();
  for (const RestEndpoint& endpoint : Endpoints()) {
    if (!endpoint.rpc.substr(1).starts_with(service + "/")) continue;
    std::vector<std::string> warnings;
    const StatusOr<std::string> bytes =
        ReadRequest(endpoint, request, std::string(input.substr(end)), warnings);
    if (!bytes.ok()) continue;
    const auto message = NewMessage(*endpoint.method().input_type());
    CHECK(message->ParseFromString(*bytes), "{} gets what it cannot read", endpoint.rpc);
    CHECK(IsUtf8(ToJson(*message)), "it cannot be shown");
  }
}

}  // namespace armada
