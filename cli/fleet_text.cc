#include "cli/fleet_text.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "cli/ui/fleet_states.h"
#include "core/api/codec/emit.h"
#include "core/base/amounts.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

using Cells = std::vector<Table::Cell>;
using Executor = v1::ExecutorSummary;
using Node = v1::NodeSummary;
using Texts = std::vector<std::string>;
using Uses = google::protobuf::RepeatedPtrField<v1::ResourceUse>;

constexpr auto kKinds = std::to_array<std::string_view>({"local", "machine", "kubernetes"});

// By the bits of v1::Ability, from the lowest.
constexpr auto kAbilities = std::to_array<std::string_view>(
    {"processes", "containers", "kubernetes", "checkouts", "outputs", "other-users"});

// Empty for 0, and for a value of a later version.
std::string_view NameAt(std::span<const std::string_view> names, int value) {
  return value >= 1 && std::cmp_less_equal(value, names.size()) ? names[value - 1] : "";
}

Texts AbilitiesOf(const Node& node) {
  Texts names;
  for (std::size_t bit = 0; bit < kAbilities.size(); ++bit) {
    if ((node.lacks() & (1U << bit)) == 0) names.emplace_back(kAbilities.at(bit));
  }
  return names;
}

// JSON.

std::string JsonUses(const Uses& uses) {
  JsonObject all;
  for (const v1::ResourceUse& use : uses) {
    all.Raw(use.name(), JsonObject()
                            .Amount("capacity", use.name(), use.capacity())
                            .Amount("allocated", use.name(), use.allocated())
                            .Amount("foreign", use.name(), use.foreign())
                            .str());
  }
  return all.str();
}

void AddCordon(const auto& row, JsonObject& json) {
  json.Value("cordoned", row.has_cordon())
      .TextOrNull("cordonReason", row.cordon().reason())
      .TextOrNull("cordonedBy", row.cordon().requestor());
}

// Tables.

std::string TimeUntil(std::int64_t micros) {
  return HumanDuration(std::max(FromMicros(micros) - Now(), Duration::zero()));
}

std::string Ago(std::int64_t micros) {
  if (micros == 0) return "";
  return HumanDuration(std::max(Now() - FromMicros(micros), Duration::zero())) + " ago";
}

// "2/8", or with what other pods hold, "2+1.5/8".
std::string LoadOf(const Uses& uses, std::string_view resource) {
  const auto use = std::ranges::find(uses, resource, &v1::ResourceUse::name);
  if (use == uses.end()) return "";
  const auto number = [&](std::int64_t amount) {
    const std::string text = amount == 0 ? "0" : HumanAmount(resource, amount);
    return text.substr(0, text.find(' '));
  };
  return fmt::format("{}{}/{}", number(use->allocated()),
                     use->foreign() == 0 ? "" : "+" + number(use->foreign()),
                     number(use->capacity()));
}

void NoteLeaseAndCordon(const auto& row, Texts& notes) {
  if (row.lease_ends_us() != 0) notes.push_back("lease ends in " + TimeUntil(row.lease_ends_us()));
  if (!row.has_cordon()) return;
  const v1::Cordon& cordon = row.cordon();
  notes.push_back(fmt::format("cordoned by {}{}{}",
                              cordon.requestor().empty() ? "its executor" : cordon.requestor(),
                              cordon.reason().empty() ? "" : ": ", cordon.reason()));
}

Cells CellsOf(const Executor& executor, bool wide) {
  const bool connected = executor.state() == Executor::CONNECTED;
  Texts notes;
  NoteLeaseAndCordon(executor, notes);
  if (!connected && !wide && executor.last_heard_us() != 0) {
    notes.push_back("last heard " + Ago(executor.last_heard_us()));
  }
  const Colour colour = executor.state() == Executor::EXPIRED ? Colour::kRed
                        : connected && !executor.has_cordon() ? Colour::kGreen
                                                              : Colour::kYellow;
  const std::string version =
      executor.polls() && executor.version().empty() ? "(polls)" : executor.version();
  return {{executor.name()},
          {std::string(StateName(executor)), colour},
          {std::string(NameAt(kKinds, executor.kind()))},
          {Join(Texts(executor.pools().begin(), executor.pools().end()), ",")},
          {fmt::format("{}/{}", executor.ready_nodes(), executor.nodes())},
          {std::to_string(executor.runs())},
          {LoadOf(executor.resources(), kCpu)},
          {LoadOf(executor.resources(), kMemory)},
          {LoadOf(executor.resources(), kGpu)},
          {version},
          {wide ? executor.address() : ""},
          {wide ? executor.user() : ""},
          {wide ? Ago(executor.last_heard_us()) : ""},
          {Join(notes, "; ")}};
}

