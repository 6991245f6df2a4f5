#include "core/simulator/chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/text.h"

namespace armada {
namespace {

using std::chrono::days;
using std::chrono::hours;
using std::chrono::minutes;
using std::chrono::seconds;

constexpr std::int64_t kMostSpans = 800;
constexpr std::size_t kMostPanels = 40;
constexpr std::int64_t kMostTicks = 10;

constexpr int kLeft = 60;
constexpr int kRight = 30;
constexpr int kTop = 76;
constexpr int kPlotWidth = 870;
constexpr int kPlotHeight = 90;
constexpr int kPanelPitch = 142;

constexpr std::string_view kStyle =
    "text{font:12px sans-serif;fill:#555}.name{font-weight:bold;font-size:13px;fill:#222}"
    ".grid{stroke:#ddd;fill:none}.actual{fill:#8db8e0}"
    ".fair{fill:none;stroke:#b4460f;stroke-width:1.5}";

std::string XmlText(std::string_view text) {
  std::string shown = Excerpt(text, 50);
  // The only two characters that are printable to a terminal, and not allowed in XML.
  for (const std::string_view banned : {"\uFFFE", "\uFFFF"}) {
    for (auto at = shown.find(banned); at != std::string::npos; at = shown.find(banned, at)) {
      shown.replace(at, banned.size(), "\uFFFD");
    }
  }
  std::string escaped;
  for (const char letter : shown) {
    const bool special = letter == '&' || letter == '<' || letter == '>';
    escaped += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

double Ratio(Duration part, Duration whole) {
  return static_cast<double>(part.count()) / static_cast<double>(whole.count());
}

std::string TimeAxis(Duration end) {
  constexpr std::array<Duration, 16> kSteps = {seconds(1),  seconds(5),  seconds(10), seconds(30),
                                               minutes(1),  minutes(2),  minutes(5),  minutes(10),
                                               minutes(15), minutes(30), hours(1),    hours(2),
                                               hours(3),    hours(6),    hours(12),   days(1)};
  const auto fits = [&](Duration step) { return end / step <= kMostTicks; };
  const auto* listed = std::ranges::find_if(kSteps, fits);
  Duration step = listed == kSteps.end() ? kSteps.back() : *listed;
  while (!fits(step)) step *= 2;

  std::string svg;
  for (Duration time{}; time <= end; time += step) {
    svg += fmt::format(R"(<path class="grid" d="M{0:.1f} 0V{1}"/>)"
                       R"(<text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
                       kPlotWidth * Ratio(time, end), kPlotHeight + 4, kPlotHeight + 17,
                       time == Duration::zero() ? "0" : HumanDuration(time));
  }
  return svg;
}

std::string ShareAxis(double most) {
  std::string svg;
  for (const double part : {0.0, 0.5, 1.0}) {
    const double y = kPlotHeight * (1 - part);
    svg += fmt::format(R"(<path class="grid" d="M0 {}H{}"/>)"
                       R"(<text x="-8" y="{}" text-anchor="end">{:.3g}%</text>)",
                       y, kPlotWidth, y + 4, 100 * most * part);
  }
  return svg;
}

}  // namespace

void Chart::Add(const Sample& sample) {
  WidenFor(sample.time);
  Series& series = series_[{std::string(sample.pool), std::string(sample.queue)}];
  Advance(series, sample.time);
  series.current = {sample.figures.actual_share, sample.figures.capped_share};
}

void Chart::WidenFor(Duration time) {
  end_ = std::max(end_, time);
  for (; end_ > span_ * kMostSpans; span_ *= 2) {
    for (auto& [names, series] : series_) {
      std::vector<Shares> merged((series.areas.size() + 1) / 2);
      for (std::size_t i = 0; i < series.areas.size(); ++i) {
        merged[i / 2].actual += series.areas[i].actual;
        merged[i / 2].fair += series.areas[i].fair;
      }
      series.areas = std::move(merged);
    }
  }
}

void Chart::Advance(Series& series, Duration time) const {
  while (series.since < time) {
    const std::int64_t span = series.since / span_;
    const Duration stop = std::min(time, span_ * (span + 1));
    const auto length = static_cast<double>((stop - series.since).count());
    series.areas.resize(span + 1);
    series.areas.back().actual += series.current.actual * length;
    series.areas.back().fair += series.current.fair * length;
    series.total += (series.current.actual + series.current.fair) * length;
    series.since = stop;
  }
}

Chart::Shares Chart::MeanOf(const Series& series, std::size_t span) const {
  const Duration start = span_ * static_cast<std::int64_t>(span);
  const auto length = static_cast<double>(std::min(span_, end_ - start).count());
  return {series.areas[span].actual / length, series.areas[span].fair / length};
}

std::string Chart::Panel(const Series& series, double most) const {
  const auto steps = [&](double Shares::* share) {
    std::string path = fmt::format("M0 {}", kPlotHeight);
    std::string last;
    for (std::size_t span = 0; span < series.areas.size(); ++span) {
      std::string y =
          fmt::format("{:.1f}", kPlotHeight * (1 - (MeanOf(series, span).*share / most)));
      if (y == last) continue;
      const double x = kPlotWidth * Ratio(span_ * static_cast<std::int64_t>(span), end_);
      path += fmt::format("H{:.1f}V{}", x, y);
      last = std::move(y);
    }
    return path + fmt::format("H{}", kPlotWidth);
  };
  return ShareAxis(most) + TimeAxis(end_) +
         fmt::format(R"(<path class="actual" d="{}V{}Z"/><path class="fair" d="{}"/>)",
                     steps(&Shares::actual), kPlotHeight, steps(&Shares::fair));
}

std::string Chart::Svg(Duration end) {
  WidenFor(std::max(end, Duration(1)));
  std::vector<const decltype(series_)::value_type*> shown;
  for (auto& entry : series_) {
    Advance(entry.second, end_);
    if (entry.second.total > 0) shown.push_back(&entry);
  }
  const std::size_t all = shown.size();
  std::ranges::stable_sort(
      shown, [](const auto* a, const auto* b) { return a->second.total > b->second.total; });
  shown.resize(std::min(all, kMostPanels));
  std::ranges::sort(shown, [](const auto* a, const auto* b) { return a->first < b->first; });

  // One scale for all, so that panels can be compared.
  double peak = 0;
  for (const auto* entry : shown) {
    for (std::size_t span = 0; span < entry->second.areas.size(); ++span) {
      const Shares mean = MeanOf(entry->second, span);
      peak = std::max({peak, mean.actual, mean.fair});
    }
  }
  double most = 1;
  for (const double lower : {0.5, 0.2, 0.1, 0.05, 0.02, 0.01}) {
    if (peak <= lower + 1e-9) most = lower;
  }

  std::string title = "Share of the pool over time";
  if (all > shown.size()) title += fmt::format(" (the largest {} of {})", shown.size(), all);
  if (shown.empty()) title += ": no queue had any";
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)"
      R"(<title>{2}</title><style>{3}</style><rect width="{0}" height="{1}" fill="#fff"/>)"
      R"(<text class="name" x="{4}" y="28">{2}</text>)"
      R"(<path class="actual" d="M640 18h24v12h-24Z"/><text x="670" y="28">held</text>)"
      R"(<path class="fair" d="M720 24h24"/><text x="750" y="28">fair share, capped by demand</text>)"
      "\n",
      kLeft + kPlotWidth + kRight, kTop + (kPanelPitch * shown.size()) - 16, title, kStyle, kLeft);
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const auto& [names, series] = *shown[i];
    svg += fmt::format(R"svg(<g transform="translate({} {})">)svg"
                       R"(<text class="name" y="-10">{} in pool {}</text>{}</g>)"
                       "\n",
                       kLeft, kTop + (kPanelPitch * i), XmlText(names.second), XmlText(names.first),
                       Panel(series, most));
  }
  return svg + "</svg>\n";
}

}  // namespace armada
