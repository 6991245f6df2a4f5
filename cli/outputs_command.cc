#include "cli/outputs_command.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <map>
#include <set>
#include <utility>

#include "cli/cli.h"
#include "cli/ui/job_text.h"
#include "cli/ui/table.h"
#include "core/api/proto/armadad/files.pb.h"
#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

struct OutputsFlags {
  Command::Words ids;
  std::string queue;
  std::string job_set;
  std::string attempt;
  std::string to;
  bool merge = false;
  bool force = false;
  std::string output = "table";
};

struct JobOutputs {
  std::string id;
  v1::Outputs outputs;
  std::string folder;  // Where they go, inside --to.
};

// Of a job set: the jobs that have ended, and that no rerun has superseded.
StatusOr<std::vector<std::string>> FindEndedJobs(Client& client, const OutputsFlags& flags) {
  v1::CountJobsRequest count;  // It refuses a name that is unknown, or that several queues have.
  count.mutable_jobs()->set_queue(flags.queue);
  count.mutable_jobs()->set_job_set(flags.job_set);
  ASSIGN_OR_RETURN(const auto counts,
                   client.Call<v1::JobCounts>("/armadad.v1.Batch/CountJobs", count));
  v1::ListJobsRequest request;
  request.set_queue(flags.queue);
  request.set_job_set(flags.job_set);
  std::vector<std::string> ids;
  std::uint64_t unfinished = counts.unfinished();
  const std::string own_id = GetEnv("ARMADA_JOB_ID");
  RETURN_IF_ERROR(client.Stream<v1::JobPage>(
      "/armadad.v1.Batch/ListJobs", request, [&](const v1::JobPage& page) {
        for (const v1::JobSummary& job : page.jobs()) {
          if (job.id() == own_id && unfinished > 0) --unfinished;
          // A stream that is resumed starts over. Ids rise.
          if (job.ended_us() != 0 && job.superseded_by().empty() &&
              (ids.empty() || job.id() > ids.back())) {
            ids.push_back(job.id());
          }
        }
        return OkStatus();
      }));
  if (unfinished > 0) Note(fmt::format("left out: {} not yet ended", Count(unfinished, "job")));
  return ids;
}

// Each once, in the order given.
std::vector<std::string> NamedJobs(const OutputsFlags& flags) {
  std::vector<std::string> ids;
  std::set<std::string> seen;
  for (const std::string& word : flags.ids) {
    std::string id = Lower(Printable(Trim(word)));
    if (seen.insert(id).second) ids.push_back(std::move(id));
  }
  return ids;
}

StatusOr<std::vector<JobOutputs>> FindOutputs(Client& client, const OutputsFlags& flags) {
  v1::ListOutputsRequest request;
  if (!flags.attempt.empty()) {
    const std::int64_t attempt = ParseInt(flags.attempt).value_or(0);
    if (attempt < 1 || std::cmp_greater(attempt, UINT32_MAX)) {
      return InvalidArgument("--attempt: '{}' is not a number from 1", Excerpt(flags.attempt));
    }
    request.set_attempt(attempt);
  }
  const bool whole_set = flags.ids.empty();
  ASSIGN_OR_RETURN(const std::vector<std::string> ids,
                   whole_set ? FindEndedJobs(client, flags) : NamedJobs(flags));
  std::vector<JobOutputs> jobs;
  for (const std::string& id : ids) {
    request.set_id(id);
    auto outputs = client.Call<v1::Outputs>("/armadad.v1.Files/ListOutputs", request);
    if (whole_set && absl::IsNotFound(outputs.status())) {
      if (Message(outputs.status()).find("declares no outputs") == std::string_view::npos) {
        Warn(Message(outputs.status()));
      }
      continue;
    }
    RETURN_IF_ERROR(outputs.status());
    for (const std::string& pattern : outputs->unmatched()) {
      Warn(fmt::format("job {} left no file that matches {}", request.id(), pattern));
    }
    const bool apart = !flags.merge && (whole_set || ids.size() > 1);
    jobs.push_back({request.id(), *std::move(outputs), apart ? request.id() : ""});
  }
  if (!jobs.empty()) return jobs;
  return NotFound("no job of the job set {} has left outputs; --keep declares them",
                  Excerpt(flags.job_set));
}

