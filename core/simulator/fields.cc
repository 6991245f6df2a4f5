#include "core/simulator/fields.h"

#include "core/base/text.h"
#include "core/spec/quantity.h"

namespace armada {

Duration ReadTimeSpan(const Setting& setting) {
  using std::chrono::duration_cast;
  using std::chrono::seconds;
  if (!setting.is_map()) return setting.Period();
  const Section parts = setting.Map({"seconds", "nanos"});
  return seconds(
             parts["seconds"].Integer(0, 0, duration_cast<seconds>(kMaxSimulatedTime).count())) +
         duration_cast<Duration>(
             std::chrono::nanoseconds(parts["nanos"].Integer(0, 0, 999'999'999)));
}

Distribution ReadDistribution(const Setting& setting) {
  const Section parts = setting.Map({"minimum", "tailMean"});
  return {ReadTimeSpan(parts["minimum"]), ReadTimeSpan(parts["tailMean"])};
}

std::map<std::string, std::int64_t> ReadAmounts(const Setting& setting) {
  std::map<std::string, std::int64_t> amounts;
  for (const Setting& entry : setting.Entries()) {
    if (entry.key().empty()) entry.Refuse("a resource has no name; name it, as in cpu or memory");
    // Armada's simulator reads these names in any case.
    std::string resource = entry.key();
    for (const std::string_view known : {kCpu, kMemory, kEphemeralStorage, kGpu}) {
      if (EqualsIgnoringCase(resource, known)) resource = known;
    }
    if (entry.present()) amounts[resource] = entry.Quantity(resource);
  }
  return amounts;
}

void AmountTotals::Add(const Setting& where, const std::string& resource, std::int64_t amount,
                       std::int64_t times) {
  constexpr double kMostTotal = 0x1p62;
  double& total = totals_[resource];
  total += static_cast<double>(amount) * static_cast<double>(times);
  if (total > kMostTotal) {
    where.Refuse(fmt::format("the file's total of {} is too large to count; use smaller amounts",
                             Excerpt(resource)));
  }
}

bool CountWithin(const Setting& where, std::int64_t& count, std::int64_t more, std::int64_t most,
                 std::string_view things) {
  if (more <= most - count) {
    count += more;
    return true;
  }
  where.Refuse(fmt::format("this makes more than the limit of {} {}; simulate fewer",
                           Thousands(most), things));
  return false;
}

}  // namespace armada
