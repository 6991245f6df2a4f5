#include "daemon/rpc/standard_services.h"

#include <algorithm>
#include <set>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "core/base/text.h"
#include "daemon/rpc/health.pb.h"
#include "daemon/rpc/reflection.pb.h"

namespace armada {
namespace {

namespace pb = google::protobuf;
using Flow = ReplyStream::Flow;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

std::set<std::string> Services(const Router& router) {
  std::set<std::string> names;
  for (const std::string& path : router.Paths()) names.insert(path.substr(1, path.rfind('/') - 1));
  return names;
}

HealthCheckResponse HealthOf(const Router& router, const std::string& service) {
  HealthCheckResponse response;
  const bool as_leader = service == "leader";
  if (!service.empty() && !as_leader && !Services(router).contains(service)) {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else if (router.dispatcher() == nullptr || router.dispatcher()->Readiness(as_leader).ok()) {
    response.set_status(HealthCheckResponse::SERVING);
  } else {
    response.set_status(HealthCheckResponse::NOT_SERVING);
  }
  return response;
}

// Sends each change, until the daemon stops.
class HealthStream final : public ReplyStream {
 public:
  HealthStream(const Router& router, std::string service, const Waker& waker)
      : router_(router),
        service_(std::move(service)),
        watch_(router.dispatcher() != nullptr ? router.dispatcher()->WatchReadiness(waker)
                                              : nullptr) {}

  StatusOr<Flow> Produce(Replies& replies) override {
    const HealthCheckResponse health = HealthOf(router_, service_);
    if (std::exchange(told_, health.status()) != health.status())
      replies.push_back(health.SerializeAsString());
    return Flow::kIdle;
  }

 private:
  const Router& router_;
  const std::string service_;
  const Subscription watch_;
  HealthCheckResponse::ServingStatus told_ = HealthCheckResponse::UNKNOWN;
};

StatusOr<HealthCheckResponse> Check(const Router& router, const Caller&,
                                    const HealthCheckRequest& request) {
  HealthCheckResponse response = HealthOf(router, request.service());
  if (response.status() != HealthCheckResponse::SERVICE_UNKNOWN) return response;
  return NotFound("there is no service '{}'; name none to check the whole server",
                  Excerpt(request.service()));
}

OpenedStream Watch(const Router& router, const Caller&, const HealthCheckRequest& request,
                   const Waker& waker) {
  return std::make_unique<HealthStream>(router, request.service(), waker);
}

// The file first, then all that it imports.
Status AddFile(const pb::FileDescriptor* file, const std::string& name,
               ServerReflectionResponse& response) {
  if (file == nullptr) return NotFound("nothing is called '{}'", Excerpt(name));
  std::vector<const pb::FileDescriptor*> files = {file};
  for (std::size_t next = 0; next < files.size(); ++next) {
    pb::FileDescriptorProto proto;
    files[next]->CopyTo(&proto);
    files[next]->CopyJsonNameTo(&proto);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        proto.SerializeAsString());
    for (int i = 0; i < files[next]->dependency_count(); ++i) {
      const pb::FileDescriptor* import = files[next]->dependency(i);
      if (std::ranges::count(files, import) == 0) files.push_back(import);
    }
  }
  return OkStatus();
}

Status Answer(const Router& router, const ServerReflectionRequest& request,
              ServerReflectionResponse& response) {
  const pb::DescriptorPool& pool = *pb::DescriptorPool::generated_pool();
  switch (request.message_request_case()) {
    case ServerReflectionRequest::kListServices:
      for (const std::string& name : Services(router)) {
        if (pool.FindServiceByName(name) == nullptr) continue;  // An older name of another.
        response.mutable_list_services_response()->add_service()->set_name(name);
      }
      return OkStatus();
    case ServerReflectionRequest::kFileByFilename:
      return AddFile(pool.FindFileByName(request.file_by_filename()), request.file_by_filename(),
                     response);
    case ServerReflectionRequest::kFileContainingSymbol:
      return AddFile(pool.FindFileContainingSymbol(request.file_containing_symbol()),
                     request.file_containing_symbol(), response);
    case ServerReflectionRequest::kAllExtensionNumbersOfType: {
      const std::string& type = request.all_extension_numbers_of_type();
      if (pool.FindMessageTypeByName(type) == nullptr) return AddFile(nullptr, type, response);
      response.mutable_all_extension_numbers_response()->set_base_type_name(type);
      return OkStatus();
    }
    case ServerReflectionRequest::kFileContainingExtension:
      return NotFound("no message has extensions");
    case ServerReflectionRequest::MESSAGE_REQUEST_NOT_SET:
      break;
  }
  return InvalidArgument("the request asks for nothing; set one of its fields");
}

OpenedStream Reflect(const Router& router, const Caller&, const ServerReflectionRequest& request,
                     const Waker&) {
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  if (const Status status = Answer(router, request, response); !status.ok()) {
    response.mutable_error_response()->set_error_code(static_cast<int>(status.code()));
    response.mutable_error_response()->set_error_message(std::string(Message(status)));
  }
  return StreamOf({response.SerializeAsString()}, Flow::kNextRequest);
}

}  // namespace

void AddStandardServices(Router& router) {
  router.AddUnary<HealthCheckRequest>("/grpc.health.v1.Health/Check",
                                      std::bind_front(Check, std::cref(router)));
  router.AddStream<HealthCheckRequest>("/grpc.health.v1.Health/Watch",
                                       std::bind_front(Watch, std::cref(router)));
  for (const char* version : {"v1", "v1alpha"}) {
    router.AddStream<ServerReflectionRequest>(
        fmt::format("/grpc.reflection.{}.ServerReflection/ServerReflectionInfo", version),
        std::bind_front(Reflect, std::cref(router)));
  }
}

}  // namespace armada
