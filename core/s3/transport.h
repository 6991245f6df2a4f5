#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "core/s3/access.h"
#include "core/s3/request.h"

namespace armada {

// Signs and sends requests, on connections that it keeps. Thread-safe.
class S3Transport {
 public:
  explicit S3Transport(S3Access access) : access_(std::move(access)) {}

  const S3Access& access() const { return access_; }

  // One try. Any reply is a success, whatever its status, and no redirect is followed. After a
  // request has timed out, only one at a time is made to wait, until one is answered.
  //
  // kDeadlineExceeded: the server is silent. kUnavailable: no whole reply came.
  // kFailedPrecondition: libcurl or the authorities cannot be loaded, or the server is not trusted.
  StatusOr<S3Reply> Send(const S3Request& request);

 private:
  using Handle = std::shared_ptr<void>;  // libcurl's, with its connection.

  StatusOr<S3Reply> Perform(const S3Request& request);

  const S3Access access_;
  std::atomic<bool> silent_ = false;
  std::mutex probing_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

}  // namespace armada
