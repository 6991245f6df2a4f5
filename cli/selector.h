#pragma once

#include <span>
#include <string>

#include "cli/ui/job_text.h"
#include "core/base/text.h"

namespace armada {

// An id that is not text could not be sent. Made printable, it is reported as unknown.
inline v1::JobSelector SelectIds(std::span<const std::string> ids) {
  v1::JobSelector selector;
  for (const std::string& id : ids) selector.add_ids(Printable(Trim(id)));
  return selector;
}

inline v1::JobSelector SelectJobSet(const std::string& queue, const std::string& job_set) {
  v1::JobSelector selector;
  selector.set_queue(queue);
  selector.set_job_set(job_set);
  return selector;
}

}  // namespace armada
