#include "core/spec/runtimes.h"

#include <algorithm>
#include <array>

#include "core/api/proto/armadad/types.pb.h"
#include "core/spec/annotations.h"
#include "core/spec/problems.h"
#include "core/spec/workspace.h"

namespace armada {
namespace {

namespace v1 = ::armadad::v1;

struct Row {
  std::string_view name;
  v1::Ability ability;
};

// By JobRuntime.
constexpr auto kRuntimes = std::to_array<Row>({{"process", v1::ABILITY_PROCESSES},
                                               {"container", v1::ABILITY_CONTAINERS},
                                               {"kubernetes", v1::ABILITY_KUBERNETES}});

const Row& RowOf(JobRuntime runtime) { return kRuntimes.at(static_cast<std::size_t>(runtime)); }

}  // namespace

std::optional<JobRuntime> ParseRuntime(std::string_view name) {
  const auto* row = std::ranges::find(kRuntimes, name, &Row::name);
  if (row == kRuntimes.end()) return std::nullopt;
  return static_cast<JobRuntime>(row - kRuntimes.begin());
}

std::optional<JobRuntime> StatedRuntime(const api::JobSubmitRequestItem& job) {
  const std::string* name = FindAnnotation(job, annotation::kRuntime);
  return name == nullptr ? std::nullopt : ParseRuntime(*name);
}

void SetRuntime(JobRuntime runtime, api::JobSubmitRequestItem& job) {
  (*job.mutable_annotations())[std::string(annotation::kRuntime)] = RowOf(runtime).name;
}

std::uint32_t NeedsOf(const api::JobSubmitRequestItem& job, bool from_network) {
  std::uint32_t needs = RowOf(StatedRuntime(job).value_or(JobRuntime::kProcess)).ability;
  if (SourceOf(job)) needs |= v1::ABILITY_CHECKOUTS;
  if (!OutputsOf(job).empty()) needs |= v1::ABILITY_OUTPUTS;
  if (from_network) needs |= v1::ABILITY_OTHER_USERS;
  return needs;
}

}  // namespace armada
