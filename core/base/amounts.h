#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace armada {

// An amount with its resource's name, for people: "1.5 cpu", "23.4Gi memory", "2 nvidia.com/gpu".
// cpu is given in thousandths. Sizes are rounded; core/spec/quantity.h has the exact form.
std::string HumanAmount(std::string_view resource, std::int64_t amount);

}  // namespace armada
