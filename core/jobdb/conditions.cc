#include "core/jobdb/conditions.h"

namespace armada {
namespace {

HoldVerdict JudgeOne(const Condition& condition) {
  const v1::Rule rule = condition.rule();
  const bool any_bad = condition.failed() + condition.cancelled() > 0;
  const bool any_good = condition.succeeded() + condition.not_needed() > 0;
  const HoldVerdict run{.decided = true};
  const HoldVerdict not_needed{true, v1::SKIP_NOT_NEEDED, &condition};
  const HoldVerdict ruled_out{
      true, condition.failed() > 0 ? v1::SKIP_PARENT_FAILED : v1::SKIP_PARENT_CANCELLED,
      &condition};

  if (any_bad && (rule == v1::RULE_ALL_SUCCESS || rule == v1::RULE_NONE_FAILED)) return ruled_out;
  if (condition.pending() > 0) return {.ground = &condition};
  if (rule == v1::RULE_ANY_END) return run;
  if (!any_bad && condition.succeeded() == 0) return not_needed;
  if (rule == v1::RULE_AT_LEAST_ONE_SUCCESS) return any_good ? run : ruled_out;
  if (rule == v1::RULE_AT_LEAST_ONE_FAILED) return any_bad ? run : not_needed;
  if (rule == v1::RULE_ALL_FAILED) return any_good ? not_needed : run;
  return run;
}

}  // namespace

void AppendJobs(JobNumber first, std::uint64_t count, JobRanges& ranges) {
  if (ranges.empty() || ranges.rbegin()->first() + ranges.rbegin()->count() != first) {
    ranges.Add()->set_first(first);
  }
  ranges.rbegin()->set_count(ranges.rbegin()->count() + count);
}

void CountEnd(const JobEnd& end, Condition& condition) {
  condition.set_pending(condition.pending() - 1);
  if (end.state == api::SUCCEEDED) return condition.set_succeeded(condition.succeeded() + 1);
  if (end.skip == v1::SKIP_NOT_NEEDED) return condition.set_not_needed(condition.not_needed() + 1);

  const bool cancelled = end.state == api::CANCELLED && end.skip != v1::SKIP_PARENT_FAILED;
  if (condition.failed() == 0 && (!cancelled || condition.cancelled() == 0)) {
    condition.set_culprit(end.id.Bytes());
    condition.set_culprit_skipped(end.skip != v1::SKIP_UNSPECIFIED);
  }
  if (cancelled) return condition.set_cancelled(condition.cancelled() + 1);
  condition.set_failed(condition.failed() + 1);
}

HoldVerdict Judge(const logv1::JobsHeld& hold) {
  HoldVerdict verdict{.decided = true};
  for (const Condition& condition : hold.conditions()) {
    const HoldVerdict one = JudgeOne(condition);
    if (one.skip == v1::SKIP_PARENT_FAILED || one.skip == v1::SKIP_PARENT_CANCELLED) return one;
    if (verdict.decided && one.ground != nullptr) verdict = one;
  }
  return verdict;
}

}  // namespace armada
