#include "core/s3/xml.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

namespace armada {

std::vector<std::string_view> XmlElements(std::string_view xml, std::string_view name) {
  const std::string opening = fmt::format("<{}>", name);
  const std::string closing = fmt::format("</{}>", name);
  std::vector<std::string_view> found;
  while (true) {
    const std::size_t start = xml.find(opening);
    const std::size_t end = xml.find(closing, start);
    if (end == std::string_view::npos) return found;
    found.push_back(xml.substr(start + opening.size(), end - start - opening.size()));
    xml.remove_prefix(end + closing.size());
  }
}

std::string XmlText(std::string_view xml, std::string_view name) {
  const std::vector<std::string_view> found = XmlElements(xml, name);
  if (found.empty()) return "";
  return absl::StrReplaceAll(std::string(found.front()), {{"&amp;", "&"},
                                                          {"&lt;", "<"},
                                                          {"&gt;", ">"},
                                                          {"&quot;", "\""},
                                                          {"&#34;", "\""},
                                                          {"&apos;", "'"},
                                                          {"&#39;", "'"}});
}

std::string XmlElement(std::string_view name, const std::string& text) {
  return fmt::format("<{0}>{1}</{0}>", name,
                     absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}));
}

}  // namespace armada
