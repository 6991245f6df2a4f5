#pragma once

#include "core/base/files.h"

namespace armada {

// Wakes a thread that waits in poll. Thread-safe.
class Doorbell {
 public:
  Doorbell();

  // Readable from Ring until Clear.
  int fd() const { return fd_.get(); }
  void Ring() const;
  void Clear() const;

 private:
  Fd fd_;
};

}  // namespace armada