// The paths inside --to that are to be written. --force replaces a file or a link with another,
// but never with a folder, nor a folder with either.
class Targets {
 public:
  explicit Targets(const OutputsFlags& flags) : flags_(flags) {}

  Status Add(std::string_view job, const std::string& path) {
    for (std::size_t end = path.find('/'); end != std::string::npos;
         end = path.find('/', end + 1)) {
      RETURN_IF_ERROR(Claim({job, /*folder=*/true}, path.substr(0, end)));
    }
    return Claim({job, /*folder=*/false}, path);
  }

 private:
  struct Use {
    std::string_view job;
    bool folder;
  };

  Status Claim(const Use& use, const std::string& path) {
    const bool may_exist = use.folder || flags_.force;
    if (const auto [other, added] = uses_.emplace(path, use); !added) {
      if (other->second.folder != use.folder) {
        return InvalidArgument(
            "jobs {} and {} both left {}, but only one as a folder; leave out --merge",
            other->second.job, use.job, Printable(path));
      }
      if (may_exist) return OkStatus();
      return InvalidArgument("jobs {} and {} both left {}; leave out --merge, or add --force",
                             other->second.job, use.job, Printable(path));
    }
    const std::string whole = JoinPath(flags_.to, path);
    struct stat info{};
    if (lstat(whole.c_str(), &info) != 0) return OkStatus();
    if (S_ISDIR(info.st_mode) != use.folder) {
      return InvalidArgument("{} is {}a folder, unlike job {}'s; remove it, or choose another --to",
                             Printable(whole), use.folder ? "not " : "", use.job);
    }
    if (may_exist) return OkStatus();
    return InvalidArgument("{} exists; choose another folder, or replace it with --force",
                           Printable(whole));
  }

  const OutputsFlags& flags_;
  std::map<std::string, Use> uses_;
};

// Before anything is written.
Status CheckTargets(const std::vector<JobOutputs>& jobs, const OutputsFlags& flags) {
  Targets targets(flags);
  for (const JobOutputs& job : jobs) {
    for (const v1::Outputs::File& file : job.outputs.files()) {
      if (!StaysInside(file.path())) {
        return FailedPrecondition("job {} names the output {}, which would lie outside {}", job.id,
                                  Excerpt(file.path()), Printable(flags.to));
      }
      RETURN_IF_ERROR(targets.Add(job.id, JoinPath(job.folder, file.path())));
    }
  }
  return OkStatus();
}

// Takes one job's files from the server, in order.
class Download {
 public:
  Download(Client& client, const JobOutputs& job) : client_(client) {
    request_.set_id(job.id);
    request_.set_attempt(job.outputs.attempt());
  }

  // It appears whole or not at all.
  Status Save(const v1::Outputs::File& file, int folder) {
    ASSIGN_OR_RETURN(const Place place, MakePlaceIn(folder, file.path()));
    const int at = place.folder.get();
    const std::string draft = fmt::format(".armadactl-{:016x}", RandomSeed());
    Status status = file.link_target().empty() ? Write(file, at, draft)
                                               : CreateLinkIn(at, draft, file.link_target());
    if (status.ok() && renameat(at, draft.c_str(), at, place.name.c_str()) != 0) {
      status = SystemError(errno, "cannot replace it");
    }
    if (!status.ok()) unlinkat(at, draft.c_str(), 0);
    return status;
  }

 private:
  Status Write(const v1::Outputs::File& file, int folder, const std::string& name) {
    ASSIGN_OR_RETURN(const Fd target, CreateFileIn(folder, name, file.executable()));
    for (std::uint64_t left = file.size(); left > 0;) {
      if (unused_.empty()) {
        ASSIGN_OR_RETURN(
            piece_, client_.Call<v1::ReadOutputsReply>("/armadad.v1.Files/ReadOutputs", request_));
        unused_ = piece_.data();
        if (unused_.empty()) return absl::DataLossError("the server has only a part of it");
        request_.set_offset(request_.offset() + unused_.size());
      }
      const std::string_view own = unused_.substr(0, left);
      RETURN_IF_ERROR(WriteAll(target.get(), own));
      unused_.remove_prefix(own.size());
      left -= own.size();
    }
    return OkStatus();
  }

