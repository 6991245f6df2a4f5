#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace armada {

// The values of one label. The first names to come keep their own for good, so that no series
// changes its meaning, and all later ones share one. Thread-safe.
class LabelValues {
 public:
  static constexpr std::string_view kOther = "(other)";

  explicit LabelValues(std::size_t most) : most_(most) {}

  // Valid UTF-8, which lasts as long as this does.
  std::string_view Of(const std::string& name);
  std::vector<std::string_view> InUse();

 private:
  const std::size_t most_;
  std::mutex mutex_;
  std::map<std::string, std::string> values_;
  bool overflowed_ = false;
};

// The labels whose values are names that users and executors choose.
struct NameLabels {
  NameLabels();

  LabelValues queues{200};
  LabelValues pools{16};
  LabelValues resources{16};
};

}  // namespace armada
