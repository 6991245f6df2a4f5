#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace google::protobuf {
class FieldDescriptor;
class MethodDescriptor;
}  // namespace google::protobuf

namespace armada {

// A route to a gRPC method. The pattern's {names} are text fields of the request. Its other fields
// come from the body if the route has one, and else from the query.
struct RestEndpoint {
  std::string_view verb;
  std::string_view pattern;
  std::string_view rpc;  // As Router has it.
  std::string_view summary;

  bool has_body() const { return verb == "POST" || verb == "PUT"; }
  // Its messages must be linked into the program, as they are by its handler.
  const google::protobuf::MethodDescriptor& method() const;
};

std::span<const RestEndpoint> Endpoints();

// From a field of the request down to one of its scalars.
using FieldPath = std::vector<const google::protobuf::FieldDescriptor*>;

// What the query can set, as in ?mostRecentForJob.jobId=ID.
std::vector<FieldPath> QueryFieldsOf(const RestEndpoint& endpoint);

}  // namespace armada
