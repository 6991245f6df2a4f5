#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "core/engine/admission.h"
#include "core/spec/gang.h"

namespace armada {

inline void DescribeGang(const GangSpec& gang, logv1::JobsSubmitted::Job& member) {
  member.mutable_gang()->set_id(gang.id);
  member.mutable_gang()->set_cardinality(gang.cardinality);
  member.mutable_gang()->set_uniformity_label(gang.uniformity_label);
}

// Lays jobs out as a Submission's events, each bounded in jobs and bytes, as the log's records must
// be. A spec is written once, however many events its jobs span.
class SubmissionWriter {
 public:
  explicit SubmissionWriter(Submission& submission) : submission_(submission) {}

  // Specs and shapes are told apart by their addresses, which must not change meanwhile.
  void Add(const std::string& queue, const std::string& job_set,
           const logv1::JobsSubmitted::Spec& spec, const logv1::Shape& shape,
           logv1::JobsSubmitted::Job job);

 private:
  Submission& submission_;
  std::uint64_t added_ = 0;
  absl::flat_hash_map<const logv1::JobsSubmitted::Spec*, JobNumber> first_users_;
  // Of the last event:
  absl::flat_hash_map<const logv1::JobsSubmitted::Spec*, int> specs_;
  absl::flat_hash_map<const logv1::Shape*, int> shapes_;
  std::size_t bytes_ = 0;
};

}  // namespace armada
