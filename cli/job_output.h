#pragma once

#include <string>

#include "cli/client/client.h"
#include "cli/ui/job_text.h"

namespace armada {

// Copies a job's standard output and error to ours, byte for byte, each byte once though the
// connection drops, with a note between attempts. Returns the job as it was when the output ended.
// kAborted if our own output cannot be written.
StatusOr<v1::JobSummary> CopyOutput(Client& client, v1::ReadLogsRequest request);

// The same for the last attempt of a job that has ended, with each line after a label that names
// the job. On a terminal, control characters are made harmless. Each write is run through `around`.
Status CopyLabelledOutput(Client& client, const v1::JobSummary& job, bool all_to_standard_error,
                          absl::FunctionRef<Status(absl::FunctionRef<Status()>)> around);

}  // namespace armada
