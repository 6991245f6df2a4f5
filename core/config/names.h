#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "core/base/text.h"
#include "core/config/section.h"

namespace armada {

// The names in one list, none of which may come twice.
class UniqueNames {
 public:
  std::string Add(const Setting& setting) {
    std::string name = setting.Name();
    if (std::ranges::find(names_, name) != names_.end()) {
      setting.Refuse(fmt::format("'{}' is listed twice; keep one", Excerpt(name)));
    } else {
      names_.push_back(name);
    }
    return name;
  }

  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
};

template <typename Value>
std::vector<std::string> NamesOf(const std::map<std::string, Value>& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.push_back(entry.first);
  return names;
}

}  // namespace armada
