#include "daemon/lookout/share_history.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/server/access.h"

namespace armada {
namespace {

constexpr auto kSampleInterval = std::chrono::seconds(2);
constexpr std::size_t kMostSamples = 1000;
constexpr std::size_t kMostSharesPerSample = 50;
constexpr std::size_t kMostSeries = 100;

}  // namespace

ShareRecorder::ShareRecorder(const Backend& backend)
    : backend_(backend),
      subscription_(backend.views.WatchAll([this] {
        const std::scoped_lock lock(mutex_);
        if (!std::exchange(due_, true)) changed_.notify_one();
      })),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void ShareRecorder::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return due_; }) && !stop.stop_requested()) {
    due_ = false;
    lock.unlock();
    Sample sample{Now()};
    const Status seen = backend_.engine.Execute([&](Engine& engine) {
      std::vector<QueueShare> shares = engine.scheduler().Shares(engine.runs().view());
      std::erase_if(shares,
                    [](const QueueShare& share) { return share.demand + share.actual == 0; });
      std::ranges::stable_sort(shares, std::greater(), [](const QueueShare& share) {
        return std::max(share.actual, share.capped);
      });
      shares.resize(std::min(shares.size(), kMostSharesPerSample));
      for (const QueueShare& share : shares) {
        sample.shares.push_back({engine.db().queues()[share.queue].name,
                                 Printable(engine.db().pools()[share.pool].name),
                                 static_cast<float>(share.actual),
                                 static_cast<float>(std::max(share.fair, share.capped))});
      }
    });
    lock.lock();
    // A follower sees no shares, and a gap would read as the last one holding.
    if (seen.ok()) {
      Record(std::move(sample));
    } else {
      samples_.clear();
    }
    changed_.wait_for(lock, stop, kSampleInterval, [] { return false; });
  }
}

void ShareRecorder::Record(Sample sample) {
  if (!samples_.empty() && samples_.back().shares == sample.shares) return;
  samples_.push_back(std::move(sample));
  if (samples_.size() <= kMostSamples) return;
  // The one that was in force for the least part of its age.
  const Time now = samples_.back().time + kSampleInterval;
  const auto weight = [&](std::size_t i) {
    return std::chrono::duration<double>(samples_[i + 1].time - samples_[i - 1].time) /
           (now - samples_[i].time);
  };
  std::size_t lightest = 1;
  for (std::size_t i = 2; i + 1 < samples_.size(); ++i) {
    if (weight(i) < weight(lightest)) lightest = i;
  }
  samples_.erase(samples_.begin() + static_cast<std::ptrdiff_t>(lightest));
}

StatusOr<v1::ShareHistory> ShareRecorder::Get(const Caller& caller,
                                              const v1::GetShareHistoryRequest& request) {
  std::vector<std::string> visible = {request.queue()};
  const bool sees_all = request.queue().empty() && caller.Has(Permission::kWatchAllEvents);
  if (request.queue().empty() && !sees_all) {
    RETURN_IF_ERROR(backend_.views.Read([&](ViewReader& views) {
      ASSIGN_OR_RETURN(visible, WatchableQueues(views, caller));
      return OkStatus();
    }));
    std::ranges::sort(visible);
  }

  v1::ShareHistory history;
  history.set_time_us(ToMicros(Now()));
  const std::scoped_lock lock(mutex_);
  auto first =
      std::ranges::upper_bound(samples_, FromMicros(request.since_us()), {}, &Sample::time);
  if (first != samples_.begin()) --first;
  const std::span<const Sample> samples(first, samples_.end());
  const auto count = static_cast<int>(samples.size());
  for (const Sample& sample : samples) history.add_times_us(ToMicros(sample.time));
  std::map<std::pair<std::string, std::string>, v1::ShareHistory::Series> all;
  // The newest first, so that those who have left are the ones to be left out.
  for (int at = count - 1; at >= 0; --at) {
    for (const Share& share : samples[at].shares) {
      if (!sees_all && !std::ranges::binary_search(visible, share.queue)) continue;
      if (all.size() >= kMostSeries && !all.contains({share.pool, share.queue})) continue;
      v1::ShareHistory::Series& series = all[{share.pool, share.queue}];
      series.mutable_actual()->Resize(count, 0);
      series.mutable_fair()->Resize(count, 0);
      series.set_actual(at, share.actual);
      series.set_fair(at, share.fair);
    }
  }
  for (auto& [names, series] : all) {
    series.set_pool(names.first);
    series.set_queue(names.second);
    *history.add_series() = std::move(series);
  }
  return history;
}

}  // namespace armada
