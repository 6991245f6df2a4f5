#include "core/simulator/export.h"

#include <vector>

#include "core/api/codec/emit.h"
#include "core/base/text.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// A spreadsheet would run a cell that begins like a formula, even in quotes.
std::string CsvText(std::string_view text) {
  std::string cell;
  if (text.find_first_of("=+-@\t\r\n") == 0) cell += '\'';
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell.find_first_of(",;\"\t\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

std::string PoolJson(const PoolResult& pool) {
  std::vector<std::string> resources;
  resources.reserve(pool.utilisation.size());
  for (const auto& [resource, fraction] : pool.utilisation) {
    resources.push_back(fmt::format("{}:{:.6g}", JsonString(resource), fraction));
  }
  return fmt::format(R"({{"name":{},"nodes":{},"utilisation":{{{}}}}})", JsonString(pool.name),
                     pool.nodes, Join(resources, ","));
}

std::string QueueJson(const QueueResult& queue) {
  const Waits& waits = queue.waits;
  return fmt::format(
      R"({{"name":{},"weight":{},"jobs":{},"finished":{},"runs":{},"preemptions":{},)"
      R"("lostSeconds":{},"lastFinishSeconds":{},)"
      R"("waitSeconds":{{"mean":{},"p50":{},"p90":{},"p99":{},"max":{}}}}})",
      JsonString(queue.name), queue.weight, queue.jobs, queue.finished, queue.runs,
      queue.preemptions, Seconds(queue.lost), Seconds(queue.last_finish), Seconds(waits.mean),
      Seconds(waits.p50), Seconds(waits.p90), Seconds(waits.p99), Seconds(waits.max));
}

}  // namespace

std::string ResultsJson(const Results& results) {
  std::vector<std::string> pools;
  pools.reserve(results.pools.size());
  for (const PoolResult& pool : results.pools) pools.push_back(PoolJson(pool));
  std::vector<std::string> queues;
  queues.reserve(results.queues.size());
  for (const QueueResult& queue : results.queues) queues.push_back(QueueJson(queue));
  return fmt::format(
      R"({{"complete":{},"makespanSeconds":{},"jobs":{},"finished":{},"rounds":{},"seed":{},)"
      R"("pools":[{}],"queues":[{}]}})",
      results.complete, Seconds(results.makespan), results.jobs, results.finished, results.rounds,
      results.seed, Join(pools, ","), Join(queues, ","));
}

std::string CsvHeader(std::span<const std::string> resources) {
  std::string line =
      "seconds,pool,queue,queued,running,fair_share,capped_share,demand,actual_share";
  for (const std::string& resource : resources) line += ',' + CsvText("allocated_" + resource);
  return line + '\n';
}

std::string CsvRow(const Sample& sample, std::span<const std::string> resources) {
  const Sample::Figures& figures = sample.figures;
  std::string line =
      fmt::format("{},{},{},{},{},{:.6g},{:.6g},{:.6g},{:.6g}", Seconds(sample.time),
                  CsvText(sample.pool), CsvText(sample.queue), figures.queued, figures.running,
                  figures.fair_share, figures.capped_share, figures.demand, figures.actual_share);
  for (std::size_t i = 0; i < resources.size(); ++i) {
    const std::int64_t amount = figures.allocated[i];
    line += resources[i] == kCpu ? fmt::format(",{}", static_cast<double>(amount) / 1000)
                                 : fmt::format(",{}", amount);
  }
  return line + '\n';
}

}  // namespace armada
