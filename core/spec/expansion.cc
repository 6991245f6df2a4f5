#include "core/spec/expansion.h"

namespace armada {
namespace {

// The part of `text` in which "$(" can begin a reference. Knowing it keeps both functions linear.
std::string_view UpToLastCloser(std::string_view text) {
  return text.substr(0, text.rfind(')') + 1);  // npos counts as -1.
}

bool StartsReference(std::string_view closed, std::size_t i) {
  return i < closed.size() && closed.substr(i).starts_with("$(");
}

}  // namespace

std::string ExpandReferences(std::string_view text, const VariableLookup& lookup) {
  const std::string_view closed = UpToLastCloser(text);
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (StartsReference(closed, i)) {
      const std::string_view reference = text.substr(i, text.find(')', i) + 1 - i);
      const std::optional<std::string> value = lookup(reference.substr(2, reference.size() - 3));
      out += value ? std::string_view(*value) : reference;
      i += reference.size() - 1;
    } else {
      out += text[i];
      if (text.substr(i).starts_with("$$")) ++i;
    }
  }
  return out;
}

std::string EscapeReferences(std::string_view text) {
  const std::string_view closed = UpToLastCloser(text);
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (StartsReference(closed, i) || text.substr(i).starts_with("$$")) out += '$';
    out += text[i];
  }
  return out;
}

}  // namespace armada
