#pragma once

#include "core/base/time.h"
#include "daemon/log/event_log.h"

namespace armada {

// Hears how an EngineHost's work goes. It is called on the host's threads, and must be quick.
class EngineMeter {
 public:
  virtual ~EngineMeter() = default;

  // A new engine's records will follow `position`.
  virtual void OnLead(Position position) = 0;
  virtual void OnRound(Duration took) = 0;
  // Before the records up to `through` are written, since the views of a shared log may meet them
  // before the store has answered.
  virtual void OnAppending(Position through) = 0;
  virtual void OnAppended(Duration took) = 0;
  // Whatever follows `position` in the log may be another replica's.
  virtual void OnAppendFailed(Position position) = 0;
};

}  // namespace armada
