#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "core/base/files.h"
#include "core/s3/client.h"
#include "daemon/blobs/blob_store.h"

namespace armada {

// Blobs that are being put whole. Pieces gather in a nameless file until they make a part of an
// upload, so no call takes longer than one part does, however large the blob. Thread-safe.
class S3Uploads {
 public:
  S3Uploads(S3Client& client, std::string scratch_folder)
      : client_(client), scratch_folder_(std::move(scratch_folder)) {}

  // As BlobStore::PutPiece, for the object `name`, but with the client's errors. The caller holds
  // the blob's lock, and abandons the upload if it cannot go on.
  Status Put(const std::string& name, const BlobPiece& piece);
  void Abandon(const std::string& name, std::uint64_t upload);

 private:
  using Clock = std::chrono::steady_clock;
  using Name = std::pair<std::string, std::uint64_t>;

  struct Draft {
    Fd gathered;             // What follows the parts.
    std::uint64_t sent = 0;  // In parts.
    std::optional<S3Upload> parts;
    Clock::time_point used;  // Guarded by the mutex of all drafts.
  };

  StatusOr<std::shared_ptr<Draft>> Open(const Name& name, bool may_begin);
  Status SendPart(const std::string& name, Draft& draft);
  Status Finish(const std::string& name, Draft& draft);
  std::shared_ptr<Draft> Take(const Name& name);
  void AbandonOneIdle();

  S3Client& client_;
  const std::string scratch_folder_;
  std::mutex mutex_;
  std::map<Name, std::shared_ptr<Draft>> drafts_;
};

}  // namespace armada
