#include "daemon/json/json_value.h"

#include <jansson.h>

namespace armada {

JsonValue JsonValue::ParseObject(std::string_view text) {
  // As reals, since an integer past 64 bits would otherwise spoil the whole document.
  std::shared_ptr<json_t> root(
      json_loadb(text.data(), text.size(), JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL,
                 nullptr),
      [](json_t* node) { json_decref(node); });
  return json_is_object(root.get()) ? JsonValue(std::move(root)) : JsonValue();
}

bool JsonValue::present() const { return node_ != nullptr && !json_is_null(node_.get()); }
bool JsonValue::is_list() const { return json_is_array(node_.get()); }
bool JsonValue::is_true() const { return json_is_true(node_.get()); }

JsonValue JsonValue::operator[](std::string_view key) const {
  return JsonValue({node_, json_object_getn(node_.get(), key.data(), key.size())});
}

std::vector<std::string> JsonValue::Keys() const {
  std::vector<std::string> keys;
  for (void* entry = json_object_iter(node_.get()); entry != nullptr;
       entry = json_object_iter_next(node_.get(), entry)) {
    keys.emplace_back(json_object_iter_key(entry));
  }
  return keys;
}

std::vector<JsonValue> JsonValue::Items() const {
  std::vector<JsonValue> items(json_array_size(node_.get()));
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i].node_ = {node_, json_array_get(node_.get(), i)};
  }
  return items;
}

std::string JsonValue::Text() const {
  return json_is_string(node_.get()) ? json_string_value(node_.get()) : "";
}

std::vector<std::string> JsonValue::Texts() const {
  std::vector<std::string> texts;
  for (const JsonValue& item : is_list() ? Items() : std::vector{*this}) {
    if (std::string text = item.Text(); !text.empty()) texts.push_back(std::move(text));
  }
  return texts;
}

std::optional<double> JsonValue::Number() const {
  if (!json_is_number(node_.get())) return std::nullopt;
  return json_number_value(node_.get());
}

}  // namespace armada
