#pragma once

// What every gRPC channel of a client or an executor is made from.

#include <memory>

#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include "core/base/status.h"

namespace armada {

struct RemoteSettings;

using Transport = StatusOr<std::shared_ptr<grpc::ChannelCredentials>>;

// Clear text, or TLS that trusts the settings' authorities. An error is about their file.
Transport TransportTo(const RemoteSettings& remote);

grpc::ChannelArguments CommonArguments();
grpc::ChannelArguments NetworkArguments(const RemoteSettings& remote);

// gRPC's errors reach us as statuses; logged as well, they would only confuse.
void QuietGrpc();

}  // namespace armada
