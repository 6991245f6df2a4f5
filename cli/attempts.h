#pragma once

// How jobs' attempts ended, with the ends of their output.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "cli/client/client.h"
#include "cli/ui/job_text.h"
#include "core/api/proto/armadad/monitor.pb.h"
#include "core/base/ids.h"

namespace armada {

// Each job's, from its first. A job that never ran has no entry.
using Attempts = std::map<Id, std::vector<v1::AttemptEnding>>;

// Of at most 1,000 jobs. The last `attempts_with_output` of each have `tail_bytes` of each stream.
StatusOr<Attempts> ReadAttempts(Client& client, std::span<const Id> jobs, std::size_t tail_bytes,
                                std::size_t attempts_with_output);

// The tail from its first whole line on, if it has one.
std::string_view WholeLines(const v1::AttemptEnding::Tail& tail);

// The last `count` lines of standard output, then those of standard error, made harmless. They name
// their container if the job has several.
std::vector<std::string> LastLines(const v1::AttemptEnding& attempt, std::size_t count);

}  // namespace armada
