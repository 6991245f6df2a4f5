#include "daemon/metrics/exposition.h"

#include <algorithm>
#include <chrono>
#include <iterator>

#include <fmt/format.h>

namespace armada {
namespace {

std::string HeadOf(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

}  // namespace

void Histogram::Observe(Duration duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  const auto bucket = std::ranges::lower_bound(bounds_, seconds) - bounds_.begin();
  counts_[bucket].fetch_add(1, std::memory_order_relaxed);
  seconds_.fetch_add(seconds, std::memory_order_relaxed);
}

void MetricFamily::Add(Labels labels, double value) {
  std::string text;
  for (const auto& [name, content] : labels) {
    text.append(text.empty() ? "{" : ",").append(name).append("=\"");
    for (const char c : content) {
      if (c == '\\' || c == '"' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
  }
  if (!text.empty()) text += '}';
  series_[text] += value;
}

MetricFamily& Exposition::Gauge(std::string_view name, std::string_view help) {
  return NewFamily(name, "gauge", help);
}

MetricFamily& Exposition::Counter(std::string_view name, std::string_view help) {
  return NewFamily(name, "counter", help);
}

MetricFamily& Exposition::NewFamily(std::string_view name, std::string_view type,
                                    std::string_view help) {
  MetricFamily& family = families_.emplace_back();
  family.name_ = name;
  family.head_ = HeadOf(name, type, help);
  return family;
}

void Exposition::AddHistogram(std::string_view name, std::string_view help,
                              const Histogram& histogram) {
  histograms_ += HeadOf(name, "histogram", help);
  const auto out = std::back_inserter(histograms_);
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < histogram.counts_.size(); ++i) {
    count += histogram.counts_[i];
    const std::string bound =
        i < histogram.bounds_.size() ? fmt::format("{}", histogram.bounds_[i]) : "+Inf";
    fmt::format_to(out, "{}_bucket{{le=\"{}\"}} {}\n", name, bound, count);
  }
  fmt::format_to(out, "{0}_sum {1}\n{0}_count {2}\n", name, histogram.seconds_.load(), count);
}

std::string Exposition::Text() const {
  std::string text;
  for (const MetricFamily& family : families_) {
    if (!family.series_.empty()) text += family.head_;
    for (const auto& [labels, value] : family.series_) {
      fmt::format_to(std::back_inserter(text), "{}{} {}\n", family.name_, labels, value);
    }
  }
  return text + histograms_;
}

}  // namespace armada
