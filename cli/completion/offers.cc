#include "cli/completion/offers.h"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "cli/ui/command_outline.h"
#include "cli/ui/fleet_states.h"
#include "core/base/ids.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Candidates = std::vector<Candidate>;
using Cursor = Command::Cursor;
using Names = NameQuery::Kind;
using Role = Cursor::Role;

// More would scroll the newest out of sight. Typing more of an id reaches the older ones.
constexpr std::size_t kMostJobsShown = 50;

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::string ValueOf(const Cursor::Values& values, const std::string& name) {
  const auto found = values.find(name);
  return found == values.end() ? "" : found->second;
}

std::string_view VerbOf(const Cursor& cursor) {
  const std::vector<std::string_view> path = Split(cursor.command.path, ' ');
  return path.size() > 1 ? path[1] : "";
}

// "FILE" for both the argument FILE and `--junit FILE`; "ID" for "ID,...".
std::string_view TypeOf(const Command::Parameter& parameter) {
  const std::string_view type = parameter.takes_value() ? parameter.type : parameter.name;
  return type.substr(0, type.find_first_of(",|"));
}

// As in Armada's `cancel job QUEUE SET ID`.
bool NamesJobByQueue(const Cursor& cursor) {
  return cursor.role == Role::kArgument && cursor.parameter.name == "ID" &&
         IsOneOf(VerbOf(cursor), {"cancel", "preempt", "reprioritize"}) &&
         !cursor.arguments.empty() && !Id::FromUlid(cursor.arguments.front());
}

std::optional<Names> NamesFor(const Cursor& cursor) {
  const std::string& name = cursor.parameter.name;
  const std::string_view type = TypeOf(cursor.parameter);
  const std::string_view verb = VerbOf(cursor);
  if (IsOneOf(name, {"--context", "CONTEXT"})) return Names::kContexts;
  if (IsOneOf(name, {"--queue", "--queues", "QUEUE"})) return Names::kQueues;
  if (IsOneOf(name, {"--job-set", "JOB_SET"})) return Names::kJobSets;
  if (name == "--retry-policies") return Names::kRetryPolicies;
  if (name == "--executor") return Names::kExecutors;
  if (IsOneOf(name, {"--on", "REMOTE"})) return Names::kRemotes;
  if (name == "--node") return Names::kNodes;
  if (IsOneOf(name, {"--pool", "--pools"})) return Names::kPools;
  if (name == "--node-selector" || (name == "--selector" && cursor.command.name == "nodes")) {
    return Names::kNodeLabels;
  }
  if (name == "NAME" && verb != "create") {
    if (cursor.command.name.starts_with("executor")) return Names::kExecutors;
    if (cursor.command.name.starts_with("node")) return Names::kNodes;
    if (cursor.command.name.starts_with("queue")) return Names::kQueues;
    if (cursor.command.name == "retry-policy") return Names::kRetryPolicies;
  }
  if (NamesJobByQueue(cursor) && cursor.arguments.size() != 2) {
    return cursor.arguments.size() == 1 ? std::optional(Names::kJobSets) : std::nullopt;
  }
  if (!IsOneOf(type, {"ID", "IDS", "JOB", "JOBS"})) return std::nullopt;
  if (IsOneOf(verb, {"cancel", "preempt", "reprioritize"})) return Names::kLiveJobs;
  return verb == "rerun" ? Names::kEndedJobs : Names::kJobs;
}

NameQuery QueryFor(Names kind, const Cursor& cursor) {
  NameQuery query{.kind = kind,
                  .target = {.url = ValueOf(cursor.root_values, "--armadaUrl"),
                             .context = ValueOf(cursor.root_values, "--context"),
                             .config = ValueOf(cursor.root_values, "--config")}};
  if (query.target.config.starts_with("~/")) query.target.config.replace(0, 1, UserFolder());
  query.executor = ValueOf(cursor.values, "--executor");
  if (kind == Names::kJobNames) {
    query.queue = ValueOf(cursor.values, "--queue");
    query.job_set = ValueOf(cursor.values, "--job-set");
    if (query.queue.empty()) query.queue = "default";
    if (query.job_set.empty()) query.job_set = "default";
    return query;
  }
  // Where a new job goes says nothing of the ids that it may follow.
  if (cursor.command.takes_command && kind != Names::kJobSets) return query;
  query.queue = ValueOf(cursor.values, "--queue");
  if (kind != Names::kJobSets) query.job_set = ValueOf(cursor.values, "--job-set");
  const Command::Words& given = cursor.arguments;
  if (NamesJobByQueue(cursor) || (!given.empty() && cursor.command.arguments[0].name == "QUEUE")) {
    query.queue = given[0];
    if (given.size() > 1 && kind != Names::kJobSets) query.job_set = given[1];
  }
  return query;
}

