#pragma once

// Prometheus's text format, version 0.0.4.

#include <atomic>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/time.h"

namespace armada {

// Counts durations in fixed buckets. Thread-safe, with no lock.
class Histogram {
 public:
  // `bounds` are in seconds and in order, and outlive it.
  explicit Histogram(std::span<const double> bounds)
      : bounds_(bounds), counts_(bounds.size() + 1) {}

  void Observe(Duration duration);

 private:
  friend class Exposition;

  std::span<const double> bounds_;
  std::vector<std::atomic<std::uint64_t>> counts_;  // Each of its own bucket alone.
  std::atomic<double> seconds_ = 0;
};

// The series of one metric.
class MetricFamily {
 public:
  // Values must be UTF-8.
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // Values with equal labels are summed.
  void Add(Labels labels, double value);
  void Add(double value) { Add({}, value); }

 private:
  friend class Exposition;

  std::string name_;
  std::string head_;
  std::map<std::string, double> series_;
};

// One answer to a scrape. A family with no series is left out.
class Exposition {
 public:
  // References last as long as it does.
  MetricFamily& Gauge(std::string_view name, std::string_view help);
  MetricFamily& Counter(std::string_view name, std::string_view help);
  void AddHistogram(std::string_view name, std::string_view help, const Histogram& histogram);

  std::string Text() const;

 private:
  MetricFamily& NewFamily(std::string_view name, std::string_view type, std::string_view help);

  std::deque<MetricFamily> families_;
  std::string histograms_;
};

}  // namespace armada
