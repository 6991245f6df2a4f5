#include "cli/workspace.h"

#include <climits>
#include <cstdlib>
#include <map>
#include <memory>

#include "cli/submission.h"
#include "cli/ui/job_text.h"
#include "cli/ui/table.h"
#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/git/remote.h"
#include "core/os/home.h"
#include "core/os/system.h"
#include "core/spec/annotations.h"
#include "core/spec/workspace.h"

namespace armada {
namespace {

constexpr std::uint64_t kPieceBytes = std::uint64_t{1} << 20U;

class ServerStore final : public PartStore {
 public:
  ServerStore(Client& client, std::string queue) : client_(client), queue_(std::move(queue)) {}

  StatusOr<bool> Has(const std::string& name) override {
    v1::FindPartRequest request;
    request.set_queue(queue_);
    request.set_name(name);
    ASSIGN_OR_RETURN(const auto reply,
                     client_.Call<v1::FindPartReply>("/armadad.v1.Files/FindPart", request));
    return reply.found();
  }

  Status Put(const std::string& name, int file) override {
    ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file));
    v1::PutPartRequest piece;
    piece.set_queue(queue_);
    piece.set_name(name);
    piece.set_upload(RandomSeed());
    for (std::uint64_t offset = 0; !piece.last(); offset += kPieceBytes) {
      piece.set_offset(offset);
      piece.set_last(offset + kPieceBytes >= size);
      ASSIGN_OR_RETURN(*piece.mutable_data(),
                       ReadAt(file, offset, std::min(size - offset, kPieceBytes)));
      RETURN_IF_ERROR(client_.Call<v1::PutPartReply>("/armadad.v1.Files/PutPart", piece).status());
    }
    return OkStatus();
  }

 private:
  Client& client_;
  const std::string queue_;
};

// Has every file, so that none is packed, and no snapshot, so that each commit is looked for.
class DryStore final : public PartStore {
 public:
  StatusOr<bool> Has(const std::string& name) override { return !name.ends_with(kSnapshotPart); }
  Status Put(const std::string&, int) override { return OkStatus(); }
};

void SetAnnotation(api::JobSubmitRequestItem& job, std::string_view key, const std::string& value) {
  if (value.empty()) {
    job.mutable_annotations()->erase(std::string(key));
  } else {
    (*job.mutable_annotations())[std::string(key)] = value;
  }
}

struct Located {
  Remote remote;
  std::string folder;  // The one that a path names, from the top of its repository.
};

// A path is made absolute, so that it means the same from any folder.
StatusOr<Located> Locate(const std::string& url) {
  if (url.find(':') < url.find('/')) return Located{{url, WithoutCredentials(url)}, ""};
  const std::unique_ptr<char, decltype(&std::free)> path(realpath(url.c_str(), nullptr), std::free);
  if (path == nullptr) return NotFound("there is no repository at {}", Printable(url));
  const std::string named = path.get();
  // Any other folder that is no repository may be a submodule that was never fetched, and the
  // repository around that is not what was meant.
  const bool around_here = (CurrentFolder().value_or("") + "/").starts_with(named + "/");
  const std::string top = around_here ? TopAround(named) : named;
  std::string folder = named.substr(top.size());
  if (folder.starts_with('/')) folder.erase(0, 1);
  return Located{{top, Printable(top)}, std::move(folder)};
}

struct Pinned {
  Frozen frozen;
  std::string address;  // Empty for the working tree.
};

StatusOr<Pinned> Pin(const JobSource& source, PartStore& store) {
  Pinned pinned;
  if (source.address) {
    ASSIGN_OR_RETURN(const Located located, Locate(source.address->url));
    const std::string& ref = source.commit.empty() ? source.address->ref : source.commit;
    ASSIGN_OR_RETURN(pinned.frozen, FreezeRemote(located.remote, ref, store));
    pinned.frozen.folder = located.folder;
    pinned.address = located.remote.public_url + "@" + source.address->ref;
  } else {
    ASSIGN_OR_RETURN(const std::string folder, CurrentFolder());
    // In CI it often lies in the tree. It holds every submitter's environment.
    const StatusOr<Home> home = Home::Locate();
    ASSIGN_OR_RETURN(pinned.frozen, FreezeWorkingTree(folder,
                                                      {.left_out = home.ok() ? home->folder() : "",
                                                       .heed_environment = true},
                                                      store));
  }
  if (!IsUtf8(pinned.frozen.folder)) {
    return InvalidArgument("the name of the folder {} is not UTF-8; submit from one above it",
                           Printable(pinned.frozen.folder));
  }
  for (const std::string& warning : pinned.frozen.warnings) Warn(warning);
  return pinned;
}

}  // namespace

