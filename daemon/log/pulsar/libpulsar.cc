#include "daemon/log/pulsar/libpulsar.h"

#include <dlfcn.h>

#include <string>

#include "core/base/symbols.h"
#include "core/os/system.h"

namespace armada::pulsar {
namespace {

StatusOr<Libpulsar> Load() {
  // Or a libcurl that lies beside the client would take the place of the system's, for everyone.
  dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);

  const std::string chosen = GetEnv("ARMADA_PULSAR_LIBRARY");
  void* library = dlopen(chosen.empty() ? "libpulsar.so" : chosen.c_str(), RTLD_NOW | RTLD_LOCAL);
  Libpulsar functions{};
  bool whole = library != nullptr;
#define ARMADA_PULSAR_FIND(name) \
  whole = whole && FindSymbol(library, "pulsar_" #name, functions.name);
  ARMADA_PULSAR_FUNCTIONS(ARMADA_PULSAR_FIND)
#undef ARMADA_PULSAR_FIND
  if (whole) return functions;
  const char* cause = dlerror();
  return FailedPrecondition(
      "cannot load Pulsar's C++ client: {}; install version 3.5 or later, or set "
      "ARMADA_PULSAR_LIBRARY to the path of libpulsar.so",
      cause != nullptr ? cause : "a function is missing");
}

}  // namespace

const StatusOr<Libpulsar>& LoadLibpulsar() {
  // Never destroyed, since the client's threads may call back while the program exits.
  static const auto* const loaded = new StatusOr<Libpulsar>(Load());
  return *loaded;
}

}  // namespace armada::pulsar
