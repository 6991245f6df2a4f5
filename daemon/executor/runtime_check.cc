#include "daemon/executor/runtime_check.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/problems.h"

namespace armada {

RuntimeCheck::RuntimeCheck(const ProcessRuntimeOptions& options, bool has_context,
                           std::optional<std::string> network_user)
    : options_(options),
      has_context_(has_context),
      network_user_(std::move(network_user)),
      processes_(options, has_context) {}

void RuntimeCheck::Choose(api::JobSubmitRequestItem& job) const {
  if (!options_.container.by_default || FindAnnotation(job, annotation::kRuntime) != nullptr)
    return;
  const auto has_image = [](const k8s::Container& container) { return !container.image().empty(); };
  if (std::ranges::any_of(job.pod_spec().containers(), has_image) ||
      std::ranges::any_of(job.pod_spec().initcontainers(), has_image)) {
    (*job.mutable_annotations())[std::string(annotation::kRuntime)] = "container";
  }
}

std::optional<Problem> RuntimeCheck::Add(const api::JobSubmitRequestItem& job) {
  if (!RunsInContainers(job)) return processes_.Add(job);
  if (!rights_) {
    const StatusOr<ContainerEngine> engine = FindEngine(options_.container);
    if (!engine.ok()) {
      return InAnnotation(
          annotation::kRuntime,
          Refuse("", "{}, or run the job on the host: leave out --image, or set {} to process",
                 Message(engine.status()), annotation::kRuntime));
    }
    // A user with no account is refused later, with the submit as a whole.
    const SystemAccount* account =
        network_user_ ? options_.accounts.AccountFor(*network_user_).value_or(nullptr) : nullptr;
    rights_.emplace(*engine, has_context_, network_user_.has_value(), account);
  }
  RETURN_IF_PROBLEM(CheckContainerJob(job, options_.container, *rights_));
  NoteWhatNeedsKubernetes(job, unhonoured_);
  NoteUnhonouredInContainers(job.pod_spec(), unhonoured_);
  return std::nullopt;
}

std::optional<std::string> RuntimeCheck::Notice() const {
  std::optional<std::string> notice = processes_.Notice();
  if (unhonoured_.empty()) return notice;
  const std::vector<std::string> names(unhonoured_.begin(), unhonoured_.end());
  return fmt::format("{}not honoured in containers: {}", notice ? *notice + "; " : "",
                     Join(names, ", "));
}

}  // namespace armada
