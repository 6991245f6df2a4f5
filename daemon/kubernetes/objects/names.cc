#include "daemon/kubernetes/objects/names.h"

#include <algorithm>
#include <cstdint>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "core/spec/kubernetes_names.h"

namespace armada {
namespace {

constexpr std::size_t kHashDigits = 16;

bool IsAlphanumeric(char c) { return absl::ascii_isalnum(static_cast<unsigned char>(c)); }

// FNV-1a. Pods outlive the process that labelled them, so no seeded hash will do.
std::uint64_t StableHash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3U;
  return hash;
}

}  // namespace

std::string PodNameOf(Id job) { return fmt::format("armada-{}-0", job.Ulid()); }

std::string LabelValue(std::string_view text) {
  if (text.empty() || IsLabelWord(text)) return std::string(text);
  std::string kept(std::ranges::find_if(text, IsAlphanumeric), text.end());
  kept.resize(std::min(kept.size(), kMaxLabelBytes - kHashDigits - 1));
  std::ranges::replace_if(kept, [](char c) { return !FitsInLabel(c); }, '-');
  return fmt::format("{}{}{:016x}", kept, kept.empty() ? "" : "-", StableHash(text));
}

}  // namespace armada
