#include "core/base/check.h"

#include <cstdio>
#include <cstdlib>

namespace armada {

void CheckFailed(const char* file, int line, const char* condition, std::string_view detail) {
  fmt::print(stderr, "{}:{}: internal error: {} ({} is false)\n", file, line, detail, condition);
  std::abort();
}

}  // namespace armada
