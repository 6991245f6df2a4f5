#include "core/base/amounts.h"

#include <fmt/core.h>

#include "core/base/text.h"

namespace armada {

std::string HumanAmount(std::string_view resource, std::int64_t amount) {
  std::string number = std::to_string(amount);
  if (resource == "cpu") {
    number = fmt::format("{}.{:03}", amount / 1000, amount % 1000);
    number.erase(number.find_last_not_of('0') + 1);
    if (number.ends_with('.')) number.pop_back();
  } else if (resource == "memory" || resource == "ephemeral-storage") {
    number = HumanBytes(amount);
  }
  return fmt::format("{} {}", number, Excerpt(resource));
}

}  // namespace armada
