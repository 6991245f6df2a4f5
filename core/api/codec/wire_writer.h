#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace armada {

// Writes protobuf's wire format in one pass, without knowing a message's length beforehand.
class WireWriter {
 public:
  void Varint(int field, std::uint64_t value) {
    Tag(field, 0);
    AppendVarint(value, bytes_);
  }

  template <typename Unsigned>
  void Fixed(int field, Unsigned value) {
    Tag(field, sizeof(value) == 8 ? 1 : 5);
    for (std::size_t i = 0; i < sizeof(value); ++i) bytes_ += static_cast<char>(value >> (8 * i));
  }

  void Bytes(int field, std::string_view value) {
    Tag(field, 2);
    AppendVarint(value.size(), bytes_);
    bytes_ += value;
  }

  // What is written until Close(the result) is the content of a message field.
  [[nodiscard]] std::size_t Open(int field) {
    Tag(field, 2);
    return bytes_.size();
  }

  void Close(std::size_t start) {
    std::string length;
    AppendVarint(bytes_.size() - start, length);
    bytes_.insert(start, length);
  }

  const std::string& bytes() const { return bytes_; }
  void Clear() { bytes_.clear(); }

 private:
  static void AppendVarint(std::uint64_t value, std::string& out) {
    for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
    out += static_cast<char>(value);
  }

  void Tag(int field, unsigned wire_type) {
    AppendVarint((static_cast<std::uint64_t>(field) << 3U) | wire_type, bytes_);
  }

  std::string bytes_;
};

}  // namespace armada
