#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <absl/container/inlined_vector.h>

namespace armada {

// Indexes JobDb::resource_names().
using ResourceId = std::size_t;
inline constexpr ResourceId kCpuId = 0;
inline constexpr ResourceId kPodsId = 1;  // Every job takes one.

// An amount of each resource. Those past the end are zero.
class Resources {
 public:
  std::size_t size() const { return amounts_.size(); }
  std::int64_t operator[](ResourceId id) const { return id < size() ? amounts_[id] : 0; }
  std::span<const std::int64_t> amounts() const { return {amounts_.data(), amounts_.size()}; }

  void Set(ResourceId id, std::int64_t amount) {
    if (id >= size()) amounts_.resize(id + 1);
    amounts_[id] = amount;
  }

  // Sums wrap around, since a job is added before it is rejected for what it requests.
  Resources& operator+=(const Resources& other) { return Add(other, 1); }
  Resources& operator-=(const Resources& other) { return Add(other, ~std::uint64_t{0}); }

 private:
  Resources& Add(const Resources& other, std::uint64_t sign) {
    if (size() < other.size()) amounts_.resize(other.size());
    std::int64_t* to = amounts_.data();
    for (const std::int64_t amount : other.amounts()) {
      *to = static_cast<std::int64_t>(static_cast<std::uint64_t>(*to) +
                                      (sign * static_cast<std::uint64_t>(amount)));
      ++to;
    }
    return *this;
  }

  absl::InlinedVector<std::int64_t, 5> amounts_;
};

}  // namespace armada