  Client& client_;
  v1::ReadOutputsRequest request_;
  v1::ReadOutputsReply piece_;
  std::string_view unused_;
};

Status FetchOutputs(Client& client, const std::vector<JobOutputs>& jobs,
                    const OutputsFlags& flags) {
  RETURN_IF_ERROR(CheckTargets(jobs, flags));
  // Unlike the folders inside it, this one may be reached through links.
  for (std::size_t end = 0; end != std::string::npos;) {
    end = flags.to.find('/', end + 1);
    mkdir(flags.to.substr(0, end).c_str(), 0777);
  }
  ASSIGN_OR_RETURN(const Fd top, OpenFile(flags.to, O_RDONLY | O_DIRECTORY));
  for (const JobOutputs& job : jobs) {
    ASSIGN_OR_RETURN(const Fd folder, MakeFolderIn(top.get(), job.folder));
    Download download(client, job);
    for (const v1::Outputs::File& file : job.outputs.files()) {
      RETURN_IF_ERROR(WithContext(download.Save(file, folder.get()), Printable(file.path())));
    }
  }
  return OkStatus();
}

void ShowOutputs(const std::vector<JobOutputs>& jobs, const OutputsFlags& flags) {
  const bool json = flags.output == "json";
  Table table;
  table.AddRow({{"JOB"}, {"SIZE"}, {"FILE"}});
  JsonArrayPrinter array;
  for (const JobOutputs& job : jobs) {
    for (const v1::Outputs::File& file : job.outputs.files()) {
      const std::string saved =
          flags.to.empty() ? "" : JoinPath(JoinPath(flags.to, job.folder), file.path());
      if (json) {
        array.Add(JsonObject()
                      .Text("id", job.id)
                      .Value("attempt", job.outputs.attempt())
                      .Text("path", file.path())
                      .Value("size", file.size())
                      .TextOrNull("linkTarget", file.link_target())
                      .TextOrNull("savedAs", saved));
      } else {
        table.AddRow(
            {{job.id},
             {file.link_target().empty() ? HumanBytes(static_cast<std::int64_t>(file.size()))
                                         : "link"},
             {saved.empty() ? file.path() : saved}});
      }
    }
  }
  if (json) return array.Close();
  table.Print();
}

StatusOr<int> GetOutputs(Client& client, const OutputsFlags& flags) {
  if (flags.ids.empty() == flags.job_set.empty()) {
    return InvalidArgument("give job ids or --job-set, as in `armadactl get outputs ID --to out`");
  }
  if (flags.job_set.empty() && !flags.queue.empty()) {
    return InvalidArgument("--queue needs --job-set");
  }
  if (flags.to.empty() && (flags.merge || flags.force)) {
    return InvalidArgument("--merge and --force need --to");
  }
  ASSIGN_OR_RETURN(const std::vector<JobOutputs> jobs, FindOutputs(client, flags));
  if (!flags.to.empty()) RETURN_IF_ERROR(FetchOutputs(client, jobs, flags));
  ShowOutputs(jobs, flags);
  return kSuccess;
}

}  // namespace

void AddOutputsCommand(Cli& cli) {
  auto& flags = cli.Keep<OutputsFlags>();
  cli.Verb("get")
      .Sub("outputs", "List or fetch the files that jobs kept with --keep")
      .Arguments("ID", flags.ids, "The jobs")
      .Option("--job-set", "NAME", flags.job_set, "All of this job set's that have ended")
      .Option("--queue", "NAME", flags.queue, "The job set's queue, if several have one so named")
      .Option("--attempt", "N", flags.attempt, "This attempt's, from 1 (default: the last)")
      .Option("--to", "DIR", flags.to, "Save them here; for several jobs, in a folder each")
      .Flag("--merge", flags.merge, "Save all jobs' files in the one folder")
      .Flag("--force", flags.force, "Replace files that exist")
      .Choice("-o,--output", {"table", "json"}, flags.output, "What to print")
      .Examples({"armadactl get outputs ID", "armadactl get outputs ID --to .",
                 "armadactl get outputs --job-set ci-42 --to reports --merge"})
      .Does(cli.WithClient(GetOutputs, flags));
}

}  // namespace armada
