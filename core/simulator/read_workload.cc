#include <algorithm>
#include <limits>
#include <set>

#include <absl/container/flat_hash_map.h>

#include "core/base/text.h"
#include "core/simulator/fields.h"
#include "core/simulator/read.h"
#include "core/simulator/read_requirements.h"

namespace armada {
namespace {

constexpr double kLeastWeight = 1e-9;
constexpr double kMostWeight = 1e9;

class WorkloadReader {
 public:
  explicit WorkloadReader(Diagnostics& diagnostics)
      : diagnostics_(diagnostics), reader_(diagnostics), decoder_(diagnostics) {}

  StatusOr<Workload> Read(const YamlNode& file);

 private:
  // Consecutive batches.
  struct Range {
    std::uint32_t first = 0;
    std::uint32_t count = 0;
  };

  // What a template's dependencies are worked out from, once every id is known.
  struct Written {
    std::string id;
    Setting dependencies;
    Range batches;
  };

  Status ReadTemplate(const Setting& item, const std::string& default_id);
  void AddBatches(const Section& from, const std::string& id, const Workload::Template& added);
  void AddId(const Setting& where, const std::string& id, Range batches);
  void LinkDependencies();
  void RefuseCycles();

  Diagnostics& diagnostics_;
  ConfigReader reader_;
  Decoder decoder_;
  Workload workload_;
  std::vector<Written> written_;  // By template.
  absl::flat_hash_map<std::string, Range> ids_;
  AmountTotals totals_;
  std::int64_t jobs_ = 0;
  std::int64_t batches_ = 0;
};

void ReadGang(const Section& from, const std::string& id, Workload::Template& into) {
  const std::int64_t size = from["gangCardinality"].Integer(0, 0, kMaxSimulatedJobs);
  if (size == 0) return;
  if (into.jobs % size != 0) {
    from["gangCardinality"].Refuse(fmt::format(
        "{} jobs do not make whole gangs of {}; make number a multiple of it", into.jobs, size));
  }
  into.runtime.tail_mean = {};  // So that the members end together, as in Armada's simulator.
  into.gang.reset();
  if (size == 1) return;
  const std::string label = from["gangNodeUniformityLabel"].Text();
  into.gang.emplace().set_id(id);
  into.gang->set_cardinality(size);
  into.gang->set_uniformity_label(label.empty() ? std::string(kClusterLabel) : label);
}

StatusOr<Workload> WorkloadReader::Read(const YamlNode& file) {
  const Section root = reader_.Root(file).Map({"name", "randomSeed", "queues"});
  workload_.seed = root["randomSeed"].Integer(0, std::numeric_limits<std::int64_t>::min());

  std::set<std::string> names;
  std::int64_t queues = 0;
  for (const Setting& item : root.Required("queues").Items()) {
    const Section queue = item.Map({"name", "weight", "jobTemplates"});
    const std::string name = queue.Required("name").Name();
    if (!names.insert(name).second) {
      queue["name"].Refuse(fmt::format("another queue is named '{}'; rename one", Excerpt(name)));
    }
    CountWithin(item, queues, 1, kMaxSimulatedQueues, "queues");
    workload_.queues.push_back({name, queue["weight"].Number(1, kLeastWeight, kMostWeight)});
    std::size_t index = 0;
    for (const Setting& job_template : queue["jobTemplates"].Items()) {
      RETURN_IF_ERROR(reader_.status());
      RETURN_IF_ERROR(ReadTemplate(job_template, fmt::format("{}-{}", name, index++)));
    }
  }
  if (jobs_ == 0) {
    root["queues"].Refuse("there are no jobs; give a queue jobTemplates, with a number above 0");
  }
  RETURN_IF_ERROR(reader_.status());
  LinkDependencies();
  RETURN_IF_ERROR(reader_.status());
  RefuseCycles();
  RETURN_IF_ERROR(reader_.status());
  return std::move(workload_);
}

Status WorkloadReader::ReadTemplate(const Setting& item, const std::string& default_id) {
  const Section from =
      item.Map({"number", "numberSuccessful", "queue", "id", "jobSet", "queuePriority",
                "priorityClassName", "requirements", "dependencies", "earliestSubmitTime",
                "earliestSubmitTimeFromDependencyCompletion", "runtimeDistribution",
                "gangCardinality", "gangNodeUniformityLabel", "repeat"});
  const std::string id = from["id"].Text().empty() ? default_id : from["id"].Name();
  Workload::Template added{.queue = static_cast<std::uint32_t>(workload_.queues.size() - 1),
                           .jobs = from.Required("number").Integer(0, 0, kMaxSimulatedJobs),
                           .priority = static_cast<std::uint32_t>(from["queuePriority"].Integer(
                               0, 0, std::numeric_limits<std::uint32_t>::max())),
                           .runtime = ReadDistribution(from["runtimeDistribution"])};
  RETURN_IF_ERROR(reader_.status());
  added.origin = Message(diagnostics_.Error(item.node()->line, item.path()));
  RETURN_IF_ERROR(ReadRequirements(from["requirements"], decoder_, added));
  const Setting priority_class = from["priorityClassName"];
  added.shape.set_priority_class(priority_class.Text().empty() ? "" : priority_class.Name());
  ReadGang(from, id, added);
  AddBatches(from, id, added);
  workload_.templates.push_back(std::move(added));
  return OkStatus();
}

void WorkloadReader::AddBatches(const Section& from, const std::string& id,
                                const Workload::Template& added) {
  const bool repeats = from["repeat"].present();
  std::int64_t times = 1;
  Duration period{};
  if (repeats) {
    const Section repeat = from["repeat"].Map({"numTimes", "period"});
    times = repeat.Required("numTimes").Integer(1, 1, kMaxBatches);
    period = ReadTimeSpan(repeat.Required("period"));
    if (times > 1 && period > kMaxSimulatedTime / (times - 1)) {
      from["repeat"].Refuse("the repeats take over 100 years; lower numTimes or period");
    }
  }
  CountWithin(from["number"], batches_, times, kMaxBatches, "templates, counting each repeat");
  CountWithin(from["number"], jobs_, added.jobs * times, kMaxSimulatedJobs, "jobs");
  for (const logv1::Amount& request : added.shape.requests()) {
    totals_.Add(from["requirements"], request.resource(), request.amount(), added.jobs * times);
  }
  const Duration earliest = ReadTimeSpan(from["earliestSubmitTime"]);
  Duration pause = ReadTimeSpan(from["earliestSubmitTimeFromDependencyCompletion"]);
  if (from["dependencies"].Items().empty()) pause = {};
  if (!reader_.status().ok()) return;

  const Range range{static_cast<std::uint32_t>(workload_.batches.size()),
                    static_cast<std::uint32_t>(times)};
  written_.push_back({id, from["dependencies"], range});
  AddId(from["id"], id, range);
  for (std::uint32_t i = 0; i < range.count; ++i) {
    if (repeats) AddId(from["id"], fmt::format("{}-repeat-{}", id, i), {range.first + i, 1});
    workload_.batches.push_back(
        {.job_template = static_cast<std::uint32_t>(workload_.templates.size()),
         .delay = std::max(earliest + (period * i), pause)});
  }
}

void WorkloadReader::AddId(const Setting& where, const std::string& id, Range batches) {
  if (ids_.emplace(id, batches).second) return;
  where.Refuse(fmt::format("another template has the id '{}'; change one", Excerpt(id)));
}

void WorkloadReader::LinkDependencies() {
  std::int64_t links = 0;
  for (const Written& dependent : written_) {
    for (const Setting& item : dependent.dependencies.Items()) {
      const std::string id = item.Text();
      const auto found = ids_.find(id);
      if (found == ids_.end()) {
        std::vector<std::string> known;
        known.reserve(written_.size());
        for (const Written& other : written_) known.push_back(other.id);
        item.RequireKnown(id, "template", known);
        return;
      }
      const Range from = found->second;
      const Range to = dependent.batches;
      if (!CountWithin(item, links, std::int64_t{from.count} * to.count, kMaxDependencies,
                       "dependencies, counting each repeat")) {
        return;
      }
      for (std::uint32_t later = to.first; later < to.first + to.count; ++later) {
        workload_.batches[later].dependencies += from.count;
        for (std::uint32_t i = 0; i < from.count; ++i) {
          workload_.batches[from.first + i].dependents.push_back(later);
        }
      }
    }
  }
}

void WorkloadReader::RefuseCycles() {
  const std::vector<Workload::Batch>& batches = workload_.batches;
  std::vector<std::uint32_t> unmet;
  std::vector<std::uint32_t> reached;
  unmet.reserve(batches.size());
  for (std::uint32_t batch = 0; batch < batches.size(); ++batch) {
    unmet.push_back(batches[batch].dependencies);
    if (unmet.back() == 0) reached.push_back(batch);
  }
  for (std::size_t i = 0; i < reached.size(); ++i) {
    for (const std::uint32_t dependent : batches[reached[i]].dependents) {
      if (--unmet[dependent] == 0) reached.push_back(dependent);
    }
  }
  if (reached.size() == batches.size()) return;

  // Each batch that is left waits for another that is, so going from one to the next ends in a
  // ring.
  std::vector<std::uint32_t> waits_for(batches.size());
  std::uint32_t member = 0;
  for (std::uint32_t batch = 0; batch < batches.size(); ++batch) {
    if (unmet[batch] == 0) continue;
    member = batch;
    for (const std::uint32_t dependent : batches[batch].dependents) waits_for[dependent] = batch;
  }
  for (std::size_t i = 0; i < batches.size(); ++i) member = waits_for[member];

  const auto written = [&](std::uint32_t batch) -> const Written& {
    return written_[batches[batch].job_template];
  };
  std::vector<std::string> ring = {written(member).id};
  std::uint32_t next = member;
  do {
    next = waits_for[next];
    ring.push_back(written(next).id);
  } while (next != member);
  written(member).dependencies.Refuse(
      fmt::format("templates wait for each other ({}); remove one of these dependencies",
                  Excerpt(Join(ring, " -> "), 200)));
}

}  // namespace

StatusOr<Workload> ReadWorkload(const YamlNode& file, Diagnostics& diagnostics) {
  return WorkloadReader(diagnostics).Read(file);
}

}  // namespace armada
