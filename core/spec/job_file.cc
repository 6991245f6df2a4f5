#include "core/spec/job_file.h"

#include <array>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "core/api/codec/decode.h"
#include "core/api/codec/diagnostics.h"
#include "core/api/codec/schema.h"
#include "core/api/codec/syntax_errors.h"
#include "core/api/codec/unicode.h"
#include "core/api/codec/yaml_reader.h"
#include "core/base/check.h"
#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/field_path.h"
#include "core/spec/gang.h"
#include "core/spec/limits.h"
#include "core/spec/other_files.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

using Kind = YamlNode::Kind;

constexpr std::string_view kJobs = "jobs";
constexpr std::string_view kShape = "a job file has the keys queue, jobSetId and jobs";

// Up to this size, measuring a file's aliases costs little next to decoding what they can hold.
constexpr std::size_t kMaxRehearsedBytes = std::size_t{4} << 20U;

std::string WhereKeyBelongs(std::string_view key) {
  if (SameField(key, "name")) {
    return fmt::format("only containers have one; name a job with the annotation {}",
                       annotation::kName);
  }
  if (SameField(key, kCpu) || SameField(key, kMemory) || key == kGpu) {
    return "it belongs inside a container's resources.requests";
  }
  if (SameField(key, "spec")) return "did you mean 'podSpec'?";
  // The pod has this key too, but it is seldom the one that is meant.
  if (SameField(key, "resources")) return "it belongs inside a container";

  const auto homes = std::to_array<std::pair<const google::protobuf::Descriptor*, const char*>>({
      {api::JobSubmitRequest::descriptor(), "at the top of the file, beside jobs"},
      {api::JobSubmitRequestItem::descriptor(), "in a job, beside podSpec"},
      {k8s::PodSpec::descriptor(), "inside podSpec"},
      {k8s::Container::descriptor(), "inside a container, under podSpec.containers"},
      {k8s::ResourceRequirements::descriptor(), "inside a container's resources"},
      {k8s::SecurityContext::descriptor(), "inside a container's securityContext"},
      {k8s::Affinity::descriptor(), "inside podSpec.affinity"},
  });
  for (const auto& [type, where] : homes) {
    for (int i = 0; i < type->field_count(); ++i) {
      if (SameField(key, type->field(i)->name())) return fmt::format("it belongs {}", where);
    }
  }
  return "";
}

// `node` is the job at `index` or, without an index, the document.
Status Report(const Diagnostics& diagnostics, const YamlNode& node,
              std::optional<std::size_t> index, const Problem& problem) {
  constexpr std::size_t kLongestPath = 300;
  const FieldLocation location = Locate(node, problem.field);
  std::string path = Excerpt(location.path, kLongestPath);
  if (index) path = fmt::format("{}[{}]{}{}", kJobs, *index, path.empty() ? "" : ".", path);
  return diagnostics.Error(location.line, fmt::format("{}: {}", path, problem.message));
}

Status CheckJobCount(std::size_t count, int line, const Diagnostics& diagnostics) {
  if (count <= kMaxJobsPerSubmit) return OkStatus();
  return diagnostics.Error(line,
                           fmt::format("the file has more than the limit of {} jobs; split it",
                                       Thousands(kMaxJobsPerSubmit)));
}

// Reads without decoding, to refuse a small file that stands for a huge one before it fills memory.
Status Rehearse(std::string_view text, std::string_view name) {
  Diagnostics diagnostics(name, /*strict=*/false);
  std::size_t count = 0;
  const ListStream stream{kJobs, [&](const auto&, std::size_t, const YamlNode::Ptr& job) {
                            return CheckJobCount(++count, job->line, diagnostics);
                          }};
  YamlReader reader(text, diagnostics);
  while (true) {
    ASSIGN_OR_RETURN(const YamlNode::Ptr document, reader.NextDocument(&stream));
    if (document == nullptr) return OkStatus();
  }
}

}  // namespace

class JobFile::Reader {
 public:
  Reader(JobFile& file, Diagnostics& diagnostics, Strictness strictness)
      : file_(file),
        diagnostics_(diagnostics),
        strictness_(strictness),
        yaml_(file.text_, diagnostics),
        decoder_(diagnostics, WhereKeyBelongs),
        gangs_(strictness) {}

  Status ReadAll() {
    if (file_.text_.size() <= kMaxRehearsedBytes && file_.text_.find('*') != std::string::npos) {
      RETURN_IF_ERROR(Rehearse(file_.text_, file_.name_));
    }
    const ListStream stream{kJobs, [this](const auto& list, std::size_t, const auto& job) {
                              return AddJob(list, *job);
                            }};
    while (true) {
      ASSIGN_OR_RETURN(const YamlNode::Ptr document, yaml_.NextDocument(&stream));
      if (document == nullptr) break;
      RETURN_IF_ERROR(FinishDocument(*document));
    }
    if (!file_.requests_.empty()) return OkStatus();
    return diagnostics_.Error(1, fmt::format("the file is empty; {}", kShape));
  }

