#pragma once

// As much XML as S3 speaks: no element that we read has attributes, or holds one of its own name.

#include <string>
#include <string_view>
#include <vector>

namespace armada {

// What is inside each element of this name, at any depth. The views point into `xml`.
std::vector<std::string_view> XmlElements(std::string_view xml, std::string_view name);

// The text of the first of them, or nothing.
std::string XmlText(std::string_view xml, std::string_view name);

// "<name>text</name>"
std::string XmlElement(std::string_view name, const std::string& text);

}  // namespace armada
