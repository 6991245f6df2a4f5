#include "daemon/server/submit.h"

#include <algorithm>
#include <limits>
#include <utility>

#include <absl/hash/hash.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/annotations.h"
#include "core/spec/command_line.h"
#include "core/spec/limits.h"
#include "core/spec/shapes.h"
#include "daemon/server/deduplication.h"

namespace armada {
namespace {

constexpr auto kClientIdLifetime = std::chrono::days(7);
constexpr std::size_t kMaxResourceNames = 64;
constexpr std::size_t kMaxNameBytes = 200;

// An event's jobs are bounded in number and size, and so are the log's records.
constexpr int kJobsPerGroup = 4096;
constexpr std::size_t kSpecBytesPerGroup = std::size_t{256} << 10U;

// Equal messages give equal bytes only if their maps are written in order.
std::string CanonicalBytes(const api::JobSubmitRequestItem& item) {
  std::string bytes;
  bytes.reserve(item.ByteSizeLong());
  {
    google::protobuf::io::StringOutputStream output(&bytes);
    google::protobuf::io::CodedOutputStream coded(&output);
    coded.SetSerializationDeterministic(true);
    item.SerializeWithCachedSizes(&coded);
  }
  return bytes;
}

std::string NameOf(const api::JobSubmitRequestItem& item) {
  const auto given = item.annotations().find(std::string(annotation::kName));
  return Excerpt(given != item.annotations().end() ? given->second
                                                   : CommandLineOf(item.pod_spec().containers(0)),
                 kMaxNameBytes);
}

// Writes the class into the specs that name none. Only the engine knows it, and its thread has no
// time to parse them; but bytes added to a message are merged into it when it is read.
void NameDefaultClass(const std::string& name, Submission& submission) {
  api::JobSubmitRequestItem addition;
  addition.mutable_pod_spec()->set_priorityclassname(name);
  const std::string bytes = addition.SerializeAsString();
  for (logv1::JobsSubmitted& group : submission.groups) {
    for (logv1::JobsSubmitted::Spec& spec : *group.mutable_specs()) {
      if (group.shapes(static_cast<int>(spec.shape())).priority_class().empty()) {
        spec.mutable_item()->append(bytes);
      }
    }
  }
}

const char* FieldOf(const Admission::Rejection& rejection) {
  if (rejection.unknown_class) return "podSpec.priorityClassName";
  return rejection.about_gang ? "annotations" : "podSpec";
}

// The first job for which the whole submit is refused.
std::optional<Submit::JobProblem> FirstRefusal(const Admission& admission,
                                               const std::vector<std::size_t>& fresh,
                                               bool refuse_impossible) {
  std::optional<Submit::JobProblem> first;
  for (const Admission::Rejection& rejection : admission.rejections) {
    if (!refuse_impossible && !rejection.unknown_class) continue;
    const auto own = std::ranges::lower_bound(rejection.jobs, admission.first_job);
    const std::size_t job = fresh[*own - admission.first_job];
    if (!first || job < first->job) first = {job, {FieldOf(rejection), rejection.reason}};
  }
  return first;
}

}  // namespace

Submit::Submit(const Backend& backend, Options options)
    : backend_(backend),
      options_(std::move(options)),
      runtime_(backend.runtime, options_.context.has_value()) {}

std::optional<Submit::JobProblem> Submit::Add(const std::string& queue, const std::string& job_set,
                                              api::JobSubmitRequestItem item) {
  std::optional<Problem> problem = Prepare(queue, job_set, item);
  if (!problem) return std::nullopt;
  return JobProblem{jobs_.size(), *std::move(problem)};
}

std::optional<Problem> Submit::Prepare(const std::string& queue, const std::string& job_set,
                                       api::JobSubmitRequestItem& item) {
  bytes_ += item.ByteSizeLong();
  if (jobs_.size() >= kMaxJobsPerSubmit || bytes_ > kMaxSubmitBytes) {
    return Problem{"", fmt::format("a submit holds at most {} jobs and {}; split it",
                                   kMaxJobsPerSubmit, HumanBytes(kMaxSubmitBytes))};
  }
  if (targets_.empty() || targets_.back().queue != queue || targets_.back().job_set != job_set) {
    if (auto problem = ValidateQueueName(queue)) return problem;
    if (auto problem = ValidateJobSetId(job_set)) return problem;
    targets_.push_back({queue, job_set});
  }
  if (auto problem = ValidateJob(item, Strictness::kLenient)) return problem;
  if (auto problem = gangs_.Add(queue, item)) return problem;
  ApplyDefaults(item);

  Prepared prepared{.target = static_cast<std::uint32_t>(targets_.size() - 1)};
  prepared.job.set_priority(NormalizePriority(item.priority()));
  prepared.job.set_client_id(item.client_id());
  item.clear_priority();
  item.clear_client_id();
  if (const std::optional<GangSpec> gang = GangOf(item)) {
    prepared.job.mutable_gang()->set_id(gang->id);
    prepared.job.mutable_gang()->set_cardinality(gang->cardinality);
    prepared.job.mutable_gang()->set_uniformity_label(gang->uniformity_label);
  }
  std::uint32_t spec = 0;
  if (auto problem = InternSpec(item, spec)) return problem;
  prepared.job.set_spec(spec);
  jobs_.push_back(std::move(prepared));
  return std::nullopt;
}

std::optional<Problem> Submit::InternSpec(const api::JobSubmitRequestItem& item,
                                          std::uint32_t& index) {
  std::string bytes = CanonicalBytes(item);
  if (const auto known = spec_indexes_.find(bytes); known != spec_indexes_.end()) {
    index = known->second;
    return std::nullopt;
  }
  if (auto problem = runtime_.Add(item)) return problem;

  logv1::Shape shape = ShapeOf(item);
  for (const logv1::Amount& request : shape.requests()) resources_.insert(request.resource());
  if (resources_.size() > kMaxResourceNames) {
    return Problem{"podSpec", fmt::format("a submit names at most {} kinds of resource; check the "
                                          "keys under requests and limits",
                                          kMaxResourceNames)};
  }
  const auto [entry, added] = shape_indexes_.try_emplace(shape.SerializeAsString(), shapes_.size());
  if (added) shapes_.push_back(std::move(shape));

  index = specs_.size();
  logv1::JobsSubmitted::Spec& spec = specs_.emplace_back();
  spec.set_item(std::move(bytes));
  spec.set_shape(entry->second);
  spec.set_name(NameOf(item));
  spec.set_external_uri(item.external_job_uri());
  spec_indexes_.emplace(spec.item(), index);
  return std::nullopt;
}

StatusOr<Submit::Result> Submit::Commit() {
  Result result{.jobs = std::vector<Result::Job>(jobs_.size()), .notice = runtime_.Notice()};
  const std::shared_ptr<void> claim = backend_.claims.Claim(DeduplicationKeys());
  bool resent = false;
  RETURN_IF_ERROR(backend_.views.Read([&](ViewReader& views) {
    ASSIGN_OR_RETURN(resent, FindStored(views, result));
    return OkStatus();
  }));
  std::vector<std::size_t> fresh;
  for (std::size_t i = 0; i < jobs_.size(); ++i) {
    if (!result.jobs[i].duplicate) fresh.push_back(i);
  }
  if (resent || fresh.empty()) return result;
  if (options_.from_network) {
    RETURN_IF_ERROR(backend_.runtime.accounts.AccountFor(options_.owner).status());
  }

  Submission submission = Assemble(fresh);
  std::optional<Id> first_id;
  RETURN_IF_ERROR(backend_.engine.Execute([&](Engine& engine) {
    if (const auto odd = gangs_.CheckDefaultClass(engine.policy().default_class)) {
      result.refusal = {odd->first, odd->second};
      return;
    }
    NameDefaultClass(engine.policy().default_class, submission);
    Admission admission = engine.Check(submission);
    result.refusal = FirstRefusal(admission, fresh, options_.refuse_impossible);
    if (result.refusal) return;
    if (!options_.dry_run) first_id = engine.Submit(std::move(submission), admission);
    result.warnings = std::move(admission.warnings);
  }));
  for (std::size_t i = 0; first_id && i < fresh.size(); ++i)
    result.jobs[fresh[i]].id = *first_id + i;
  return result;
}

std::vector<std::size_t> Submit::DeduplicationKeys() const {
  std::vector<std::size_t> keys;
  if (!options_.submit_id.empty()) keys.push_back(absl::HashOf(options_.submit_id));
  for (const auto& [target, job] : jobs_) {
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
    if (stored && !job.duplicate) job.id = first_id + fresh++;
  }
  if (stored && (fresh != stored->job_count || stored->owner != options_.owner ||
                 stored->from_network != options_.from_network)) {
    return InvalidArgument("the submit id {} was used before for other jobs; choose a new one",
                           Excerpt(options_.submit_id));
  }
  return stored.has_value();
}

Submission Submit::Assemble(const std::vector<std::size_t>& fresh) {
  Submission submission;
  submission.opening.set_submit_id(options_.submit_id);
  submission.opening.set_owner(options_.owner);
  submission.opening.set_from_network(options_.from_network);
  if (options_.context) *submission.opening.mutable_context() = *options_.context;

  // From this submit's indexes to those of the current group.
  absl::flat_hash_map<std::uint32_t, int> specs;
  absl::flat_hash_map<std::uint32_t, int> shapes;
  std::size_t spec_bytes = 0;
  std::uint32_t current_target = 0;
  for (const std::size_t index : fresh) {
    auto& [target, job] = jobs_[index];
    if (submission.groups.empty() || target != current_target ||
        submission.groups.back().jobs_size() >= kJobsPerGroup ||
        (spec_bytes >= kSpecBytesPerGroup && !specs.contains(job.spec()))) {
      logv1::JobsSubmitted& group = submission.groups.emplace_back();
      group.set_queue(targets_[target].queue);
      group.set_job_set(targets_[target].job_set);
      current_target = target;
      specs.clear();
      shapes.clear();
      spec_bytes = 0;
    }

    logv1::JobsSubmitted& group = submission.groups.back();
    const auto [spec, new_spec] = specs.try_emplace(job.spec(), group.specs_size());
    if (new_spec) {
      logv1::JobsSubmitted::Spec& copy = *group.add_specs() = specs_[job.spec()];
      const auto [shape, new_shape] = shapes.try_emplace(copy.shape(), group.shapes_size());
      if (new_shape) *group.add_shapes() = shapes_[copy.shape()];
      copy.set_shape(shape->second);
      spec_bytes += copy.item().size();
    }
    job.set_spec(spec->second);
    *group.add_jobs() = std::move(job);
  }
  return submission;
}

}  // namespace armada
