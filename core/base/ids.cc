#include "core/base/ids.h"

#include <algorithm>

#include <absl/strings/ascii.h>

namespace armada {
namespace {

constexpr std::string_view kBase32 = "0123456789abcdefghjkmnpqrstvwxyz";
constexpr std::string_view kHex = "0123456789abcdef";

// Reads digits of `bits` bits each, the most significant first.
std::optional<Id> Decode(std::string_view text, std::string_view alphabet, unsigned bits) {
  Id id;
  for (const char c : text) {
    const std::size_t digit = alphabet.find(absl::ascii_tolower(c));
    if (digit == std::string_view::npos || id.high >> (64 - bits) != 0) return std::nullopt;
    id = {id.high << bits | id.low >> (64 - bits), id.low << bits | digit};
  }
  return id;
}

std::string Encode(Id id, std::string_view alphabet, unsigned bits, std::size_t length) {
  std::string text(length, '0');
  for (std::size_t i = length; i-- > 0;) {
    text[i] = alphabet[id.low % alphabet.size()];
    id = {id.high >> bits, id.low >> bits | id.high << (64 - bits)};
  }
  return text;
}

std::uint64_t TimeBits(Time now) { return static_cast<std::uint64_t>(ToMicros(now) / 1000) << 16U; }

}  // namespace

std::optional<Id> Id::FromUlid(std::string_view text) {
  return text.size() == 26 ? Decode(text, kBase32, 5) : std::nullopt;
}

std::optional<Id> Id::FromUuid(std::string_view text) {
  if (text.size() != 36) return std::nullopt;
  std::string digits(text);
  std::erase(digits, '-');
  return digits.size() == 32 ? Decode(digits, kHex, 4) : std::nullopt;
}

Id Id::FromBytes(std::string_view bytes) {
  Id id;
  if (bytes.size() != 16) return id;
  for (std::size_t i = 0; i < 8; ++i) {
    id.high = id.high << 8U | static_cast<unsigned char>(bytes[i]);
    id.low = id.low << 8U | static_cast<unsigned char>(bytes[8 + i]);
  }
  return id;
}

std::string Id::Ulid() const { return Encode(*this, kBase32, 5, 26); }

std::string Id::Uuid() const {
  std::string text = Encode(*this, kHex, 4, 32);
  for (const std::size_t position : {20, 16, 12, 8}) text.insert(position, 1, '-');
  return text;
}

std::string Id::Bytes() const {
  std::string bytes(16, '\0');
  for (std::size_t i = 0; i < 8; ++i) {
    bytes[i] = static_cast<char>(high >> (56 - 8 * i));
    bytes[8 + i] = static_cast<char>(low >> (56 - 8 * i));
  }
  return bytes;
}

Id Id::operator+(std::uint64_t count) const {
  const std::uint64_t sum = low + count;
  return {high + (sum < low ? 1 : 0), sum};
}

Id IdSource::NextUlid(Time now, Id floor) {
  return std::max(Id{TimeBits(now) | random_() >> 48U, random_()}, floor + 1);
}

Id IdSource::NextUuid(Time now) {
  constexpr std::uint64_t kVersion = 0x7000;
  constexpr std::uint64_t kVariant = 1ULL << 63U;
  return {TimeBits(now) | kVersion | random_() >> 52U, kVariant | random_() >> 2U};
}

}  // namespace armada
