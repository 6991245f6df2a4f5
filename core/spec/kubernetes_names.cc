#include "core/spec/kubernetes_names.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kMaxDnsNameBytes = 253;

}  // namespace

bool FitsInLabel(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; }

bool IsLabelWord(std::string_view word) {
  return !word.empty() && word.size() <= kMaxLabelBytes && absl::ascii_isalnum(word.front()) &&
         absl::ascii_isalnum(word.back()) && std::ranges::all_of(word, FitsInLabel);
}

bool IsLabelKey(std::string_view key) {
  const std::size_t slash = key.find('/');
  if (slash == std::string_view::npos) return IsLabelWord(key);
  return IsDnsName(key.substr(0, slash)) && IsLabelWord(key.substr(slash + 1));
}

bool IsDnsName(std::string_view name) {
  return name.size() <= kMaxDnsNameBytes &&
         std::ranges::all_of(Split(name, '.'), [](std::string_view part) {
           return !part.empty() && part.front() != '-' && part.back() != '-' &&
                  part.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") ==
                      std::string_view::npos;
         });
}

}  // namespace armada
