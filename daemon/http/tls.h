#pragma once

#include <memory>
#include <string>

#include "core/base/status.h"
#include "daemon/rpc/port.h"

struct ssl_ctx_st;
struct ssl_st;

namespace armada {

// The server's side of TLS 1.2 and later, for HTTP/1.1. Not thread-safe.
class TlsContext {
 public:
  static StatusOr<TlsContext> Load(const TlsFiles& files);

  // The caller owns it. If the files have changed they are read first, and if they are then unfit,
  // as between the writing of one and of the other, the old ones stay in use.
  ssl_st* NewSession();

 private:
  TlsContext() = default;
  Status Refresh();

  TlsFiles files_;
  std::string version_;  // Of the files, when they were last tried.
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace armada
