#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/util/message_differencer.h>

#include "core/base/check.h"
#include "core/spec/job_spec.h"
#include "core/spec/outline.h"
#include "target.h"

namespace armada {

// Holds the outline to protobuf's own parser, with the frame for the first job of a sweep.
Status Fuzz(std::string_view input) {
  const std::optional<JobOutline> outline = JobOutline::Of(input);
  if (!outline) return InvalidArgument("it has no outline");
  const std::optional<JobOutline> first = JobOutline::Of(outline->frame());
  CHECK(first && first->frame() == outline->frame(), "the frame has another frame");

  const google::protobuf::LogSilencer silencer;  // It would tell of each text that is not UTF-8.
  api::JobSubmitRequestItem job;
  api::JobSubmitRequestItem model;
  const bool parsed = job.ParseFromString(std::string(input));
  CHECK(model.ParseFromString(outline->frame()) == parsed, "only one of the two can be parsed");
  if (!parsed) return InvalidArgument("it is not a job");
  CHECK(outline->client_id() == job.client_id(), "the client id differs");
  for (api::JobSubmitRequestItem* each : {&job, &model}) {
    each->clear_client_id();
    each->clear_priority();
  }
  const std::string model_bytes = model.SerializeAsString();
  if (!first->HasWordsOf(model_bytes)) return InvalidArgument("its words are out of order");

  api::JobSubmitRequestItem filled;
  CHECK(filled.ParseFromString(outline->Fill(model_bytes)), "the result cannot be parsed");
  CHECK(google::protobuf::util::MessageDifferencer::Equals(filled, job), "the result differs");
  return OkStatus();
}

}  // namespace armada
