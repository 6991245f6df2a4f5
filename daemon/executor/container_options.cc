#include "daemon/executor/container_options.h"

#include <unistd.h>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

// Empty if there is none.
std::string FindProgram(const std::string& name) {
  if (name.starts_with('/')) return IsProgram(name) ? name : "";
  const std::string path = GetEnv("PATH");
  return FindProgramIn(path.empty() ? "/usr/bin:/bin" : std::string_view(path), name);
}

// Many machines have only docker's client.
bool DockerHasADaemon() {
  return !GetEnv("DOCKER_HOST").empty() || !GetEnv("DOCKER_CONTEXT").empty() ||
         Exists("/var/run/docker.sock") || Exists(UserFolder() + "/.docker/contexts");
}

}  // namespace

StatusOr<ContainerEngine> FindEngine(const ContainerOptions& options) {
  if (options.engine == kNoEngine) {
    return InvalidArgument(
        "the container runtime is turned off; remove `container.engine: none` from the daemon's "
        "config.yaml");
  }
  std::string program = FindProgram(options.engine.empty() ? "podman" : options.engine);
  if (program.empty() && !options.engine.empty()) {
    return InvalidArgument(
        "the container runtime cannot find its engine, {}; install it, or correct container.engine "
        "in the daemon's config.yaml",
        Excerpt(options.engine, 200));
  }
  if (program.empty() && DockerHasADaemon()) program = FindProgram("docker");
  if (program.empty()) {
    return InvalidArgument(
        "the container runtime needs podman, or docker with its daemon, and neither is on the "
        "daemon's PATH; install one");
  }
  const bool podman = program.find("podman", program.rfind('/')) != std::string::npos;
  const bool local = podman && !program.ends_with("-remote") && GetEnv("CONTAINER_HOST").empty() &&
                     GetEnv("CONTAINER_CONNECTION").empty();
  return ContainerEngine{program, podman, geteuid() == 0 || local};
}

}  // namespace armada
