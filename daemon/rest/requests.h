#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "daemon/http/message.h"
#include "daemon/rest/endpoints.h"

namespace google::protobuf {
class Descriptor;
class Message;
}  // namespace google::protobuf

namespace armada {

std::unique_ptr<google::protobuf::Message> NewMessage(const google::protobuf::Descriptor& type);

// The method's request, serialised. The path wins over the body. Adds a warning for what it
// ignores.
StatusOr<std::string> ReadRequest(const RestEndpoint& endpoint, const HttpRequest& request,
                                  std::string body, std::vector<std::string>& warnings);

}  // namespace armada
