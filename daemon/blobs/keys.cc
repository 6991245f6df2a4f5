#include "daemon/blobs/keys.h"

namespace armada {

std::string OwnerOfBlob(std::string_view key) {
  key.remove_prefix(key.rfind('/') + 1);
  return std::string(key.substr(0, key.find('.')));
}

std::string JobLogKey(std::uint64_t job, Id id, std::uint32_t attempt, std::size_t container,
                      bool standard_error) {
  return fmt::format("logs/{}/{}.{}.{}.{}", JobBlobFolder(job), id.Ulid(), attempt, container,
                     standard_error ? "err" : "out");
}

}  // namespace armada
