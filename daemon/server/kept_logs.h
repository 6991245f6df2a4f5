#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "daemon/blobs/blob_store.h"
#include "daemon/views/view_reader.h"

namespace armada {

// kNotFound if the job has ended and the logs of this attempt are gone, or the job itself is.
//
// A run that started has its files, however empty, unless its outcome says otherwise. So their
// absence is the whole record that they were dropped, and dropping them needs no room on the disk.
Status RequireKeptLogs(ViewReader& views, BlobStore& blobs, const JobRow& job,
                       std::uint32_t attempt);

// For a run whose executor polls.
std::string WhyNeverSent(const RunRow& run);
// Nothing unless the run has ended, and its executor did not send all that it wrote.
std::optional<std::string> WhyLogsAreMissing(const RunRow& run);

}  // namespace armada
