#include "daemon/workspace/outputs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <set>
#include <utility>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "daemon/blobs/keys.h"

namespace armada {
namespace {

// Of one attempt.
constexpr int kMaxFiles = 100'000;
constexpr std::uint64_t kMaxBytes = std::uint64_t{64} << 30U;
constexpr std::uint64_t kMaxListBytes = std::uint64_t{32} << 20U;

// Walks the folder once, following every pattern at the same time.
class Collector {
 public:
  Collector(const std::vector<std::string>& patterns, FolderIdentity left_out, int blob)
      : patterns_(patterns), left_out_(left_out), blob_(blob) {
    steps_.reserve(patterns.size());
    for (const std::string& pattern : patterns) {
      std::vector<std::string>& steps = steps_.emplace_back();
      for (const std::string_view step : Split(pattern, '/')) {
        if (!step.empty() && step != ".") steps.emplace_back(step);
      }
      if (steps.empty()) steps.emplace_back("*");
    }
  }

  Status Collect(const std::string& top, const std::string& folder) {
    Progress start;
    for (std::size_t i = 0; i < steps_.size(); ++i) Reach(i, 0, start);
    // A job may have removed its own folder.
    StatusOr<Fd> opened = OpenFile(top, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (opened.ok()) opened = OpenFolderIn(opened->get(), folder);
    if (opened.ok()) RETURN_IF_ERROR(AddFolder(opened->get(), "", start));
    if (!absl::IsNotFound(opened.status())) RETURN_IF_ERROR(opened.status());

    for (std::size_t i = 0; i < patterns_.size(); ++i) {
      if (!matched_.contains(i)) outputs_.add_unmatched(Printable(patterns_[i]));
    }
    const std::string list = outputs_.SerializeAsString();
    if (list.size() > kMaxListBytes) return TooMuch();
    RETURN_IF_ERROR(WriteAll(blob_, list));
    return WriteTrailerSize(blob_, list.size());
  }

 private:
  // The patterns that could still match, each with how many of its steps are behind it.
  using Progress = std::set<std::pair<std::size_t, std::size_t>>;

  bool IsWhole(const Progress::value_type& at) const {
    return at.second == steps_[at.first].size();
  }

  void Reach(std::size_t pattern, std::size_t step, Progress& progress) const {
    progress.emplace(pattern, step);
    if (step < steps_[pattern].size() && steps_[pattern][step] == "**") {
      Reach(pattern, step + 1, progress);
    }
  }

  Progress Enter(const Progress& outside, const std::string& name) const {
    Progress inside;
    for (const auto& [pattern, step] : outside) {
      const std::vector<std::string>& steps = steps_[pattern];
      const bool named = step < steps.size() && steps[step] == name;
      if (name == ".git" && !named) continue;
      if (step == steps.size() || steps[step] == "**") {
        Reach(pattern, step, inside);
      } else if (named || fnmatch(steps[step].c_str(), name.c_str(), 0) == 0) {
        Reach(pattern, step + 1, inside);
      }
    }
    return inside;
  }

  Status AddFolder(int folder, const std::string& path, const Progress& progress) {
    struct stat info{};
    if (fstat(folder, &info) != 0) return SystemError(errno, "cannot read a folder");
    if (info.st_dev == left_out_.device && info.st_ino == left_out_.inode) return OkStatus();
    const StatusOr<std::vector<std::string>> names = ListFolder(folder);
    RETURN_IF_ERROR(WithContext(names.status(), Excerpt(path, 200)));
    for (const std::string& name : *names) {
      const Progress inside = Enter(progress, name);
      if (inside.empty()) continue;
      // What other jobs in the same folder remove meanwhile is no failure.
      Status status = Add(folder, name, JoinPath(path, name), inside);
      if (!status.ok() && !absl::IsNotFound(status)) return status;
    }
    return OkStatus();
  }

  Status Add(int folder, const std::string& name, const std::string& path,
             const Progress& progress) {
    const bool wanted = std::ranges::any_of(progress, [&](const auto& at) { return IsWhole(at); });
    if (path.size() >= PATH_MAX) return InvalidArgument("{} is too long a path", Excerpt(path));
    struct stat info{};
    if (fstatat(folder, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
      const int error = errno;
      return wanted ? SystemError(error, Excerpt(path, 200)) : OkStatus();
    }
    if (S_ISDIR(info.st_mode)) {
      const StatusOr<Fd> inner = OpenFolderIn(folder, name);
      if (!inner.ok()) return wanted ? inner.status() : OkStatus();
      return AddFolder(inner->get(), path, progress);
    }
    if (!wanted || (!S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))) return OkStatus();

    bytes_ += info.st_size;
    if (outputs_.files_size() == kMaxFiles || bytes_ > kMaxBytes) return TooMuch();
    v1::Outputs::File file;
    file.set_path(path);
    if (S_ISLNK(info.st_mode)) {
      ASSIGN_OR_RETURN(*file.mutable_link_target(), ReadLinkIn(folder, name));
    } else {
      ASSIGN_OR_RETURN(const Fd source, OpenFileIn(folder, name));
      ASSIGN_OR_RETURN(const std::uint64_t size, CopyBytes(source.get(), 0, info.st_size, blob_));
      file.set_size(size);
      file.set_executable((info.st_mode & S_IXUSR) != 0);
    }
    *outputs_.add_files() = std::move(file);
    for (const auto& at : progress) {
      if (IsWhole(at)) matched_.insert(at.first);
    }
    return OkStatus();
  }

  static Status TooMuch() {
    return InvalidArgument("they are more than {} files or {}; keep fewer, or an archive of them",
                           kMaxFiles, HumanBytes(kMaxBytes));
  }

  const std::vector<std::string>& patterns_;
  const FolderIdentity left_out_;
  const int blob_;
  std::vector<std::vector<std::string>> steps_;
  std::set<std::size_t> matched_;
  v1::Outputs outputs_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

std::string OutputsKey(std::uint64_t job, Id id, std::uint32_t attempt) {
  return fmt::format("outputs/{}/{}.{}.files", JobBlobFolder(job), id.Ulid(), attempt);
}

Status PackOutputs(const std::string& top, const std::string& folder,
                   const std::vector<std::string>& patterns, FolderIdentity left_out, int blob) {
  return Collector(patterns, left_out, blob).Collect(top, folder);
}

StatusOr<v1::Outputs> ListOutputs(BlobStore& blobs, const std::string& key) {
  ASSIGN_OR_RETURN(const std::uint64_t length, blobs.LengthOf(key));
  ASSIGN_OR_RETURN(
      const std::string end,
      blobs.Read(key, length - std::min(length, kTrailerSizeBytes), kTrailerSizeBytes));
  ASSIGN_OR_RETURN(const Trailer trailer, ParseTrailer(length, end));
  ASSIGN_OR_RETURN(const std::string list,
                   blobs.Read(key, trailer.offset, std::min(trailer.size, kMaxListBytes)));
  v1::Outputs outputs;
  if (!outputs.ParseFromString(list)) return absl::DataLossError("it is cut short");
  std::uint64_t bytes = 0;
  for (const v1::Outputs::File& file : outputs.files()) bytes += file.size();
  if (bytes != trailer.offset || list.empty()) return absl::DataLossError("it is cut short");
  return outputs;
}

}  // namespace armada
