#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/api/proto/armadad/lookout.pb.h"
#include "daemon/lookout/job_table.h"

namespace armada {

// Jobs by state.
class StateTally {
 public:
  void Add(int state) { ++jobs_.at(state); }
  void WriteTo(google::protobuf::RepeatedPtrField<v1::StateCount>& counts) const;

 private:
  std::array<std::uint32_t, api::JobState_ARRAYSIZE> jobs_ = {};
};

// Filters, sorts and groups the jobs of a table that is up to date. It begins with all of them.
class JobSearch {
 public:
  JobSearch(JobTable& table, ViewReader& views, Time now);

  // kInvalidArgument if the filter does not suit its field.
  Status Keep(const v1::FieldFilter& filter);

  std::size_t size() const { return found_.size(); }
  StatusOr<std::vector<JobNumber>> Page(const v1::JobField& order, bool descending,
                                        std::size_t skip, std::size_t take);
  Status Group(const v1::GroupJobsRequest& request, v1::JobGroups& groups);

 private:
  // One field of every job, by its index in the table.
  struct Column {
    v1::JobField::Name name;
    const JobFacts* jobs = nullptr;
    const RunFacts* runs = nullptr;
    const TextTable* texts = nullptr;  // Null for a number.
    std::int64_t now_us = 0;

    std::uint32_t Key(std::uint32_t job) const;
    std::int64_t Number(std::uint32_t job) const;
  };

  StatusOr<Column> Load(const v1::JobField& field);
  Status KeepIds(const v1::FieldFilter& filter);

  JobTable& table_;
  ViewReader& views_;
  const Time now_;
  std::vector<std::uint32_t> found_;  // In order.
};

}  // namespace armada
