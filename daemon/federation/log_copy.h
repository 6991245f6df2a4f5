#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "daemon/blobs/blob_store.h"
#include "daemon/federation/remote_client.h"
#include "daemon/views/rows.h"

namespace armada {

// Copies the output of a run on a remote into the blob store while it lives, so that readers work
// as for a local job. An armadad gives the bytes of both streams, and Binoculars gives lines, as
// standard output. Thread-safe.
class LogCopy {
 public:
  struct Source {
    JobNumber job = 0;
    Id job_id;
    std::uint32_t attempt = 0;
    v1::RunDetail::Remote place;
    std::vector<std::string> containers;  // In the order of their blobs.
    bool ended = false;
    bool superseded =
        false;  // The same job has had a later run there, and Binoculars has only that.
    bool follow = false;
  };

  struct Progress {
    bool done = false;
    bool unreachable = false;
    std::string problem;  // Why the copy is not whole, or not for now.
  };

  // One that is done from the start.
  explicit LogCopy(std::string problem) : progress_{.done = true, .problem = std::move(problem)} {}
  // `waker` is called when the progress changes. `permit` is held until this goes.
  LogCopy(std::shared_ptr<RemoteClient> client, BlobStore& blobs, Source source, Waker waker,
          std::shared_ptr<void> permit);

  Progress progress() const;
  void AwaitDone(Duration at_most);
  // The run has ended, so a follower stops once it has the rest.
  void OnRunEnded();

 private:
  // Where the lines of one container have got to.
  struct LineCursor {
    std::uint64_t offset = 0;
    std::string timestamp;
    std::int64_t time_ns = -1;
    std::size_t lines_then = 0;  // How many had that very time.
  };

  void Run(const std::stop_token& stop);
  Status CopyBytes(const std::stop_token& stop);
  Status CopyLines(const std::stop_token& stop);
  // Returns whether there were any.
  StatusOr<bool> CopyPage(std::size_t container, const std::stop_token& stop);
  std::string KeyOf(std::size_t container, bool standard_error) const;
  Status Extend(std::size_t container, bool standard_error, std::uint64_t offset,
                std::string_view data) const;
  bool RunHasEnded() const;
  void Report(bool done, const Status& status);

  const std::shared_ptr<RemoteClient> client_;
  BlobStore* const blobs_ = nullptr;
  const Source source_;
  const Waker waker_;
  const std::shared_ptr<void> permit_;
  std::vector<LineCursor> cursors_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool ended_ = false;
  Progress progress_;

  std::jthread thread_;
};

// A blob that exists once the copy of an attempt's output is whole.
std::string WholeCopyKey(JobNumber job, Id id, std::uint32_t attempt);

}  // namespace armada
