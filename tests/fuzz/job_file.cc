#include "core/spec/job_file.h"

#include "core/api/codec/encode.h"
#include "core/base/check.h"
#include "core/base/text.h"
#include "target.h"

namespace armada {

Status Fuzz(std::string_view input) {
  const bool is_strict = JobFile::Read(std::string(input), "f", Strictness::kStrict).ok();
  StatusOr<JobFile> file = JobFile::Read(std::string(input), "f", Strictness::kLenient);
  if (!file.ok()) {
    CHECK(!is_strict && IsUtf8(Message(file.status())), "{}", Message(file.status()));
    return file.status();
  }
  for (api::JobSubmitRequest& request : file->requests()) {
    for (api::JobSubmitRequestItem& job : *request.mutable_job_request_items()) {
      ApplyDefaults(job);
      const std::optional<Problem> problem = ValidateJob(job, Strictness::kLenient);
      CHECK(!problem, "with its defaults it is refused: {}", problem->message);
      PodRequests(PodOf(job));
      const std::string once = ToJson(job);
      ApplyDefaults(job);
      CHECK(ToJson(job) == once, "defaults change it twice");
      CHECK(IsUtf8(ToYaml(job)), "it cannot be shown");
    }
  }
  // A warning may tell of a key that was passed over.
  return file->warnings().empty() ? OkStatus() : InvalidArgument("{}", file->warnings().front());
}

}  // namespace armada
