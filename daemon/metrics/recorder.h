#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string_view>

#include "daemon/host/engine_meter.h"
#include "daemon/metrics/exposition.h"
#include "daemon/metrics/labels.h"
#include "daemon/views/transitions.h"

namespace armada {

// The counters and histograms of one daemon. It counts only the records that this daemon's engine
// wrote, so a replay adds nothing, and the sum over replicas has each change once. Thread-safe.
class MetricsRecorder final : public EngineMeter, public TransitionSink {
 public:
  MetricsRecorder();

  void OnLead(Position position) override;
  void OnRound(Duration took) override { rounds_.Observe(took); }
  void OnAppending(Position through) override;
  void OnAppended(Duration took) override { commits_.Observe(took); }
  void OnAppendFailed(Position position) override;

  bool Wants(Position record) override;
  void Add(const Transitions& transitions) override;

  void AddTo(Exposition& page);
  NameLabels& labels() { return labels_; }
  Time started() const { return started_; }

 private:
  const Time started_;
  NameLabels labels_;
  Histogram rounds_;
  Histogram commits_;
  Histogram submit_to_start_;
  Histogram lease_to_start_;
  std::atomic<std::uint64_t> failed_commits_ = 0;

  // Our records in the latest spell as leader. Apart from the counts, so that no commit waits for a
  // scrape.
  std::mutex own_mutex_;
  Position own_after_ = 0;
  Position own_through_ = 0;

  std::mutex counts_mutex_;
  std::map<std::string_view, Transitions::Counts> counts_;  // By the queue's label.
};

}  // namespace armada
