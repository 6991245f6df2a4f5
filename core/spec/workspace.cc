#include "core/spec/workspace.h"

#include <algorithm>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/problems.h"

namespace armada {
namespace {

using Job = api::JobSubmitRequestItem;

constexpr std::size_t kMaxTextBytes = 4096;
constexpr std::size_t kMaxOutputsBytes = 16384;
constexpr std::size_t kCommitDigits = 40;
constexpr std::size_t kSnapshotDigits = 32;
constexpr std::size_t kNone = std::string_view::npos;

std::string AnnotationText(const Job& job, std::string_view key) {
  const std::string* text = FindAnnotation(job, key);
  return text == nullptr ? "" : std::string(Trim(*text));
}

// Where the path begins, in a URL of any of the forms that git takes.
std::size_t PathStart(std::string_view url) {
  if (const std::size_t scheme = url.find("://"); scheme != kNone) {
    return std::min(url.find('/', scheme + 3), url.size());
  }
  const std::size_t colon = url.find(':');
  return colon < url.find('/') ? colon : 0;
}

Verdict CheckSnapshot(const std::string& text) {
  if (text.empty() || EqualsIgnoringCase(text, kTakeSnapshot) ||
      EqualsIgnoringCase(text, "false") ||
      (text.size() == kSnapshotDigits && text.find_first_not_of("0123456789abcdef") == kNone)) {
    return std::nullopt;
  }
  return Refuse("", "'{}' is not a snapshot; write \"true\", or the id that `describe job` shows",
                Excerpt(text));
}

Verdict CheckSource(const Job& job) {
  if (const std::string* text = FindAnnotation(job, annotation::kGit)) {
    if (const Status status = ParseGitAddress(*text).status(); !status.ok()) {
      return InAnnotation(annotation::kGit, Refuse("", "{}", Message(status)));
    }
  }
  RETURN_IF_PROBLEM(InAnnotation(annotation::kGitSnapshot,
                                 CheckSnapshot(AnnotationText(job, annotation::kGitSnapshot))));
  const std::optional<JobSource> source = SourceOf(job);
  if (!source) {
    for (const std::string_view key : {annotation::kGitCommit, annotation::kGitFolder}) {
      if (AnnotationText(job, key).empty()) continue;
      return InAnnotation(key, Refuse("", "the job has no checkout; add {} or {}", annotation::kGit,
                                      annotation::kGitSnapshot));
    }
    return std::nullopt;
  }
  if (source->address && source->snapshot == kTakeSnapshot) {
    return InAnnotation(
        annotation::kGitSnapshot,
        Refuse("", "a job runs in a snapshot or in a commit of a URL; keep one of the two"));
  }
  if (!source->commit.empty() && !IsCommitId(source->commit)) {
    return InAnnotation(
        annotation::kGitCommit,
        Refuse("", "'{}' is not a commit id; write all 40 digits", Excerpt(source->commit)));
  }
  if (!StaysInside(source->folder) || source->folder.size() > kMaxTextBytes) {
    return InAnnotation(
        annotation::kGitFolder,
        Refuse("", "'{}' is not a folder of the checkout; write a path from its top",
               Excerpt(source->folder)));
  }
  return std::nullopt;
}

Verdict CheckOutputs(const Job& job) {
  const std::string* text = FindAnnotation(job, annotation::kOutputs);
  if (text == nullptr) return std::nullopt;
  if (text->size() > kMaxOutputsBytes) {
    return Refuse("", "the patterns are longer than {}; name folders, or use * and **",
                  HumanBytes(kMaxOutputsBytes));
  }
  const std::vector<std::string> patterns = OutputsOf(job);
  if (patterns.empty()) return Refuse("", "name a file or a folder, such as out/*.xml");
  for (const std::string& pattern : patterns) {
    if (StaysInside(pattern)) continue;
    return Refuse("", "'{}' is outside the job's folder; write a relative path, without ..",
                  Excerpt(pattern));
  }
  return std::nullopt;
}

}  // namespace

StatusOr<GitAddress> ParseGitAddress(std::string_view text) {
  text = Trim(text);
  if (text.size() > kMaxTextBytes) {
    return InvalidArgument("URL@REF is longer than {}", HumanBytes(kMaxTextBytes));
  }
  GitAddress address{std::string(text), "HEAD"};
  if (const std::size_t at = text.rfind('@'); at != kNone && at >= PathStart(text)) {
    address = {std::string(text.substr(0, at)), std::string(text.substr(at + 1))};
  }
  const bool has_control =
      std::ranges::any_of(text, [](unsigned char letter) { return letter < ' '; });
  if (address.url.empty() || address.ref.empty() || address.url.starts_with('-') ||
      address.ref.starts_with('-') || has_control) {
    return InvalidArgument(
        "'{}' is not of the form URL@REF, as in https://example.com/app.git@main",
        Excerpt(WithoutCredentials(text)));
  }
  return address;
}

std::string WithoutCredentials(std::string_view url) {
  const std::size_t scheme = url.find("://");
  if (scheme == kNone) return std::string(url);
  const std::size_t host = scheme + 3;
  const std::size_t at = url.substr(0, PathStart(url)).rfind('@');
  if (at == kNone) return std::string(url);
  // For ssh the name is no secret. Elsewhere a token often stands in its place.
  const std::size_t name_end = url.starts_with("ssh:") ? std::min(url.find(':', host), at) : host;
  return fmt::format("{}{}", url.substr(0, name_end), url.substr(name_end == host ? at + 1 : at));
}

bool IsCommitId(std::string_view text) {
  return text.size() == kCommitDigits && text.find_first_not_of("0123456789abcdefABCDEF") == kNone;
}

std::optional<JobSource> SourceOf(const Job& job) {
  if (job.annotations().empty()) return std::nullopt;
  JobSource source{.snapshot = Lower(AnnotationText(job, annotation::kGitSnapshot))};
  if (source.snapshot == "false") source.snapshot.clear();
  if (const std::string* text = FindAnnotation(job, annotation::kGit)) {
    source.address = ParseGitAddress(*text).value_or(GitAddress());
  }
  if (!source.address && source.snapshot.empty()) return std::nullopt;
  source.commit = Lower(AnnotationText(job, annotation::kGitCommit));
  if (source.address && IsCommitId(source.address->ref)) source.commit = Lower(source.address->ref);
  if (const std::string* folder = FindAnnotation(job, annotation::kGitFolder)) {
    source.folder = *folder;
  }
  source.dirty = AnnotationText(job, annotation::kGitDirty) == "true";
  return source;
}

std::vector<std::string> OutputsOf(const Job& job) {
  std::vector<std::string> patterns;
  const std::string* text = FindAnnotation(job, annotation::kOutputs);
  if (text == nullptr) return patterns;
  for (const std::string_view line : Split(*text, '\n')) {
    if (!Trim(line).empty()) patterns.emplace_back(Trim(line));
  }
  return patterns;
}

std::optional<Problem> ValidateWorkspace(const Job& job) {
  if (job.annotations().empty()) return std::nullopt;
  RETURN_IF_PROBLEM(CheckSource(job));
  return InAnnotation(annotation::kOutputs, CheckOutputs(job));
}

}  // namespace armada