 private:
  // The jobs of the document being read. Its queue may not be known until its end.
  struct Draft {
    YamlNode::Ptr list;
    api::JobSubmitRequest request;
    std::vector<int> client_id_lines;  // One for each job.
    std::size_t bytes = 0;
  };

  Status AddJob(const YamlNode::Ptr& list, const YamlNode& node) {
    if (list != draft_.list) draft_ = {.list = list};  // Of two lists of jobs, the last counts.
    const std::size_t index = draft_.client_id_lines.size();
    RETURN_IF_ERROR(CheckJobCount(earlier_jobs_ + index + 1, node.line, diagnostics_));

    api::JobSubmitRequestItem& job = *draft_.request.add_job_request_items();
    RETURN_IF_ERROR(decoder_.Decode(node, job, fmt::format("{}[{}]", kJobs, index)));
    if (const std::optional<Problem> problem = ValidateJob(job, strictness_)) {
      return Report(diagnostics_, node, index, *problem);
    }
    draft_.client_id_lines.push_back(job.client_id().empty() ? 0 : Locate(node, "clientId").line);
    draft_.bytes += job.ByteSizeLong();
    if (earlier_bytes_ + draft_.bytes <= kMaxSubmitBytes) return OkStatus();
    return diagnostics_.Error(
        node.line, fmt::format("{}[{}]: the jobs so far pass the limit of {} for one submit; split "
                               "the file, or move scripts and data out of the jobs",
                               kJobs, index, HumanBytes(kMaxSubmitBytes)));
  }

  Status FinishDocument(const YamlNode& document) {
    const YamlNode::Entry* jobs = FindField(document, kJobs);
    if (jobs == nullptr) return NotAJobFile(document);
    if (jobs->value->kind == Kind::kMap || jobs->value->kind == Kind::kScalar) {
      return diagnostics_.Error(jobs->line, "jobs: expected a list; start each job with '- '");
    }
    for (const YamlNode::Ptr& job : jobs->value->items) {  // A list that was not streamed.
      RETURN_IF_ERROR(AddJob(jobs->value, *job));
    }
    if (draft_.list != jobs->value) {
      return diagnostics_.Error(jobs->line, "jobs: the list is empty; add at least one job");
    }

    Draft draft = std::exchange(draft_, {});
    RETURN_IF_ERROR(ReadHeading(document, *jobs, draft.request));
    file_.job_counts_.push_back(draft.client_id_lines.size());
    file_.requests_.push_back(std::move(draft.request));
    RETURN_IF_ERROR(CompareJobs(file_.requests_.back(), draft.client_id_lines));
    earlier_jobs_ += draft.client_id_lines.size();
    earlier_bytes_ += draft.bytes;
    return OkStatus();
  }

  Status NotAJobFile(const YamlNode& document) {
    if (const std::string_view advice = AdviceForFalseText(document.text); !advice.empty()) {
      return diagnostics_.Error(document.line, fmt::format("'{}' is read as plain text: {}",
                                                           Excerpt(document.text, 30), advice));
    }
    if (document.kind != Kind::kMap) {
      return diagnostics_.Error(
          document.line,
          fmt::format("this is {}, not a job file; {}",
                      document.kind == Kind::kList ? "a list" : "plain text", kShape));
    }
    std::optional<std::string> message = RecognizeDocument(document);
    if (message) return diagnostics_.Error(document.line, *message);
    // A testsuite case may show what it is only in its second document.
    if (const StatusOr<YamlNode::Ptr> next = yaml_.NextDocument(); next.ok() && *next != nullptr) {
      if (FindField(**next, kJobs) == nullptr) message = RecognizeDocument(**next);
      if (message) return diagnostics_.Error((*next)->line, *message);
    }
    for (const YamlNode::Entry& entry : document.entries) {
      if (entry.value->kind != Kind::kList || entry.key.starts_with("x-")) continue;
      return diagnostics_.Error(
          entry.line, fmt::format("{}: unknown key, and there are no jobs; did you mean 'jobs'?",
                                  Excerpt(entry.key)));
    }
    return diagnostics_.Error(document.line, fmt::format("jobs: there are none; {}", kShape));
  }

