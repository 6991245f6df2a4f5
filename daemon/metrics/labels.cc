#include "daemon/metrics/labels.h"

#include "core/base/text.h"

namespace armada {

std::string_view LabelValues::Of(const std::string& name) {
  constexpr std::size_t kMaxValueBytes = 320;
  const std::scoped_lock lock(mutex_);
  if (const auto known = values_.find(name); known != values_.end()) return known->second;
  if (values_.size() < most_) return values_[name] = Excerpt(name, kMaxValueBytes);
  overflowed_ = true;
  return kOther;
}

std::vector<std::string_view> LabelValues::InUse() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string_view> values;
  values.reserve(values_.size() + 1);
  for (const auto& [name, value] : values_) values.emplace_back(value);
  if (overflowed_) values.push_back(kOther);
  return values;
}

NameLabels::NameLabels() {
  for (const char* usual : {"cpu", "memory", "ephemeral-storage", "nvidia.com/gpu"})
    resources.Of(usual);
}

}  // namespace armada
