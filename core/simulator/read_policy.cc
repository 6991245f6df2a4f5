#include "core/config/policy_reader.h"
#include "core/simulator/read.h"

namespace armada {

StatusOr<Policy> ReadSimulatedPolicy(const YamlNode& file, Diagnostics& diagnostics) {
  if (const YamlNode* scheduling = file.Find("scheduling")) {
    return ReadPolicy(*scheduling, "scheduling", diagnostics);
  }
  return ReadPolicy(file, "", diagnostics);
}

}  // namespace armada
