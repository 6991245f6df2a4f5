#include "daemon/server/submission_writer.h"

#include <utility>

namespace armada {
namespace {

constexpr int kJobsPerEvent = 4096;
constexpr std::size_t kBytesPerEvent = std::size_t{256} << 10U;

}  // namespace

void SubmissionWriter::Add(const std::string& queue, const std::string& job_set,
                           const logv1::JobsSubmitted::Spec& spec, const logv1::Shape& shape,
                           logv1::JobsSubmitted::Job job) {
  std::vector<logv1::JobsSubmitted>& groups = submission_.groups;
  if (groups.empty() || groups.back().jobs_size() >= kJobsPerEvent || bytes_ >= kBytesPerEvent ||
      groups.back().queue() != queue || groups.back().job_set() != job_set) {
    groups.emplace_back().set_queue(queue);
    groups.back().set_job_set(job_set);
    specs_.clear();
    shapes_.clear();
    bytes_ = 0;
  }

  logv1::JobsSubmitted& group = groups.back();
  const auto [index, new_here] = specs_.try_emplace(&spec, group.specs_size());
  if (new_here) {
    logv1::JobsSubmitted::Spec& copy = *group.add_specs();
    if (const auto [user, first] = first_users_.try_emplace(&spec, kOwnJobs + added_); first) {
      copy = spec;
    } else {
      copy.set_same_as(user->second);
      copy.set_external_uri(spec.external_uri());
    }
    const auto [place, new_shape] = shapes_.try_emplace(&shape, group.shapes_size());
    if (new_shape) *group.add_shapes() = shape;
    copy.set_shape(place->second);
    bytes_ += copy.item().size();
  }
  bytes_ += job.array_item().size();
  job.set_spec(index->second);
  *group.add_jobs() = std::move(job);
  ++added_;
}

}  // namespace armada
