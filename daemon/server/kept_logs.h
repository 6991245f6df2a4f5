#pragma once

#include <cstdint>

#include "daemon/blobs/blob_store.h"
#include "daemon/views/view_reader.h"

namespace armada {

// kNotFound if the job has ended and the logs of this attempt are gone, or the job itself is.
//
// A run that started has its files, however empty. So their absence is the whole record
// that they were dropped, and dropping them needs no room on the disk.
Status RequireKeptLogs(ViewReader& views, BlobStore& blobs, const JobRow& job,
                       std::uint32_t attempt);

}  // namespace armada
