#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct json_t;

namespace armada {

// A read-only value in JSON that came from a stranger. What is absent, or of another type than is
// asked for, reads as empty. Copies share the document. Thread-safe.
class JsonValue {
 public:
  JsonValue() = default;

  // Absent unless `text` is one object with no key twice, which two readers might take differently.
  static JsonValue ParseObject(std::string_view text);

  bool present() const;  // Null is not.
  bool is_list() const;
  bool is_true() const;

  JsonValue operator[](std::string_view key) const;
  std::vector<std::string> Keys() const;
  std::vector<JsonValue> Items() const;

  std::string Text() const;
  // Those of a list, or else this one alone.
  std::vector<std::string> Texts() const;
  std::optional<double> Number() const;

 private:
  explicit JsonValue(std::shared_ptr<json_t> node) : node_(std::move(node)) {}

  std::shared_ptr<json_t> node_;  // It owns the whole document.
};

}  // namespace armada