  // Everything in the document but its jobs.
  Status ReadHeading(const YamlNode& document, const YamlNode::Entry& jobs,
                     api::JobSubmitRequest& request) {
    YamlNode heading{.kind = Kind::kMap, .line = document.line};
    for (const YamlNode::Entry& entry : document.entries) {
      if (!SameField(entry.key, kJobs) && !SameField(entry.key, "jobRequestItems")) {
        heading.entries.push_back(entry);
      } else if (&entry != &jobs) {
        RETURN_IF_ERROR(diagnostics_.Object("second list of jobs", entry.line, [&] {
          return fmt::format("{}: only the jobs at line {} are read; join the two lists",
                             Excerpt(entry.key), jobs.line);
        }));
      }
    }
    api::JobSubmitRequest names;
    RETURN_IF_ERROR(decoder_.Decode(heading, names));
    ASSIGN_OR_RETURN(*request.mutable_queue(), OrDefault(document, "queue", names.queue()));
    ASSIGN_OR_RETURN(*request.mutable_job_set_id(),
                     OrDefault(document, "jobSetId", names.job_set_id()));
    std::optional<Problem> problem = ValidateQueueName(request.queue());
    if (!problem) problem = ValidateJobSetId(request.job_set_id());
    return problem ? Report(diagnostics_, document, std::nullopt, *problem) : OkStatus();
  }

  StatusOr<std::string> OrDefault(const YamlNode& document, std::string_view key,
                                  const std::string& value) {
    if (!value.empty()) return value;
    RETURN_IF_ERROR(diagnostics_.Object(key, Locate(document, key).line, [&] {
      return fmt::format("{0}: none is given{1}; add '{0}: NAME'", key,
                         diagnostics_.strict() ? ", and Armada needs one" : ", so it is 'default'");
    }));
    return std::string("default");
  }

  // The checks that involve more than one job.
  Status CompareJobs(const api::JobSubmitRequest& request, const std::vector<int>& id_lines) {
    auto& first_lines = client_ids_[request.queue()];
    std::size_t index = 0;
    for (const api::JobSubmitRequestItem& job : request.job_request_items()) {
      const std::size_t in_file = earlier_jobs_ + index;
      if (const std::optional<Problem> problem = gangs_.Add(in_file, request.queue(), job)) {
        return InvalidArgument("{}", file_.Describe(in_file, *problem));
      }
      if (!job.client_id().empty()) {
        const auto first = first_lines.try_emplace(job.client_id(), id_lines[index]);
        if (!first.second) {
          diagnostics_.Warn("repeated clientId in jobs", id_lines[index], [&] {
            return fmt::format(
                "{}[{}].clientId: '{}' is also on line {}, and jobs of one submit are not merged, "
                "so both will run; give each job its own",
                kJobs, index, Excerpt(job.client_id()), first.first->second);
          });
        }
      }
      ++index;
    }
    return OkStatus();
  }

  JobFile& file_;
  Diagnostics& diagnostics_;
  Strictness strictness_;
  YamlReader yaml_;
  Decoder decoder_;
  GangChecker gangs_;
  // The line of each clientId's first use, by queue.
  absl::flat_hash_map<std::string, absl::flat_hash_map<std::string, int>> client_ids_;
  Draft draft_;
  std::size_t earlier_jobs_ = 0;  // In finished documents.
  std::size_t earlier_bytes_ = 0;
};

StatusOr<JobFile> JobFile::Read(std::string text, std::string name, Strictness strictness) {
  Diagnostics diagnostics(name, strictness == Strictness::kStrict);
  if (text.size() > kMaxJobFileBytes) {
    return diagnostics.Error(1, fmt::format("the file is larger than the limit of {}; split it",
                                            HumanBytes(kMaxJobFileBytes)));
  }
  const std::optional<std::string> program = RecognizeProgram(name, text);
  JobFile file;
  file.name_ = std::move(name);
  const Status status = [&]() -> Status {
    ASSIGN_OR_RETURN(file.text_, NormalizeText(std::move(text), diagnostics));
    return Reader(file, diagnostics, strictness).ReadAll();
  }();
  if (!status.ok()) return program ? diagnostics.Error(1, *program) : status;
  file.warnings_ = diagnostics.Warnings();
  return file;
}

std::string JobFile::Describe(std::size_t job, const Problem& problem) const {
  Diagnostics diagnostics(name_, /*strict=*/false);
  const auto text_of = [](const Status& status) { return std::string(Message(status)); };
  YamlNode::Ptr node;
  const ListStream stream{kJobs, [&](const auto&, std::size_t index, const YamlNode::Ptr& item) {
                            if (index == job) node = item;
                            return OkStatus();
                          }};
  YamlReader reader(text_, diagnostics);
  for (const std::size_t count : job_counts_) {
    const StatusOr<YamlNode::Ptr> document = reader.NextDocument(&stream);
    CHECK(document.ok() && *document != nullptr, "{} reads differently the second time", name_);
    if (job >= count) {
      job -= count;
      continue;
    }
    if (problem.field == "queue" || problem.field == "jobSetId") {
      return text_of(Report(diagnostics, **document, std::nullopt, problem));
    }
    const std::vector<YamlNode::Ptr>& unstreamed = FindField(**document, kJobs)->value->items;
    return text_of(
        Report(diagnostics, unstreamed.empty() ? *node : *unstreamed[job], job, problem));
  }
  return text_of(
      diagnostics.Error(1, fmt::format("{}: {}", Printable(problem.field), problem.message)));
}

}  // namespace armada
