#pragma once

// Values that both the clusters and the workload have.

#include <cstdint>
#include <map>
#include <string>

#include "core/config/section.h"
#include "core/simulator/scenario.h"

namespace armada {

// "90s", or {seconds: 90, nanos: 0}.
Duration ReadTimeSpan(const Setting& setting);

Distribution ReadDistribution(const Setting& setting);

// A map of quantities, by resource. Zeros are kept.
std::map<std::string, std::int64_t> ReadAmounts(const Setting& setting);

// Refuses amounts whose sum over a whole file the engine could not count.
class AmountTotals {
 public:
  void Add(const Setting& where, const std::string& resource, std::int64_t amount,
           std::int64_t times);

 private:
  std::map<std::string, double> totals_;
};

// Adds `more` to `count`. False, with `where` refused, if that passes `most`.
bool CountWithin(const Setting& where, std::int64_t& count, std::int64_t more, std::int64_t most,
                 std::string_view things);

}  // namespace armada
