#include "daemon/machine/run_files.h"

#include <sys/stat.h>

#include <vector>

namespace armada {
namespace {

constexpr std::string_view kFolder = "runs";

}  // namespace

std::string RunFiles::LogKey(Id run, std::size_t container, bool standard_error) {
  return fmt::format("{}/{}.{}.{}", kFolder, run.Uuid(), container, standard_error ? "err" : "out");
}

std::string RunFiles::OutputsKey(Id run) { return fmt::format("{}/{}.files", kFolder, run.Uuid()); }

std::string RunFiles::ProgressKey(Id run) { return fmt::format("{}/{}.sent", kFolder, run.Uuid()); }

std::optional<std::uint64_t> RunFiles::SizeOf(const std::string& key) const {
  struct stat info{};
  if (stat(PathOf(key).c_str(), &info) != 0) return std::nullopt;
  return info.st_size;
}

std::size_t RunFiles::CountContainers(Id run) const {
  std::size_t count = 0;
  while (SizeOf(LogKey(run, count, false))) ++count;
  return count;
}

bool RunFiles::LeftNothing(Id run) const {
  for (std::size_t container = 0;; ++container) {
    const std::optional<std::uint64_t> output = SizeOf(LogKey(run, container, false));
    if (!output) return !SizeOf(OutputsKey(run));
    if (*output > 0 || SizeOf(LogKey(run, container, true)) > 0U) return false;
  }
}

void RunFiles::Remove(Id run) const {
  for (std::size_t container = CountContainers(run); container-- > 0;) {
    blobs_.Remove(LogKey(run, container, true)).IgnoreError();
    blobs_.Remove(LogKey(run, container, false)).IgnoreError();
  }
  blobs_.Remove(OutputsKey(run)).IgnoreError();
  blobs_.Remove(ProgressKey(run)).IgnoreError();
}

void RunFiles::RemoveAllBut(const absl::flat_hash_set<Id>& runs) const {
  const StatusOr<std::vector<BlobInfo>> listed = blobs_.List(std::string(kFolder));
  if (!listed.ok()) return;
  for (const BlobInfo& blob : *listed) {
    const std::string_view name = std::string_view(blob.key).substr(kFolder.size() + 1);
    const std::optional<Id> run = Id::FromUuid(name.substr(0, name.find('.')));
    if (run && !runs.contains(*run)) blobs_.Remove(blob.key).IgnoreError();
  }
}

}  // namespace armada
