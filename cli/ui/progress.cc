#include "cli/ui/progress.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "cli/ui/display.h"
#include "cli/ui/terminal.h"

namespace armada {
namespace {

using std::chrono::seconds;

constexpr seconds kShortJob(1);
constexpr seconds kShortestSpan(1);
constexpr seconds kLongestSpan(20);
constexpr std::size_t kNarrowestBar = 8;
constexpr std::size_t kWidestBar = 40;
constexpr std::string_view kSeparator = "  ";

struct Part {
  std::string text;
  Colour colour = Colour::kNone;
  int spare_rank = 0;  // The highest is the first to go.
};

std::vector<Part> CountParts(const Progress& progress) {
  std::vector<Part> parts;
  const auto add = [&](std::uint64_t count, std::string_view what, Colour colour, int rank) {
    if (count > 0) parts.push_back({fmt::format("{} {}", count, what), colour, rank});
  };
  add(progress.running, "running", Colour::kCyan, 3);
  add(progress.failed, "failed", Colour::kRed, 1);
  add(progress.flaky, "flaky", Colour::kYellow, 5);
  add(progress.skipped, "skipped", Colour::kYellow, 7);
  add(progress.cancelled, "cancelled", Colour::kYellow, 6);
  return parts;
}

std::string LeftText(Duration left) {
  return fmt::format("about {} left", WholeDuration(std::chrono::ceil<seconds>(left)));
}

}  // namespace

std::optional<Duration> Estimator::Update(const Progress& progress) {
  if (!samples_.empty() && progress.ended != samples_.back().ended) last_end_ = progress.elapsed;
  samples_.push_back({progress.elapsed, progress.ended});
  while (samples_.front().at < progress.elapsed - kLongestSpan) samples_.pop_front();
  if (progress.ended == 0 || progress.total <= progress.ended) return std::nullopt;
  const std::uint64_t remaining = progress.total - progress.ended;

  // Long jobs end in waves, between which a rate would say that nothing moves.
  if (progress.mean_run_time >= kShortJob) {
    if (progress.running == 0) return std::nullopt;
    const std::uint64_t later_waves = (remaining - 1) / progress.running;
    const Duration this_wave = progress.mean_run_time - (progress.elapsed - last_end_);
    const Duration left = (progress.mean_run_time * static_cast<std::int64_t>(later_waves)) +
                          std::max(this_wave, Duration());
    return left > Duration() ? std::optional(left) : std::nullopt;
  }

  // Short ones spend much of their time starting, which only the rate shows.
  const Sample& first = samples_.front();
  const Duration span = progress.elapsed - first.at;
  if (span < kShortestSpan || progress.ended <= first.ended) return std::nullopt;
  return span * static_cast<std::int64_t>(remaining) /
         static_cast<std::int64_t>(progress.ended - first.ended);
}

std::string ProgressLine(const Progress& progress, std::optional<Duration> left) {
  std::string line = fmt::format("{}/{} ended", progress.ended, progress.total);
  for (const Part& part : CountParts(progress)) line += ", " + part.text;
  line += fmt::format("; {} so far", WholeDuration(progress.elapsed));
  return left ? line + ", " + LeftText(*left) : line;
}

std::string ProgressBar(const Progress& progress, std::optional<Duration> left, std::size_t width) {
  std::vector<Part> parts = CountParts(progress);
  parts.insert(parts.begin(), {fmt::format("{}/{}", progress.ended, progress.total)});
  parts.push_back({WholeDuration(progress.elapsed), Colour::kNone, 4});
  if (left) parts.push_back({LeftText(*left), Colour::kNone, 2});

  const auto text_width = [&] {
    std::size_t sum = 0;
    for (const Part& part : parts) sum += part.text.size() + kSeparator.size();
    return sum;
  };
  while (parts.size() > 1 && text_width() + kNarrowestBar > width) {
    parts.erase(std::ranges::max_element(parts, {}, &Part::spare_rank));
  }
  if (text_width() + kNarrowestBar > width) return Shorten(parts.front().text, width);

  // A third of the line if there is room, so that the bar keeps its length as counts come and go.
  const std::size_t length =
      std::min(std::clamp(width / 3, kNarrowestBar, kWidestBar), width - text_width());
  const double fraction = static_cast<double>(progress.ended) /
                          static_cast<double>(std::max<std::uint64_t>(progress.total, 1));
  std::string line = Paint(Gauge(fraction, length),
                           progress.failed > 0 ? Colour::kRed : Colour::kGreen, STDERR_FILENO);
  for (const Part& part : parts)
    line.append(kSeparator) += Paint(part.text, part.colour, STDERR_FILENO);
  return line;
}

std::string WholeDuration(Duration duration) {
  return duration < seconds(1) ? "0s" : HumanDuration(std::chrono::floor<seconds>(duration));
}

}  // namespace armada
