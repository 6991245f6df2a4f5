#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/settings.h"
#include "target.h"

namespace armada {

void Fuzz(std::string_view input) {
  // A configuration can name files to read, which are to be looked for only where there are none.
  if (input.find_first_of("/\\") != std::string_view::npos ||
      input.find("..") != std::string_view::npos)
    return;
  static const Home home = *Home::Locate("/nonexistent");
  const StatusOr<Settings> settings = ParseSettings(home, {}, std::string(input));
  CHECK(settings.ok() || IsUtf8(Message(settings.status())), "its error cannot be shown");
}

}  // namespace armada
