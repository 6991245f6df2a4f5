#include "core/spec/variables.h"

#include <algorithm>

#include "core/spec/expansion.h"

namespace armada {

void AddVariables(std::span<const Variable> variables, k8s::PodSpec& pod) {
  for (auto* containers : {pod.mutable_initcontainers(), pod.mutable_containers()}) {
    for (k8s::Container& container : *containers) {
      auto& env = *container.mutable_env();
      const int own = env.size();
      for (const auto& [name, value] : variables) {
        if (std::ranges::count(env, name, &k8s::EnvVar::name) > 0) continue;
        k8s::EnvVar& variable = *env.Add();
        variable.set_name(std::string(name));
        variable.set_value(EscapeReferences(value));
      }
      std::rotate(env.pointer_begin(), env.pointer_begin() + own, env.pointer_end());
    }
  }
}

}  // namespace armada
