#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/simulator/results.h"

namespace armada {

// Draws each queue's share of each pool over time, beside its fair share. It keeps means over a
// bounded number of spans, which widen as time goes on.
class Chart {
 public:
  explicit Chart(Duration cycle) : span_(cycle) {}

  // In order of time.
  void Add(const Sample& sample);

  // Of the time up to `end`, or up to the last sample if that is later.
  std::string Svg(Duration end);

 private:
  struct Shares {
    double actual = 0;
    double fair = 0;
  };

  struct Series {
    Duration since{};
    Shares current;
    std::vector<Shares> areas;  // For each span, the shares times the microseconds they lasted.
    double total = 0;           // Of all of those.
  };

  void WidenFor(Duration time);
  void Advance(Series& series, Duration time) const;
  std::string Panel(const Series& series, double most) const;
  Shares MeanOf(const Series& series, std::size_t span) const;

  Duration span_;
  Duration end_{};
  std::map<std::pair<std::string, std::string>, Series> series_;  // By pool and queue.
};

}  // namespace armada
