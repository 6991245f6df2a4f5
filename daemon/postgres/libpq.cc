#include "daemon/postgres/libpq.h"

#include "core/base/symbols.h"

namespace armada::postgres {
namespace {

StatusOr<Libpq> Load() {
  void* library = dlopen("libpq.so.5", RTLD_LAZY | RTLD_LOCAL);
  Libpq functions{};
#define ARMADA_PQ_FIND(name) &&FindSymbol(library, "PQ" #name, functions.name)
  if (library != nullptr ARMADA_PQ_FUNCTIONS(ARMADA_PQ_FIND)) return functions;
#undef ARMADA_PQ_FIND
  const char* cause = dlerror();
  return FailedPrecondition("cannot load libpq: {}; install it (on Debian, libpq5)",
                            cause != nullptr ? cause : "a function is missing");
}

}  // namespace

StatusOr<const Libpq*> LoadLibpq() {
  static const StatusOr<Libpq> loaded = Load();
  if (!loaded.ok()) return loaded.status();
  return &*loaded;
}

}  // namespace armada::postgres
