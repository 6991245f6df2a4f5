#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <absl/container/inlined_vector.h>

namespace armada {

// Indexes JobDb::resource_names().
using ResourceId = std::size_t;
inline constexpr ResourceId kCpuId = 0;

// An amount of each resource. Those past the end are zero.
class Resources {
 public:
  std::size_t size() const { return amounts_.size(); }
  std::int64_t operator[](ResourceId id) const { return id < size() ? amounts_[id] : 0; }

  void Set(ResourceId id, std::int64_t amount) {
    if (id >= size()) amounts_.resize(id + 1);
    amounts_[id] = amount;
  }

  Resources& operator+=(const Resources& other) {
    for (ResourceId id = 0; id < other.size(); ++id) Set(id, (*this)[id] + other[id]);
    return *this;
  }

  Resources& operator-=(const Resources& other) {
    for (ResourceId id = 0; id < other.size(); ++id) Set(id, (*this)[id] - other[id]);
    return *this;
  }

  // An overdrawn resource stands in the way only of requests for it.
  bool Covers(const Resources& request) const {
    for (ResourceId id = 0; id < request.size(); ++id) {
      if (request[id] > 0 && request[id] > (*this)[id]) return false;
    }
    return true;
  }

  // The largest fraction of `total` that this holds of any one resource.
  double DominantShare(const Resources& total) const {
    double share = 0;
    for (ResourceId id = 0; id < size(); ++id) {
      if (total[id] > 0) {
        share = std::max(share, static_cast<double>(amounts_[id]) / static_cast<double>(total[id]));
      }
    }
    return share;
  }

 private:
  absl::InlinedVector<std::int64_t, 4> amounts_;
};

}  // namespace armada
