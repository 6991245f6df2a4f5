#include "cli/wait_progress.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "cli/hold_ups.h"
#include "cli/ui/display.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr seconds kCountTimeout(2);
constexpr milliseconds kTick(200);
constexpr seconds kCountInterval(1);
// However slow a count is, the server spends no more than one part in so many on it.
constexpr int kCountRestFactor = 20;
constexpr seconds kFirstLine(5);
constexpr seconds kLineInterval(30);
// Some CI systems end a step that has been silent for ten minutes.
constexpr seconds kLongestSilence(300);

// The cursor rests at the start of the bar, so this also erases one that a resize has wrapped.
constexpr std::string_view kErase = "\r\x1b[J";

// A command that was sent to the background must not draw over the prompt.
bool InForeground() {
  const pid_t group = tcgetpgrp(STDERR_FILENO);
  return group < 0 || group == getpgrp();
}

}  // namespace

struct WaitProgress::State {
  // Each loop holds the mutex except while it sleeps or calls the server.

  void CountLoop(Client client, const v1::JobSelector& jobs) {
    HoldUps hold_ups(jobs);
    std::unique_lock lock(mutex);
    while (!stopped) {
      // The stream trails the count, so with what it had brought before, this is never too high.
      const std::uint64_t heard = progress.ended + superseded;
      const Clock::time_point began = Clock::now();
      lock.unlock();
      const StatusOr<std::optional<v1::JobCounts>> counts = CountJobs(client, jobs);
      std::vector<std::string> news;
      if (counts.ok() && *counts && (*counts)->unfinished() > 0 &&
          began - started >= HoldUps::kInterval) {
        news = hold_ups.News(client);
      }
      lock.lock();
      for (const std::string& line : news) announcements += Displayable(line) + '\n';
      if (counts.ok() && *counts) {
        most_jobs = std::max(most_jobs, heard + (*counts)->unfinished());
        running = (*counts)->running();
      }
      const Clock::duration rest = (Clock::now() - began) * kCountRestFactor;
      Sleep(lock, std::max<Clock::duration>(bar ? kCountInterval : kFirstLine / 2, rest));
    }
  }

  void DrawLoop(const std::function<void()>& start_counting) {
    std::unique_lock lock(mutex);
    if (!Sleep(lock, kTick / 2)) return;
    start_counting();
    while (Sleep(lock, kTick)) {
      progress.elapsed = std::chrono::duration_cast<Duration>(Clock::now() - started);
      progress.total = std::max(most_jobs - std::min(most_jobs, superseded), progress.ended);
      progress.running = std::min(running, progress.total - progress.ended);
      const std::optional<Duration> left = estimator.Update(progress);
      if (writers > 0) continue;
      if (!announcements.empty()) {
        Erase();
        PrintRawError(std::exchange(announcements, ""));
      }
      if (progress.total == 0) continue;
      if (bar) {
        DrawBar(left);
      } else if (LineIsDue()) {
        PrintRawError("waiting: " + ProgressLine(progress, left) + '\n');
      }
    }
  }

  // False once stopped.
  bool Sleep(std::unique_lock<std::mutex>& lock, Clock::duration duration) {
    return !stop_wanted.wait_for(lock, duration, [&] { return stopped; });
  }

  void DrawBar(std::optional<Duration> left) {
    if (!InForeground()) {
      drawn.clear();
      return;
    }
    // In the last column some terminals wrap.
    const std::string line =
        ProgressBar(progress, left, TerminalWidth(STDERR_FILENO).value_or(1) - 1);
    if (line != drawn) PrintRawError(fmt::format("{}{}\r", kErase, line));
    drawn = line;
  }

  bool LineIsDue() {
    const Duration pause = !last_line                           ? kFirstLine
                           : last_line->ended != progress.ended ? kLineInterval
                                                                : kLongestSilence;
    if (progress.elapsed < last_line.value_or(Progress()).elapsed + pause) return false;
    last_line = progress;
    return true;
  }

  void Erase() {
    if (!std::exchange(drawn, "").empty() && InForeground()) PrintRawError(kErase);
  }

  const Clock::time_point started = Clock::now();
  bool bar = false;

  std::mutex mutex;
  std::condition_variable stop_wanted;
  bool stopped = false;
  int writers = 0;
  Progress progress;
  std::uint64_t superseded = 0;
  std::uint64_t most_jobs = 0;  // With those that are superseded.
  std::uint64_t running = 0;
  Estimator estimator;
  std::string announcements;
  std::string drawn;
  std::optional<Progress> last_line;
};

bool WaitProgress::HasBar(bool writes_logs) {
  // Some CI systems provide a terminal, and then keep every redraw in their logs.
  const std::string ci = GetEnv("CI");
  if (!ci.empty() && ci != "false" && ci != "0") return false;
  if (!TerminalWidth(STDERR_FILENO) || GetEnv("TERM") == "dumb") return false;
  // What goes down a pipe may reach the same terminal at any moment.
  struct stat output{};
  return !writes_logs || fstat(STDOUT_FILENO, &output) != 0 || !S_ISFIFO(output.st_mode);
}

WaitProgress::WaitProgress(const Client& client, const v1::JobSelector& jobs,
                           std::uint64_t known_total, bool bar)
    : state_(std::make_shared<State>()) {
  state_->bar = bar;
  state_->most_jobs = known_total;
  // Detached, so that the end of a wait never waits for a call.
  std::thread([state = state_, client, jobs] {
    state->DrawLoop(
        [&] { std::thread([state, client, jobs] { state->CountLoop(client, jobs); }).detach(); });
  }).detach();
}

void WaitProgress::Update(const Tally& tally) {
  const std::scoped_lock lock(state_->mutex);
  state_->progress = tally.progress();
  state_->superseded = tally.superseded();
}

void WaitProgress::Announce(std::string line) {
  line += '\n';
  const std::scoped_lock lock(state_->mutex);
  state_->announcements += line;
}

Status WaitProgress::Aside(absl::FunctionRef<Status()> write) {
  std::unique_lock lock(state_->mutex);
  ++state_->writers;
  state_->Erase();
  lock.unlock();
  Status status = write();
  lock.lock();
  --state_->writers;
  return status;
}

void WaitProgress::Stop() {
  const std::scoped_lock lock(state_->mutex);
  state_->stopped = true;
  state_->Erase();
  state_->stop_wanted.notify_all();
}

StatusOr<std::optional<v1::JobCounts>> CountJobs(Client& client, const v1::JobSelector& jobs) {
  v1::CountJobsRequest request;
  *request.mutable_jobs() = jobs;
  std::optional<v1::JobCounts> counts;
  const Status status = client.Stream<v1::JobCounts>(
      "/armadad.v1.Batch/CountJobs", request,
      [&](const v1::JobCounts& reply) {
        counts = reply;
        return OkStatus();
      },
      Clock::now() + kCountTimeout);
  if (!absl::IsDeadlineExceeded(status)) RETURN_IF_ERROR(status);
  return counts;
}

}  // namespace armada
