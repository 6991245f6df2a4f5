#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/time.h"

namespace armada {

// 128 bits that begin with a time in milliseconds, so that ids sort by age and are added at the
// end of an index. Jobs show theirs as a ULID and runs as a UUID.
struct Id {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  // Either case is read.
  static std::optional<Id> FromUlid(std::string_view text);
  static std::optional<Id> FromUuid(std::string_view text);
  // Anything but 16 bytes gives the zero id.
  static Id FromBytes(std::string_view bytes);

  std::string Ulid() const;
  std::string Uuid() const;
  std::string Bytes() const;

  Id operator+(std::uint64_t count) const;
  auto operator<=>(const Id&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Id& id) {
    return Hash::combine(std::move(hash), id.high, id.low);
  }
};

// Makes ids from a seed and the times it is given, and so can be replayed.
class IdSource {
 public:
  explicit IdSource(std::uint64_t seed) : random_(seed) {}

  // A ULID above `floor`, even if the clock has gone back.
  Id NextUlid(Time now, Id floor);
  // A version 7 UUID.
  Id NextUuid(Time now);

 private:
  std::mt19937_64 random_;
};

}  // namespace armada
