#include "daemon/server/submit.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include <absl/hash/hash.h>
#include <google/protobuf/arena.h>

#include "core/api/codec/encode.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/annotations.h"
#include "core/spec/command_line.h"
#include "core/spec/limits.h"
#include "core/spec/problems.h"
#include "core/spec/runtimes.h"
#include "core/spec/shapes.h"
#include "daemon/server/deduplication.h"
#include "daemon/server/submission_writer.h"
#include "daemon/workspace/snapshots.h"

namespace armada {
namespace {

constexpr std::size_t kMaxResourceNames = 64;
constexpr std::size_t kMaxNameBytes = 200;
constexpr std::size_t kMostModels = 256;

// A job for as long as it is prepared. An ordinary one takes next to nothing from the heap.
class ScratchJob {
 public:
  api::JobSubmitRequestItem& item() { return *item_; }

 private:
  alignas(8) std::array<char, 8 << 10> block_;
  google::protobuf::Arena arena_{block_.data(), block_.size()};
  api::JobSubmitRequestItem* item_ =
      google::protobuf::Arena::CreateMessage<api::JobSubmitRequestItem>(&arena_);
};

std::string NameOf(const api::JobSubmitRequestItem& item) {
  if (const std::string* given = FindAnnotation(item, annotation::kName)) return *given;
  return Excerpt(CommandLineOf(item.pod_spec().containers(0)), kMaxNameBytes);
}

// Writes the class into the specs that name none. Only the engine knows it, and its thread has no
// time to parse them; but bytes added to a message are merged into it when it is read.
void NameDefaultClass(const std::string& name, Submission& submission) {
  api::JobSubmitRequestItem addition;
  addition.mutable_pod_spec()->set_priorityclassname(name);
  const std::string bytes = addition.SerializeAsString();
  for (logv1::JobsSubmitted& group : submission.groups) {
    for (logv1::JobsSubmitted::Spec& spec : *group.mutable_specs()) {
      const logv1::Shape& shape = group.shapes(static_cast<int>(spec.shape()));
      // A remote has a default of its own.
      if (spec.same_as() == 0 && shape.priority_class().empty() && !shape.has_route()) {
        spec.mutable_item()->append(bytes);
      }
    }
  }
}

const char* RejectedField(const Admission::Rejection& rejection) {
  if (rejection.unknown_class) return "podSpec.priorityClassName";
  return rejection.about_gang ? "annotations" : "podSpec";
}

// The first job for which the whole submit is refused.
std::optional<JobProblem> FirstRefusal(const Admission& admission,
                                       const std::vector<Submit::Result::Job>& jobs,
                                       bool refuse_impossible) {
  const Admission::Rejection* first = nullptr;
  JobNumber number = std::numeric_limits<JobNumber>::max();
  for (const Admission::Rejection& rejection : admission.rejections) {
    if (!refuse_impossible && !rejection.unknown_class) continue;
    const JobNumber own = *std::ranges::lower_bound(rejection.jobs, admission.first_job);
    if (own < number) first = &rejection;
    number = std::min(number, own);
  }
  JobNumber end = admission.first_job;
  for (std::size_t i = 0; first != nullptr && i < jobs.size(); ++i) {
    if (!jobs[i].duplicate) end += std::max(jobs[i].array_size, 1U);
    if (number < end) return JobProblem{i, {RejectedField(*first), first->reason}};
  }
  return std::nullopt;
}

}  // namespace

Submit::Submit(const Backend& backend, Options options)
    : backend_(backend),
      options_(std::move(options)),
      place_(backend, options_.context.has_value() && backend.runs_jobs,
             options_.from_network ? std::optional(options_.owner) : std::nullopt) {
  if (!backend.runs_jobs) options_.context.reset();  // No other machine is told of it.
}

std::optional<JobProblem> Submit::Add(const std::string& queue, const std::string& job_set,
                                      std::string_view job) {
  std::optional<Problem> problem = Prepare(queue, job_set, job);
  if (!problem) return std::nullopt;
  return JobProblem{jobs_.size(), *std::move(problem)};
}

std::optional<JobProblem> Submit::AddArrayItems(std::string_view text) {
  bytes_ += text.size();
  if (std::optional<Problem> problem = CheckSize()) return JobProblem{jobs_.size(), *problem};
  array_items_ += text;
  return std::nullopt;
}

std::optional<Problem> Submit::CheckSize() const {
  if (jobs_.size() < kMaxJobsPerSubmit && bytes_ <= kMaxSubmitBytes) return std::nullopt;
  return Refuse("", "a submit holds at most {} jobs and {}; split it", kMaxJobsPerSubmit,
                HumanBytes(kMaxSubmitBytes));
}

std::optional<Problem> Submit::TakeArray(api::JobSubmitRequestItem& item, Prepared& prepared) {
  const bool has_items = FindAnnotation(item, annotation::kArrayItems) != nullptr;
  if (!has_items && !array_items_.empty()) {
    return Refuse("", "items were sent for a job without the annotation {}; add it",
                  annotation::kArrayItems);
  }
  if (IsArray(item)) {
    StatusOr<Array> array = ArrayOf(item, std::exchange(array_items_, {}));
    if (!array.ok()) {
      return InAnnotation(annotation::kArrayItems, Refuse("", "{}", Message(array.status())));
    }
    prepared.array = std::make_unique<Array>(*std::move(array));
    // Each element has its own, and all would else be read whenever one starts.
    if (has_items) (*item.mutable_annotations())[std::string(annotation::kArrayItems)].clear();
  }
  return CountElements(prepared.size());
}

std::optional<Problem> Submit::CountElements(std::size_t more) {
  elements_ += more;
  if (elements_ <= kMaxElementsPerSubmit) return std::nullopt;
  return Refuse("", "with its arrays written out, a submit holds at most {} jobs; split it",
                kMaxElementsPerSubmit);
}

std::optional<Problem> Submit::Prepare(const std::string& queue, const std::string& job_set,
                                       std::string_view job) {
  bytes_ += job.size();
  RETURN_IF_PROBLEM(CheckSize());
  if (targets_.empty() || targets_.back().queue != queue || targets_.back().job_set != job_set) {
    if (auto problem = ValidateQueueName(queue)) return problem;
    if (auto problem = ValidateJobSetId(job_set)) return problem;
    targets_.push_back({queue, job_set});
    models_.clear();
  }
  const std::optional<JobOutline> outline = JobOutline::Of(job);
  const auto model = outline ? models_.find(outline->frame()) : models_.end();
  if (model == models_.end() || !array_items_.empty()) return PrepareInFull(job, outline);
  RETURN_IF_PROBLEM(CountElements(1));
  PrepareLike(model->second, *outline);
  return std::nullopt;
}

std::optional<Problem> Submit::PrepareInFull(std::string_view job,
                                             const std::optional<JobOutline>& outline) {
  ScratchJob scratch;
  api::JobSubmitRequestItem& item = scratch.item();
  if (!item.ParseFromArray(job.data(), static_cast<int>(job.size()))) {
    return Refuse("", "the job is not a valid {}; its text fields must be UTF-8",
                  item.GetTypeName());
  }
  const std::string& queue = targets_.back().queue;
  if (auto problem = ValidateJob(item, Strictness::kLenient)) return problem;
  if (auto problem = gangs_.Add(jobs_.size(), queue, item)) return problem;
  ApplyDefaults(item);
  std::optional<logv1::Route> route;
  RETURN_IF_PROBLEM(place_.Choose(queue, item, route));

  Prepared prepared{.target = static_cast<std::uint32_t>(targets_.size() - 1)};
  prepared.job.set_priority(NormalizePriority(item.priority()));
  prepared.job.set_client_id(item.client_id());
  item.clear_priority();
  item.clear_client_id();
  if (const std::optional<GangSpec> gang = GangOf(item)) DescribeGang(*gang, prepared.job);
  RETURN_IF_PROBLEM(TakeArray(item, prepared));
  std::uint32_t spec = 0;
  if (auto problem = InternSpec(item, route, spec)) return problem;
  prepared.job.set_spec(spec);

  // Parsing may have merged or reordered the words of a job that was oddly encoded.
  if (outline && models_.size() < kMostModels && !prepared.array && !prepared.job.has_gang() &&
      outline->HasWordsOf(specs_[spec].logged.item())) {
    models_[outline->frame()] = {.spec = spec,
                                 .priority = prepared.job.priority(),
                                 .route = route ? route->SerializeAsString() : "",
                                 .named = FindAnnotation(item, annotation::kName) != nullptr};
  }
  jobs_.push_back(std::move(prepared));
  return std::nullopt;
}

void Submit::PrepareLike(const Model& model, const JobOutline& outline) {
  std::string item = outline.Fill(specs_[model.spec].logged.item());
  std::optional<std::uint32_t> index = FindSpec(item, model.route);
  if (!index) {
    Spec spec = specs_[model.spec];
    spec.logged.set_item(std::move(item));
    if (!model.named) {
      spec.logged.set_name(Excerpt(CommandLineOf(outline.CommandLine()), kMaxNameBytes));
    }
    index = AddSpec(std::move(spec), model.route);
  }
  Prepared& prepared = jobs_.emplace_back();
  prepared.target = targets_.size() - 1;
  prepared.job.set_spec(*index);
  prepared.job.set_priority(model.priority);
  if (!outline.client_id().empty()) prepared.job.set_client_id(std::string(outline.client_id()));
}

std::optional<std::uint32_t> Submit::FindSpec(std::string_view item, std::string_view route) const {
  const auto known = spec_indexes_.find({item, std::string(route)});
  return known == spec_indexes_.end() ? std::nullopt : std::optional(known->second);
}

std::uint32_t Submit::AddSpec(Spec spec, std::string route) {
  const std::uint32_t index = specs_.size();
  const std::string_view item = specs_.emplace_back(std::move(spec)).logged.item();
  spec_indexes_.emplace(std::pair(item, std::move(route)), index);
  return index;
}

std::optional<Problem> Submit::InternSpec(const api::JobSubmitRequestItem& item,
                                          const std::optional<logv1::Route>& route,
                                          std::uint32_t& index) {
  std::string bytes = ToOrderedBytes(item);
  std::string route_bytes = route ? route->SerializeAsString() : "";
  if (const std::optional<std::uint32_t> known = FindSpec(bytes, route_bytes)) {
    index = *known;
    return std::nullopt;
  }
  if (!route) RETURN_IF_PROBLEM(place_.Check(item));
  if (blobs_down_.ok()) {
    const StatusOr<std::optional<Problem>> problem =
        CheckSource(backend_.blobs, options_.owner, options_.from_network, options_.dry_run, item);
    blobs_down_ = problem.status();
    if (problem.ok() && *problem) return *problem;
  }

  logv1::Shape shape = ShapeOf(item);
  shape.set_needs(NeedsOf(item, options_.from_network));
  if (route) *shape.mutable_route() = *route;
  for (const logv1::Amount& request : shape.requests()) resources_.insert(request.resource());
  if (resources_.size() > kMaxResourceNames) {
    return Problem{"podSpec", fmt::format("a submit names at most {} kinds of resource; check the "
                                          "keys under requests and limits",
                                          kMaxResourceNames)};
  }
  const auto [entry, added] = shape_indexes_.try_emplace(shape.SerializeAsString(), shapes_.size());
  if (added) shapes_.push_back(std::move(shape));

  Spec spec{.dependencies = DependenciesOf(item), .max_running = MaxRunningOf(item)};
  spec.logged.set_item(std::move(bytes));
  spec.logged.set_shape(entry->second);
  spec.logged.set_name(NameOf(item));
  spec.logged.set_external_uri(item.external_job_uri());
  index = AddSpec(std::move(spec), std::move(route_bytes));
  return std::nullopt;
}

StatusOr<Submit::Result> Submit::Commit() {
  Result result{.jobs = std::vector<Result::Job>(jobs_.size()), .notice = place_.Notice()};
  std::vector<std::size_t> keys = DeduplicationKeys();
  // With nothing to look up, a submit overlaps the views' work, but must not leave them far behind.
  constexpr Position kRecordsAhead = 4;
  const Position lag = keys.empty() ? kRecordsAhead : 0;
  const std::shared_ptr<void> claim = backend_.claims.Claim(std::move(keys));
  bool resent = false;
  RETURN_IF_ERROR(backend_.views.AwaitLag(lag));
  RETURN_IF_ERROR(backend_.views.Peek([&](ViewReader& views) {
    ASSIGN_OR_RETURN(resent, FindStored(views, result));
    return OkStatus();
  }));
  if (resent || std::ranges::all_of(result.jobs, &Result::Job::duplicate)) return result;
  RETURN_IF_ERROR(place_.Confirm());
  RETURN_IF_ERROR(blobs_down_);

  for (int tries = 0; tries < kTriesWithStaleHolds; ++tries) {
    ASSIGN_OR_RETURN(Submission submission, Assemble(result));
    if (result.refusal) return result;
    bool settled = false;
    RETURN_IF_ERROR(backend_.engine.Execute(
        [&](Engine& engine) { settled = Queue(engine, submission, result); }));
    if (settled) return result;
  }
  return StaleHoldsError();
}

std::vector<std::size_t> Submit::DeduplicationKeys() const {
  std::vector<std::size_t> keys;
  if (!options_.submit_id.empty()) keys.push_back(absl::HashOf(options_.submit_id));
  for (const auto& [target, job, array] : jobs_) {
    if (!job.client_id().empty()) {
      keys.push_back(absl::HashOf(targets_[target].queue, job.client_id()));
    }
  }
  return keys;
}

StatusOr<bool> Submit::FindStored(ViewReader& views, Result& result) const {
  std::optional<SubmitRow> stored;
  if (!options_.submit_id.empty()) {
    ASSIGN_OR_RETURN(stored, views.FindSubmit(options_.submit_id));
  }
  Id first_id;
  if (stored) {
    ASSIGN_OR_RETURN(const JobRow first, views.Job(stored->first_job));
    first_id = first.id;
  }

  const std::int64_t since_us = ToMicros(Now() - kClientIdLifetime);
  const JobNumber before = stored ? stored->first_job : std::numeric_limits<std::int64_t>::max();
  std::uint64_t fresh = 0;
  for (std::size_t i = 0; i < jobs_.size(); ++i) {
    Result::Job& job = result.jobs[i];
    if (const std::string& client_id = jobs_[i].job.client_id(); !client_id.empty()) {
      ASSIGN_OR_RETURN(job.id, views.FindByClientId(targets_[jobs_[i].target].queue, client_id,
                                                    since_us, before));
      job.duplicate = job.id.has_value();
    }
    if (job.duplicate) {
      ASSIGN_OR_RETURN(const std::optional<JobRow> first, views.FindJob(job.id->Ulid()));
      if (!first || first->array == 0) continue;
      ASSIGN_OR_RETURN(job.array_size, views.ArraySize(*first));
      continue;
    }
    if (jobs_[i].array) job.array_size = jobs_[i].size();
    if (stored) job.id = first_id + std::exchange(fresh, fresh + jobs_[i].size());
  }
  if (stored && (fresh != stored->job_count || stored->owner != options_.owner ||
                 stored->from_network != options_.from_network)) {
    return InvalidArgument("the submit id {} was used before for other jobs; choose a new one",
                           Excerpt(options_.submit_id));
  }
  return stored.has_value();
}

StatusOr<Submission> Submit::Assemble(Result& result) const {
  Submission submission;
  submission.opening.set_submit_id(options_.submit_id);
  submission.opening.set_owner(options_.owner);
  submission.opening.set_from_network(options_.from_network);
  if (options_.context) *submission.opening.mutable_context() = *options_.context;

  SubmissionWriter writer(submission);
  for (std::size_t i = 0; i < jobs_.size(); ++i) {
    if (result.jobs[i].duplicate) continue;
    const Prepared& prepared = jobs_[i];
    const Target& target = targets_[prepared.target];
    const logv1::JobsSubmitted::Spec& spec = specs_[prepared.job.spec()].logged;
    const auto add = [&](logv1::JobsSubmitted::Job job) {
      writer.Add(target.queue, target.job_set, spec, shapes_[spec.shape()], std::move(job));
    };
    if (!prepared.array) {
      add(prepared.job);
      continue;
    }
    std::uint32_t position = 0;
    prepared.array->Visit([&](std::uint32_t index, std::string_view item) {
      logv1::JobsSubmitted::Job element = prepared.job;
      if (position > 0) element.clear_client_id();
      element.set_array_index(index);
      element.set_array_position(position++);
      if (!item.empty()) element.set_array_item(std::string(item));
      add(std::move(element));
    });
  }
  // Last, so that the counts are as fresh as can be.
  RETURN_IF_ERROR(AddHolds(result, submission));
  return submission;
}

Status Submit::AddHolds(Result& result, Submission& submission) const {
  if (std::ranges::all_of(specs_, [](const Spec& spec) {
        return spec.dependencies.empty() && spec.max_running == 0;
      })) {
    return OkStatus();
  }
  std::vector<HoldSubject> subjects;
  subjects.reserve(jobs_.size());
  JobNumber next = kOwnJobs;
  for (std::size_t i = 0; i < jobs_.size(); ++i) {
    const Target& target = targets_[jobs_[i].target];
    const Spec& spec = specs_[jobs_[i].job.spec()];
    subjects.push_back({target.queue, target.job_set, spec.logged.name(), spec.dependencies,
                        spec.max_running, next, jobs_[i].size(), result.jobs[i].id});
    if (!result.jobs[i].duplicate) next += jobs_[i].size();
  }
  return backend_.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(result.refusal,
                     PlanHolds(views, subjects, options_.watches_all, submission.holds));
    return OkStatus();
  });
}

bool Submit::Queue(Engine& engine, Submission& submission, Result& result) const {
  if (const auto odd = gangs_.CheckDefaultClass(engine.policy().default_class)) {
    result.refusal = {odd->first, odd->second};
    return true;
  }
  NameDefaultClass(engine.policy().default_class, submission);
  Admission admission = engine.Check(submission);
  if (admission.stale) return false;
  result.refusal = FirstRefusal(admission, result.jobs, options_.refuse_impossible);
  if (result.refusal) return true;
  result.warnings = admission.warnings;
  if (options_.dry_run) return true;
  Id next = engine.Submit(std::move(submission), admission);
  if (options_.on_queued) options_.on_queued(engine, admission.first_job);
  for (Result::Job& job : result.jobs) {
    if (!job.duplicate) job.id = std::exchange(next, next + std::max(job.array_size, 1U));
  }
  return true;
}

}  // namespace armada
