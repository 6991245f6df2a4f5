// The daemon's config.yaml.

#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/settings.h"
#include "sandbox.h"
#include "target.h"

namespace armada {

Status Fuzz(std::string_view input) {
  static Sandbox sandbox;
  static const Home home = *Home::Locate(sandbox.folder());
  // With that flag, no variable stands in for what the file leaves out.
  Status status = sandbox.Run(home.config(), input,
                              [] { return LoadSettings(home, {.by_armadactl = true}).status(); });
  CHECK(IsUtf8(Message(status)), "its error cannot be shown");
  return status;
}

}  // namespace armada
