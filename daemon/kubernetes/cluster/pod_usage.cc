#include "daemon/kubernetes/cluster/pod_usage.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <google/protobuf/util/json_util.h>

#include "core/os/system.h"
#include "core/spec/quantity.h"
#include "daemon/kubernetes/api/pacing.h"
#include "daemon/kubernetes/cluster/usage.pb.h"
#include "daemon/logging/logging.h"
#include "daemon/notify/workers.h"

namespace armada {
namespace {

using namespace std::chrono_literals;
using ::armadad::kubernetes::PodMetricsList;
using ::armadad::kubernetes::StatsSummary;
using ::armadad::v1::RunDetail;
using Source = PodUsageOptions::Source;

constexpr std::size_t kMaxAtOnce = 8;
constexpr KubeKind kPodMetrics{"metrics.k8s.io/v1beta1", "PodMetrics", "pods"};
// No figure is believed beyond it, so no sum overflows.
constexpr std::int64_t kMaxFigure = std::int64_t{1} << 52U;

struct Sample {
  std::map<std::string, std::int64_t> now;  // In ParseAmount's units.
  std::int64_t cpu_time_us = 0;

  void Add(std::string_view resource, std::int64_t amount) {
    std::int64_t& sum = now[std::string(resource)];
    sum = std::min(sum + std::clamp<std::int64_t>(amount, 0, kMaxFigure), kMaxFigure);
  }
};

// By a pod's uid from a kubelet, and by its name from the metrics API.
using Samples = std::map<std::string, Sample>;

Status ParseJson(const KubeReply& reply, google::protobuf::Message& message) {
  RETURN_IF_ERROR(reply.status());
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (google::protobuf::util::JsonStringToMessage(reply.body, &message, options).ok()) {
    return OkStatus();
  }
  return Unavailable("the reply is not a {}", message.GetDescriptor()->name());
}

Samples SamplesOf(const PodMetricsList& list) {
  Samples samples;
  for (const auto& item : list.items()) {
    Sample& sample = samples[item.metadata().name()];
    for (const auto& container : item.containers()) {
      for (const auto& [resource, quantity] : container.usage()) {
        if (resource != kCpu && resource != kMemory) continue;
        sample.Add(resource, ParseAmount(resource, quantity).value_or(0));
      }
    }
  }
  return samples;
}

Samples SamplesOf(const StatsSummary& summary) {
  Samples samples;
  for (const auto& pod : summary.pods()) {
    Sample& sample = samples[pod.pod_ref().uid()];
    const auto add_cpu = [&](const StatsSummary::Figures& cpu) {
      if (cpu.has_usage_nano_cores()) sample.Add(kCpu, cpu.usage_nano_cores() / 1'000'000);
      sample.cpu_time_us = std::clamp<std::int64_t>(
          sample.cpu_time_us + (cpu.usage_core_nano_seconds() / 1000), 0, kMaxFigure);
    };
    const auto add_memory = [&](const StatsSummary::Figures& memory) {
      if (memory.has_working_set_bytes()) sample.Add(kMemory, memory.working_set_bytes());
    };
    // A kubelet that gives pods no cgroups of their own has figures for containers alone.
    add_cpu(pod.cpu());
    add_memory(pod.memory());
    for (const auto& container : pod.containers()) {
      if (!pod.has_cpu()) add_cpu(container.cpu());
      if (!pod.has_memory()) add_memory(container.memory());
    }
    if (pod.ephemeral_storage().has_used_bytes()) {
      sample.Add(kEphemeralStorage, pod.ephemeral_storage().used_bytes());
    }
  }
  return samples;
}

// What is known of one run.
class Meter {
 public:
  explicit Meter(std::string key) : key_(std::move(key)) {}

  const std::string& key() const { return key_; }
  Steady::time_point since() const { return since_; }
  bool has_news() const { return !series_.empty(); }

  void Add(const Sample& sample) {
    for (const auto& [resource, amount] : sample.now) {
      Series& series = series_[resource];
      series.most = std::max(series.most, amount);
      series.sum += static_cast<double>(amount);
      series.count += 1;
      if (resource == kMemory) peak_memory_bytes_ = std::max(peak_memory_bytes_, amount);
    }
    cpu_time_us_ = std::max(cpu_time_us_, sample.cpu_time_us);
  }

  RunDetail::Usage TakeNews() {
    RunDetail::Usage usage;
    const auto set = [](RunDetail::Quantity* to, std::string_view resource, std::int64_t amount) {
      to->set_resource(std::string(resource));
      to->set_quantity(FormatAmount(resource, amount));
    };
    for (const auto& [resource, series] : std::exchange(series_, {})) {
      set(usage.add_most(), resource, series.most);
      set(usage.add_mean(), resource, static_cast<std::int64_t>(series.sum / series.count));
    }
    if (cpu_time_us_ > 0) set(usage.add_total(), kCpu, cpu_time_us_ / 1000);  // Seconds.
    since_ = Steady::now();
    return usage;
  }

  void Complete(::armadad::v1::Outcome& outcome) const {
    outcome.set_peak_memory_bytes(peak_memory_bytes_);
    outcome.set_cpu_time_us(cpu_time_us_);
  }

