// armadactl top

#include "cli/top_command.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "cli/cli.h"
#include "cli/top_view.h"
#include "cli/ui/progress.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kShortestInterval = std::chrono::milliseconds(100);
constexpr auto kLate = std::chrono::seconds(3);
constexpr int kIdleRedrawMs = 1000;
constexpr std::size_t kJobsInOneFrame = 100;
constexpr std::size_t kMostJobs = 1000;  // The server's limit.

struct TopFlags {
  std::string queue;
  std::string interval = "1s";
  bool once = false;
};

StatusOr<v1::Overview> FetchOverview(Client& client, const std::string& queue, std::size_t jobs) {
  v1::GetOverviewRequest request;
  request.set_queue(Printable(queue));
  request.set_most_jobs(jobs);
  return client.Call<v1::Overview>("/armadad.v1.Monitor/GetOverview", request);
}

// Fetches overviews on a thread of its own, so that keys work while the server is slow.
class Feed {
 public:
  struct Latest {
    std::optional<v1::Overview> overview;
    Status status;  // Once it is an error, the feed has ended.
    Clock::time_point at;
  };

  explicit Feed(Fd news) : news_(std::move(news)) {}

  void Run(Client client, const std::string& queue, Duration interval) {
    std::unique_lock lock(mutex_);
    while (latest_.status.ok()) {
      const std::size_t jobs = jobs_wanted_;
      lock.unlock();
      StatusOr<v1::Overview> overview = FetchOverview(client, queue, jobs);
      lock.lock();
      latest_.status = overview.status();
      latest_.at = Clock::now();
      if (overview.ok()) latest_.overview = *std::move(overview);
      eventfd_write(news_.get(), 1);
      wanted_changed_.wait_for(lock, interval, [&] { return jobs_wanted_ > jobs; });
    }
  }

  void WantJobs(std::size_t count) {
    const std::scoped_lock lock(mutex_);
    jobs_wanted_ = std::min(count, kMostJobs);
    wanted_changed_.notify_one();
  }

  // Readable when there is something that Take has not yet returned.
  int news() const { return news_.get(); }

  Latest Take() {
    const std::scoped_lock lock(mutex_);
    eventfd_t ignored = 0;
    eventfd_read(news_.get(), &ignored);
    return latest_;
  }

 private:
  const Fd news_;
  std::mutex mutex_;
  std::condition_variable wanted_changed_;
  std::size_t jobs_wanted_ = 0;
  Latest latest_;
};

// Call it before any other thread is started, which would otherwise be handed the signals.
StatusOr<Fd> CatchSignals() {
  sigset_t caught;
  sigemptyset(&caught);
  for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH}) {
    sigaddset(&caught, number);
  }
  pthread_sigmask(SIG_BLOCK, &caught, nullptr);
  Fd fd(signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return SystemError(errno, "cannot watch for signals");
  return fd;
}

// Stops as Ctrl-Z would have, and returns once the shell lets us go on.
void Suspend() {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  std::raise(SIGTSTP);
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
}

std::size_t Scrolled(std::size_t first, std::size_t page, Screen::Key key) {
  switch (key) {
    case Screen::Key::kUp:
      return first - std::min<std::size_t>(first, 1);
    case Screen::Key::kDown:
      return first + 1;
    case Screen::Key::kPageUp:
      return first - std::min(first, page);
    case Screen::Key::kPageDown:
      return first + page;
    default:
      return 0;
  }
}

StatusOr<int> ShowLive(const Client& client, const std::string& server, const std::string& queue,
                       Duration interval) {
  ASSIGN_OR_RETURN(const Fd signals, CatchSignals());
  Fd news(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!news) return SystemError(errno, "cannot create an eventfd");
  const auto feed = std::make_shared<Feed>(std::move(news));
  // A screen more than is shown, so that scrolling need not wait for the server.
  feed->WantJobs(2 * Screen::Measure().rows);
  std::thread([=] { feed->Run(client, queue, interval); }).detach();

  Screen screen;
  TopFrame frame;
  while (true) {
    const Feed::Latest latest = feed->Take();
    RETURN_IF_ERROR(latest.status);
    if (latest.overview) {
      const auto age = std::chrono::duration_cast<Duration>(Clock::now() - latest.at);
      const Screen::Size size = Screen::Measure();
      frame = OverviewOnScreen(
          *latest.overview, server, size, frame.first_job,
          age > interval + kLate ? "q quits  no answer for " + WholeDuration(age) : "");
      screen.Draw(frame.lines);
      feed->WantJobs(frame.first_job + (2 * size.rows));
    }

    std::array<pollfd, 3> watched = {
        {{screen.keyboard(), POLLIN, 0}, {signals.get(), POLLIN, 0}, {feed->news(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), kIdleRedrawMs);
    if (watched[0].revents != 0) {
      for (const Screen::Key key : Screen::ReadKeys()) {
        if (key == Screen::Key::kQuit) return kSuccess;
        frame.first_job = Scrolled(frame.first_job, frame.job_rows, key);
      }
    }
    for (signalfd_siginfo info{}; read(signals.get(), &info, sizeof info) > 0;) {
      const int number = static_cast<int>(info.ssi_signo);
      if (number == SIGWINCH) continue;
      if (number != SIGTSTP) return kSignalBase + number;
      screen.Leave();
      Suspend();
    }
  }
}

StatusOr<int> Top(Client& client, const TopFlags& flags) {
  const StatusOr<Duration> interval = ParseDuration(flags.interval);
  RETURN_IF_ERROR(WithContext(interval.status(), "--interval"));
  if (*interval < kShortestInterval) return InvalidArgument("--interval: give at least 100ms");
  const std::string server = client.target().local() ? "local" : client.target().url;
  const std::optional<std::size_t> width = TerminalWidth(STDOUT_FILENO);
  if (width && !flags.once && GetEnv("TERM") != "dumb") {
    return ShowLive(client, server, flags.queue, *interval);
  }
  ASSIGN_OR_RETURN(const v1::Overview overview,
                   FetchOverview(client, flags.queue, kJobsInOneFrame));
  for (const std::string& line : WholeOverview(overview, server, width)) PrintLine("{}", line);
  return kSuccess;
}

}  // namespace

void AddTopCommand(Cli& cli) {
  auto& top = cli.Keep<TopFlags>();
  cli.root()
      .Sub("top", "Show queues, their shares and their jobs, live; q quits")
      .Option("--queue", "NAME", top.queue, "Only this queue")
      .Option("--interval", "DURATION", top.interval, "Between updates (default: 1s)")
      .Flag("--once", top.once, "Print one frame, as when the output is not a terminal")
      .Examples({"armadactl top", "armadactl top --queue nightly --once"})
      .Does(cli.WithClient(Top, top));
}

}  // namespace armada
