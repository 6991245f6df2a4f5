#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/link/control_plane.h"
#include "daemon/link/runtime.h"

namespace armada {

struct UplinkOptions {
  std::string executor;
  ControlPlaneSettings control_plane;
  // Where the lease is remembered between runs of the program. Empty for nowhere.
  std::string lease_file;
  // Hears of each change: OK once connected, or else why not. It must not call the uplink.
  std::function<void(const Status&)> on_state;
};

// The Uplink that speaks armadad.link.v1. It tries for ever, and logs each change of its state.
//
//   const auto uplink = GrpcUplink::Create({"name", {remote}});
//   ASSIGN_OR_RETURN(auto runtime, StartSomeRuntime(*uplink));
//   uplink->Start(*runtime);
//   ...
//   uplink->Stop();  // Then destroy the runtime, and then the uplink.
class GrpcUplink : public Uplink {
 public:
  static std::unique_ptr<GrpcUplink> Create(UplinkOptions options);

  // Once only. Calls of Runtime::Obey never overlap, and may call the uplink.
  virtual void Start(Runtime& runtime) = 0;
  // Ends the session. The runtime is not called afterwards, but may still call the uplink.
  virtual void Stop() = 0;
};

}  // namespace armada