Cells CellsOf(const Node& node, bool wide) {
  Texts notes;
  NoteLeaseAndCordon(node, notes);
  if (node.set_aside_until_us() != 0) {
    notes.push_back(fmt::format("{} in a row; back in {}", Count(node.failures(), "failure"),
                                TimeUntil(node.set_aside_until_us())));
  }
  Texts taints;
  for (const Node::Taint& taint : node.taints()) {
    taints.push_back(fmt::format("{}{}{}:{}", taint.key(), taint.value().empty() ? "" : "=",
                                 taint.value(), taint.effect()));
  }
  if (!wide && !taints.empty()) notes.push_back("tainted " + Join(taints, ","));
  Texts labels;
  for (int i = 0; wide && i < node.labels_size(); ++i) {
    labels.push_back(node.labels(i).key() + "=" + node.labels(i).value());
  }
  const Colour colour = node.state() == Node::READY     ? Colour::kGreen
                        : node.state() == Node::EXPIRED ? Colour::kRed
                                                        : Colour::kYellow;
  return {{node.name()},
          {node.executor()},
          {node.pool()},
          {std::string(StateName(node)), colour},
          {std::to_string(node.runs())},
          {LoadOf(node.resources(), kCpu)},
          {LoadOf(node.resources(), kMemory)},
          {LoadOf(node.resources(), kGpu)},
          {Join(notes, "; ")},
          {wide ? Join(AbilitiesOf(node), ",") : ""},
          {wide ? Join(taints, ",") : ""},
          {Join(labels, ",")}};
}

Table Tabulate(const std::vector<Table::Column>& columns, const auto& items, bool wide) {
  std::vector<Cells> rows;
  rows.reserve(items.size());
  for (const auto& item : items) rows.push_back(CellsOf(item, wide));
  const auto in_use = [&](std::size_t column) {
    return std::ranges::any_of(rows, [&](const Cells& row) { return !row[column].text.empty(); });
  };
  std::vector<std::size_t> kept;
  std::vector<Table::Column> titles;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!in_use(i)) continue;
    kept.push_back(i);
    titles.push_back(columns[i]);
    if (wide) titles.back().spare_rank = 0;
  }
  Table table(std::move(titles));
  for (Cells& row : rows) {
    Cells cells;
    cells.reserve(kept.size());
    for (const std::size_t i : kept) cells.push_back(std::move(row[i]));
    table.AddRow(std::move(cells));
  }
  return table;
}

}  // namespace

std::string_view StateName(const Executor& executor) {
  return NameAt(kExecutorStates, executor.state());
}

std::string_view StateName(const Node& node) { return NameAt(kNodeStates, node.state()); }

JsonObject ToJsonObject(const Executor& executor) {
  JsonObject json;
  json.Text("name", executor.name())
      .TextOrNull("state", StateName(executor))
      .TextOrNull("kind", NameAt(kKinds, executor.kind()))
      .TextOrNull("version", executor.version())
      .Value("polls", executor.polls())
      .TextOrNull("address", executor.address())
      .TextOrNull("user", executor.user())
      .Timestamp("lastHeard", executor.last_heard_us())
      .Timestamp("leaseEnds", executor.lease_ends_us());
  AddCordon(executor, json);
  json.Raw("pools", JsonTexts(executor.pools()))
      .Value("nodes", executor.nodes())
      .Value("readyNodes", executor.ready_nodes())
      .Value("runningJobs", executor.runs())
      .Raw("resources", JsonUses(executor.resources()));
  return json;
}

JsonObject ToJsonObject(const Node& node) {
  JsonObject labels;
  for (const Node::Label& label : node.labels()) labels.Text(label.key(), label.value());
  Texts taints;
  for (const Node::Taint& taint : node.taints()) {
    taints.push_back(JsonObject()
                         .Text("key", taint.key())
                         .Text("value", taint.value())
                         .Text("effect", taint.effect())
                         .str());
  }
  JsonObject json;
  json.Text("name", node.name())
      .Text("executor", node.executor())
      .Text("pool", node.pool())
      .TextOrNull("state", StateName(node))
      .Timestamp("leaseEnds", node.lease_ends_us())
      .Timestamp("setAsideUntil", node.set_aside_until_us());
  AddCordon(node, json);
  json.Value("runningJobs", node.runs())
      .Raw("resources", JsonUses(node.resources()))
      .Raw("abilities", JsonTexts(AbilitiesOf(node)))
      .Raw("labels", labels.str())
      .Raw("taints", "[" + Join(taints, ",") + "]");
  return json;
}

Table ToTable(const std::vector<Executor>& executors, bool wide) {
  return Tabulate({{"NAME"},
                   {"STATE"},
                   {"KIND", 3},
                   {"POOLS", 4},
                   {"NODES", 0, true},
                   {"RUNS", 0, true},
                   {"CPU", 1, true},
                   {"MEMORY", 2, true},
                   {"GPU", 1, true},
                   {"VERSION", 5},
                   {"ADDRESS"},
                   {"USER"},
                   {"HEARD"},
                   {"NOTE"}},
                  executors, wide);
}

Table ToTable(const std::vector<Node>& nodes, bool wide) {
  return Tabulate({{"NAME"},
                   {"EXECUTOR"},
                   {"POOL", 3},
                   {"STATE"},
                   {"RUNS", 0, true},
                   {"CPU", 1, true},
                   {"MEMORY", 2, true},
                   {"GPU", 1, true},
                   {"NOTE"},
                   {"ABILITIES"},
                   {"TAINTS"},
                   {"LABELS"}},
                  nodes, wide);
}

}  // namespace armada