void WorkspaceOptions::AddTo(Command& command) {
  command.Flag("--git-snapshot", git_snapshot, "Run it in a copy of this working tree as it is now")
      .Option("--git", "URL@REF", git, "Run it in a checkout of this commit, pinned now")
      .Repeated("--keep", "PATTERN", keep, "Keep these files for `get outputs`; may be repeated");
}

Status WorkspaceOptions::Annotate(api::JobSubmitRequestItem& job) const {
  if (git_snapshot && !git.empty()) {
    return InvalidArgument("give --git-snapshot or --git, and not both");
  }
  if (!IsUtf8(git)) return InvalidArgument("--git: the text is not UTF-8");
  for (const std::string& pattern : keep) {
    if (IsUtf8(pattern) && !Trim(pattern).empty()) continue;
    return InvalidArgument("--keep: '{}' is not a pattern; write one such as 'out/*.xml'",
                           Excerpt(pattern));
  }
  if (!git.empty()) SetAnnotation(job, annotation::kGit, git);
  if (git_snapshot) SetAnnotation(job, annotation::kGitSnapshot, std::string(kTakeSnapshot));
  if (!keep.empty()) SetAnnotation(job, annotation::kOutputs, Join(keep, "\n"));
  const std::optional<Problem> problem = ValidateWorkspace(job);
  if (!problem) return OkStatus();
  return InvalidArgument("{}: {}",
                         problem->field.ends_with(annotation::kOutputs) ? "--keep" : "--git",
                         problem->message);
}

Status PinSources(Client& client, SubmitPlan& plan) {
  std::map<std::string, Pinned> known;
  std::size_t count = 0;
  for (api::JobSubmitRequest& request : plan.requests) {
    for (api::JobSubmitRequestItem& job : *request.mutable_job_request_items()) {
      const std::size_t index = count++;
      const std::optional<JobSource> source = SourceOf(job);
      if (!source || (!source->snapshot.empty() && source->snapshot != kTakeSnapshot)) continue;

      const std::string key = source->address ? fmt::format("{}\n{}\n{}", source->address->url,
                                                            source->address->ref, source->commit)
                                              : "";
      if (!known.contains(key)) {
        ServerStore server(client, request.queue());
        DryStore dry;
        StatusOr<Pinned> pinned =
            Pin(*source, plan.dry_run ? static_cast<PartStore&>(dry) : server);
        if (!pinned.ok()) {
          const Problem problem{
              fmt::format("annotations.{}",
                          source->address ? annotation::kGit : annotation::kGitSnapshot),
              std::string(Message(pinned.status()))};
          return Error(pinned.status().code(), "{}", plan.describe(index, problem));
        }
        known.emplace(key, *std::move(pinned));
      }
      const auto& [frozen, address] = known.at(key);
      SetAnnotation(job, annotation::kGit, address);
      SetAnnotation(job, annotation::kGitSnapshot, frozen.id);
      SetAnnotation(job, annotation::kGitCommit, frozen.commit);
      SetAnnotation(job, annotation::kGitDirty, frozen.dirty ? "true" : "");
      if (!job.annotations().contains(std::string(annotation::kGitFolder))) {
        SetAnnotation(job, annotation::kGitFolder, frozen.folder);
      }
    }
  }
  return OkStatus();
}

void PrintWorkspace(const api::JobSubmitRequestItem& job) {
  if (const std::optional<JobSource> source = SourceOf(job)) {
    if (source->address) {
      PrintField("Git", WithoutCredentials(source->address->url) + "@" + source->address->ref);
    }
    PrintField("Commit", (source->commit.empty() ? "none" : source->commit) +
                             (source->dirty ? ", with uncommitted changes" : ""));
    PrintField("Snapshot", source->snapshot);
    PrintField("Subfolder", source->folder);
  }
  PrintField("Outputs", Join(OutputsOf(job), ", "));
}

std::string SourceJson(const api::JobSubmitRequestItem& job) {
  const std::optional<JobSource> source = SourceOf(job);
  if (!source) return "null";
  const GitAddress address = source->address.value_or(GitAddress());
  return JsonObject()
      .TextOrNull("commit", source->commit)
      .Value("dirty", source->dirty)
      .TextOrNull("url", WithoutCredentials(address.url))
      .TextOrNull("ref", address.ref)
      .TextOrNull("snapshot", source->snapshot)
      .TextOrNull("folder", source->folder)
      .str();
}

}  // namespace armada
