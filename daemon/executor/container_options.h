#pragma once

// The container runtime's configuration, and its engine.

#include <string>
#include <vector>

#include "core/base/status.h"

namespace armada {

inline constexpr std::string_view kNoEngine = "none";

struct ContainerOptions {
  // Whether a job that has images, and does not choose a runtime, runs in them.
  bool by_default = false;
  std::string engine;  // A program's name or path, or kNoEngine. If empty, podman or else docker.
  std::string network;
  std::vector<std::string> extra_arguments;
  std::string pause_image;
  // Patterns for the images that jobs under other accounts may use.
  std::vector<std::string> account_images;

  bool operator==(const ContainerOptions&) const = default;
};

struct ContainerEngine {
  std::string program;
  bool podman = false;
  // Root in its containers is no more than the daemon's own user.
  bool within_own_rights = false;
};

// Looks at files only, so it can be asked each time and an engine can be installed at any.
// kInvalidArgument, with the fix, if there is none.
StatusOr<ContainerEngine> FindEngine(const ContainerOptions& options);

}  // namespace armada