 private:
  struct Series {
    std::int64_t most = 0;
    double sum = 0;
    double count = 0;
  };

  std::string key_;  // In Samples.
  std::map<std::string, Series> series_;
  Steady::time_point since_ = Steady::now();
  std::int64_t peak_memory_bytes_ = 0;
  std::int64_t cpu_time_us_ = 0;
};

}  // namespace

class PodUsage::State {
 public:
  State(KubeClient& client, const NodeTracker& nodes, Uplink& uplink, PodUsageOptions options)
      : client_(client), nodes_(nodes), uplink_(uplink), options_(std::move(options)) {
    if (options_.source == Source::kNone) return;
    clock_ = std::jthread([this](const std::stop_token& stop) {
      while (SleepFor(options_.sample_interval, stop)) AskAll(stop);
    });
  }

  void Track(Id run, const k8s::Pod& pod) {
    if (options_.source == Source::kNone) return;
    const bool by_node = options_.source == Source::kKubelet;
    const std::string& place = by_node ? pod.spec().nodename() : pod.metadata().namespace_();
    const std::scoped_lock lock(mutex_);
    if (place.empty() || !place_of_.try_emplace(run, place).second) return;
    places_[place].try_emplace(run, by_node ? pod.metadata().uid() : pod.metadata().name());
  }

  void Untrack(Id run, ::armadad::v1::Outcome* outcome) {
    const std::scoped_lock lock(mutex_);
    const auto tracked = place_of_.extract(run);
    if (!tracked) return;
    auto& meters = places_[tracked.mapped()];
    if (outcome != nullptr) meters.at(run).Complete(*outcome);
    meters.erase(run);
    if (meters.empty()) places_.erase(tracked.mapped());
  }

 private:
  void AskAll(const std::stop_token& stop) {
    const std::scoped_lock lock(mutex_);
    for (const auto& entry : places_) {
      if (!asked_.insert(entry.first).second) continue;
      workers_.Post([this, place = entry.first, stop] {
        const StatusOr<Samples> samples = Ask(place, stop);
        if (!samples.ok() && !stop.stop_requested()) Warn(samples.status());
        const std::scoped_lock again(mutex_);
        asked_.erase(place);
        if (samples.ok()) Record(place, *samples);
      });
    }
  }

  StatusOr<Samples> Ask(const std::string& place, const std::stop_token& stop) {
    KubeRequest request{.accept = "application/json", .timeout = 10s, .patience = {}};
    if (options_.source == Source::kMetricsApi) {
      request.path = KubePath(kPodMetrics, place);
      request.query = {{"labelSelector", options_.own_pods}};
      PodMetricsList list;
      RETURN_IF_ERROR(ParseJson(client_.Call(request, stop), list));
      return SamplesOf(list);
    }
    const std::string kubelet = nodes_.KubeletOf(place);
    if (kubelet.empty()) return Unavailable("node {} gives no address for its kubelet", place);
    request.path = "/stats/summary";
    StatsSummary summary;
    RETURN_IF_ERROR(ParseJson(client_.CallKubelet(kubelet, request, stop), summary));
    return SamplesOf(summary);
  }

  void Warn(const Status& status) {
    if (warned_.exchange(true)) return;
    LogWarning("cannot measure what pods use: {}; {}, or change kubernetes.usage.source",
               Message(status),
               options_.source == Source::kMetricsApi
                   ? "see that the cluster serves metrics.k8s.io"
                   : "see that kubelets can be reached and that nodes/stats is granted");
  }

  void Record(const std::string& place, const Samples& samples) {
    const auto meters = places_.find(place);
    if (meters == places_.end()) return;
    for (auto& [run, meter] : meters->second) {
      if (const auto own = samples.find(meter.key()); own != samples.end()) meter.Add(own->second);
      if (!meter.has_news() || Steady::now() < meter.since() + options_.report_interval) continue;
      linkv1::RunReport report;
      report.set_run(run.Bytes());
      *report.mutable_detail()->mutable_usage() = meter.TakeNews();
      uplink_.Report(std::move(report));
    }
  }

  KubeClient& client_;
  const NodeTracker& nodes_;
  Uplink& uplink_;
  const PodUsageOptions options_;
  std::atomic<bool> warned_ = false;

  // A place is what one request asks about: a node, or a namespace.
  std::mutex mutex_;
  std::map<std::string, absl::flat_hash_map<Id, Meter>> places_;
  absl::flat_hash_map<Id, std::string> place_of_;
  std::set<std::string> asked_;

  Workers workers_{kMaxAtOnce};
  std::jthread clock_;  // Its token ends the workers' requests too.
};

PodUsage::PodUsage(KubeClient& client, const NodeTracker& nodes, Uplink& uplink,
                   PodUsageOptions options)
    : state_(std::make_unique<State>(client, nodes, uplink, std::move(options))) {}

PodUsage::~PodUsage() = default;

void PodUsage::Track(Id run, const k8s::Pod& pod) { state_->Track(run, pod); }
void PodUsage::Untrack(Id run, ::armadad::v1::Outcome* outcome) { state_->Untrack(run, outcome); }

}  // namespace armada