Command::Words FixedValues(const Cursor& cursor) {
  const Command::Parameter& parameter = cursor.parameter;
  if (parameter.name == "--run-if") {
    return {"all-success", "at-least-one-success", "none-failed",
            "all-done",    "at-least-one-failed",  "all-failed"};
  }
  if (TypeOf(parameter) != "STATE") return parameter.choices;
  if (cursor.command.name == "executors") {
    return {kExecutorStates.begin(), kExecutorStates.end()};
  }
  if (cursor.command.name == "nodes") return {kNodeStates.begin(), kNodeStates.end()};
  Command::Words states = {"queued", "leased", "pending", "running"};
  if (parameter.name != "--job-states") {
    states.insert(states.end(), {"succeeded", "failed", "cancelled", "preempted", "rejected"});
  }
  return states;
}

// `lead` is what the partial word has before the value, as in "--queue=".
Offer OfferValues(const Cursor& cursor, std::string lead, std::string_view partial) {
  const Command::Parameter& parameter = cursor.parameter;
  const std::string_view type = TypeOf(parameter);
  if (IsOneOf(type, {"FILE", "PATH"})) return {.kind = Offer::Kind::kFiles};
  if (IsOneOf(type, {"DIR", "FOLDER"})) return {.kind = Offer::Kind::kFolders};

  const std::optional<Names> names = NamesFor(cursor);
  const bool jobs =
      names == Names::kJobs || names == Names::kLiveJobs || names == Names::kEndedJobs;
  const bool argument = cursor.role == Role::kArgument;
  const bool list =
      parameter.takes_commas || (!argument && parameter.repeats && (jobs || type == "STATE"));
  std::vector<std::string_view> taken;
  if (argument && parameter.repeats && !NamesJobByQueue(cursor)) {
    taken.assign(cursor.arguments.begin(), cursor.arguments.end());
  }
  if (const std::size_t comma = partial.rfind(','); list && comma != std::string_view::npos) {
    taken = Split(partial.substr(lead.size(), comma - lead.size()), ',');
    lead = partial.substr(0, comma + 1);
  }
  if (jobs && !argument && partial.substr(lead.size()).starts_with("array:")) lead += "array:";

  Candidates values = names ? FindNames(QueryFor(*names, cursor)) : Candidates();
  if (jobs && cursor.command.takes_command && !lead.ends_with("array:")) {
    const Candidates named = FindNames(QueryFor(Names::kJobNames, cursor));
    values.insert(values.begin(), named.begin(), named.end());
  }
  for (std::string& value : FixedValues(cursor)) values.push_back({std::move(value)});
  Offer offer;
  for (Candidate& value : values) {
    // These would be read as an option, or as several items.
    if (argument && value.word.starts_with('-')) continue;
    if (list && value.word.find_first_of(",\"") != std::string::npos) continue;
    if (std::ranges::find(taken, value.word) != taken.end()) continue;
    value.word.insert(0, lead);
    if (value.word.starts_with(partial)) offer.words.push_back(std::move(value));
    if (jobs && offer.words.size() == kMostJobsShown) break;
  }
  return offer;
}

Offer OfferOptions(const Command::Outline& command, const Command& root) {
  Offer offer;
  const auto add = [&](const Command::Outline& owner) {
    for (const Command::Parameter& option : owner.options) {
      if (std::ranges::count(offer.words, option.name, &Candidate::word) > 0) continue;
      offer.words.push_back({option.name, option.help});
    }
  };
  add(command);
  add(root.Describe());
  offer.words.push_back({"--help", "Show this help"});
  return offer;
}

Offer OfferAnything(const Command& root, const TypedLine& line) {
  if (line.redirected) return {.kind = Offer::Kind::kFiles};
  const std::string& partial = line.partial;
  const Cursor cursor = root.Locate(line.words);
  if (cursor.role == Role::kCommandWord) {
    return {.kind = Offer::Kind::kCommand, .command_words = cursor.command_words};
  }
  if (cursor.role == Role::kValue) return OfferValues(cursor, "", partial);
  if (partial.starts_with('-')) {
    const std::size_t equals = partial.find('=');
    if (equals == std::string::npos) return OfferOptions(cursor.command, root);
    Command::Words words = line.words;
    words.push_back(partial.substr(0, equals));
    const Cursor value = root.Locate(std::move(words));
    if (value.role != Role::kValue) return {};
    return OfferValues(value, partial.substr(0, equals + 1), partial);
  }
  if (cursor.role == Role::kArgument) return OfferValues(cursor, "", partial);

  Offer offer;
  if (cursor.role != Role::kSubcommand) return offer;
  for (const Command::Outline& sub : cursor.command.subcommands) {
    offer.words.push_back({sub.name, sub.summary});
  }
  if (line.words.empty()) offer.words.push_back({"help", "Show a command's help"});
  if (cursor.command.takes_command) offer.words.push_back({"--", "The command follows"});
  return offer;
}

}  // namespace

Offer MakeOffer(const Command& root, const TypedLine& line) {
  Offer offer = OfferAnything(root, line);
  std::erase_if(offer.words, [&](const Candidate& candidate) {
    const std::string& word = candidate.word;
    return word.empty() || !word.starts_with(line.partial) || Printable(word) != word;
  });
  for (Candidate& candidate : offer.words) {
    candidate.description = Excerpt(candidate.description, 80);
  }
  return offer;
}

}  // namespace armada
