#pragma once

#include <string>
#include <vector>

#include "cli/client/client.h"
#include "cli/ui/command.h"
#include "core/api/proto/armada/queue.pb.h"

namespace armada {

// Queues by name or by label. Armada's API has no filter, so the choice is made here.
struct QueueSelection {
  Command::Words names;
  Command::Words labels;  // KEY=VALUE or KEY. A queue must have them all.
  bool only_cordoned = false;
  bool inverse = false;  // Of all the above together.

  // Adds the names, -l and --inverse. Armada's commands differ in the long name of -l.
  Command& AddTo(Command& command, const std::string& labels_flag);
};

// In the order of their names. With nothing to select by, all queues.
StatusOr<std::vector<api::Queue>> FindQueues(Client& client, const QueueSelection& selection);

// For a command that changes something, and so needs names or labels. A name that no queue has
// gets a warning; it is kNotFound if no name is known, or if it was to spare a queue.
StatusOr<Command::Words> ChooseQueues(Client& client, const QueueSelection& selection);

}  // namespace armada
