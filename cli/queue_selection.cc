#include "cli/queue_selection.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cli/ui/terminal.h"
#include "core/base/text.h"

namespace armada {
namespace {

using QueuesByName = std::map<std::string, api::Queue>;

StatusOr<QueuesByName> AllQueues(Client& client) {
  QueuesByName queues;  // A stream that is resumed starts over.
  RETURN_IF_ERROR(client.Stream<api::StreamingQueueMessage>(
      "/api.Submit/GetQueues", api::StreamingQueueGetRequest(),
      [&](const api::StreamingQueueMessage& message) {
        if (message.has_queue()) queues[message.queue().name()] = message.queue();
        return OkStatus();
      }));
  return queues;
}

Status Check(const QueueSelection& selection) {
  if (!selection.names.empty() && !selection.labels.empty()) {
    return InvalidArgument("select queues by name or with -l, not both");
  }
  if (std::ranges::count(selection.names, "") > 0) {
    return InvalidArgument("a queue's name is empty; check the variable that it comes from");
  }
  for (const std::string& label : selection.labels) {
    if (!label.starts_with('=')) continue;
    return InvalidArgument("-l: '{}' has no key; write KEY=VALUE or KEY", Excerpt(label));
  }
  return OkStatus();
}

bool HasLabel(const api::Queue& queue, const std::string& label) {
  const std::size_t equals = label.find('=');
  const auto found = queue.labels().find(label.substr(0, equals));
  if (found == queue.labels().end()) return false;
  return equals == std::string::npos || found->second == label.substr(equals + 1);
}

bool IsSelected(const api::Queue& queue, const QueueSelection& selection) {
  const bool matches =
      (selection.names.empty() || std::ranges::count(selection.names, queue.name()) > 0) &&
      std::ranges::all_of(selection.labels,
                          [&](const std::string& label) { return HasLabel(queue, label); }) &&
      (!selection.only_cordoned || queue.cordoned());
  return matches != selection.inverse;
}

}  // namespace

Command& QueueSelection::AddTo(Command& command, const std::string& labels_flag) {
  return command.Arguments("NAME", names, "The queues")
      .List("-l," + labels_flag, "KEY[=VALUE],...", labels, "The queues with all of these labels")
      .Flag("--inverse", inverse, "Every queue but those selected");
}

StatusOr<std::vector<api::Queue>> FindQueues(Client& client, const QueueSelection& selection) {
  RETURN_IF_ERROR(Check(selection));
  ASSIGN_OR_RETURN(QueuesByName all, AllQueues(client));
  std::vector<api::Queue> queues;
  for (auto& [name, queue] : all) {
    if (IsSelected(queue, selection)) queues.push_back(std::move(queue));
  }
  return queues;
}

StatusOr<Command::Words> ChooseQueues(Client& client, const QueueSelection& selection) {
  RETURN_IF_ERROR(Check(selection));
  if (selection.names.empty() && selection.labels.empty()) {
    return InvalidArgument("name the queues, or select them by label with -l KEY=VALUE");
  }
  ASSIGN_OR_RETURN(const QueuesByName all, AllQueues(client));
  const auto known = [&](const std::string& name) { return all.contains(name); };
  const bool go_on = !selection.inverse && std::ranges::any_of(selection.names, known);
  for (const std::string& name : selection.names) {
    if (known(name)) continue;
    const std::string problem =
        fmt::format("there is no queue '{}'; `armadactl get queues` lists them", Excerpt(name));
    if (!go_on) return NotFound("{}", problem);
    Warn(problem);
  }

  Command::Words chosen;
  for (const auto& [name, queue] : all) {
    if (IsSelected(queue, selection)) chosen.push_back(name);
  }
  if (chosen.empty()) Note("no queue matches");
  return chosen;
}

}  // namespace armada
