#include "daemon/notify/doorbell.h"

#include <sys/eventfd.h>

#include "core/base/check.h"

namespace armada {

Doorbell::Doorbell() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  CHECK(fd_, "cannot make an eventfd; raise the limit on open files");
}

void Doorbell::Ring() const { eventfd_write(fd_.get(), 1); }

void Doorbell::Clear() const {
  eventfd_t count = 0;
  eventfd_read(fd_.get(), &count);
}

}  // namespace armada
