#include "core/config/kubernetes_reader.h"

#include "core/base/text.h"
#include "core/spec/kubernetes_names.h"

namespace armada {

std::string ReadLabelKey(const Setting& setting, std::string_view fallback) {
  std::string key = setting.Name(fallback);
  if (!key.empty() && !IsLabelKey(key)) {
    setting.Refuse(fmt::format(
        "'{}' is not a label's name; write one such as zone or example.com/zone", Excerpt(key)));
  }
  return key;
}

std::string ReadObjectName(const Setting& setting) {
  std::string name = setting.Text();
  if (!name.empty() && !IsDnsName(name)) {
    setting.Refuse(
        fmt::format("'{}' is not a name in Kubernetes; use small letters and digits, with '-' or "
                    "'.' between them",
                    Excerpt(name)));
  }
  return name;
}

}  // namespace armada
