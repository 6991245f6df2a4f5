#include "daemon/executor/gpus.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include <absl/strings/ascii.h>

#include "core/base/files.h"
#include "core/base/text.h"

namespace armada {
namespace {

std::string SavedFile(const Home& home) { return home.folder() + "/armadad.gpus"; }

bool IsNumber(std::string_view text) {
  const std::optional<std::int64_t> number = ParseInt(text);
  return number && *number >= 0 && std::to_string(*number) == text;
}

std::size_t CountEntries(const char* folder, bool (*wanted)(std::string_view)) {
  DIR* listing = opendir(folder);
  if (listing == nullptr) return 0;
  std::size_t count = 0;
  while (const dirent* entry = readdir(listing)) count += wanted(entry->d_name) ? 1 : 0;
  closedir(listing);
  return count;
}

std::size_t CountDriversGpus() {
  const std::size_t known = CountEntries(
      "/proc/driver/nvidia/gpus", [](std::string_view name) { return !name.starts_with('.'); });
  if (known == 0) return 0;
  // A container has the device files of only its own. A headless host has none until first use.
  const std::size_t files = CountEntries("/dev", [](std::string_view name) {
    constexpr std::string_view kPrefix = "nvidia";
    return name.starts_with(kPrefix) && IsNumber(name.substr(kPrefix.size()));
  });
  return files == 0 ? known : std::min(known, files);
}

}  // namespace

bool IsGpuId(std::string_view id) {
  if (!id.starts_with("GPU-") && !id.starts_with("MIG-")) return IsNumber(id);
  return std::ranges::all_of(id,
                             [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '/'; });
}

std::vector<std::string> NumberedGpus(std::size_t count) {
  std::vector<std::string> ids(count);
  for (std::size_t i = 0; i < count; ++i) ids[i] = std::to_string(i);
  return ids;
}

std::optional<std::vector<std::string>> DetectGpus() {
  const std::size_t count = CountDriversGpus();
  const char* visible = std::getenv(kVisibleGpus);
  if (visible == nullptr) return count == 0 ? std::nullopt : std::optional(NumberedGpus(count));

  std::vector<std::string> ids;
  for (const std::string_view entry : Split(visible, ',')) {
    const std::string_view id = Trim(entry);
    // CUDA also stops at the first that names no device, as -1 does.
    const bool absent = count > 0 && ParseInt(id).value_or(0) >= static_cast<std::int64_t>(count);
    if (!IsGpuId(id) || absent || ids.size() == kMaxGpus) break;
    if (std::ranges::count(ids, id) == 0) ids.emplace_back(id);
  }
  return ids;
}

void SaveVisibleGpus(const Home& home) {
  if (const char* visible = std::getenv(kVisibleGpus)) {
    ReplaceFile(SavedFile(home), visible).IgnoreError();  // The log will fail too, and say why.
  } else {
    unlink(SavedFile(home).c_str());
  }
}

void RestoreVisibleGpus(const Home& home) {
  if (const StatusOr<std::string> saved = ReadFile(SavedFile(home)); saved.ok()) {
    setenv(kVisibleGpus, saved->c_str(), 1);
  } else {
    unsetenv(kVisibleGpus);
  }
}

}  // namespace armada
