#include "daemon/supervisor/driver.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/supervisor/container_usage.h"
#include "daemon/supervisor/exit_codes.h"
#include "daemon/supervisor/mounts.h"

namespace armada {
namespace {

namespace v1 = ::armadad::v1;
using std::chrono::milliseconds;
using supervisor::DriverResult;
using supervisor::Image;
using Clock = EngineClient::Clock;
using Demand = EngineClient::Demand;
using Reply = EngineClient::Reply;

// A driver writes kStarted for a sidecar, and last kEnded followed by its result.
constexpr char kStarted = 'S';
constexpr char kEnded = 'E';
constexpr int kNewsFd = STDERR_FILENO + 1;

constexpr milliseconds kSampleInterval(500);
constexpr milliseconds kRetryInterval(50);
constexpr std::chrono::seconds kKillPatience(30);

bool Mentions(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

DriverResult Ending(v1::Cause cause, int exit_code, std::string message) {
  DriverResult result;
  result.set_cause(cause);
  result.set_exit_code(exit_code);
  result.set_message(std::move(message));
  return result;
}

DriverResult Lost(std::string_view why) {
  return Ending(v1::CAUSE_LOST, kSignalExitBase + SIGKILL, fmt::format("lost: {}", why));
}

// podman downloads into TMPDIR, and leaves the layers there if it is stopped. Rootless and with no
// XDG_RUNTIME_DIR it also looks there for its state and its logins, so then it cannot be moved.
bool MayMoveDownloads(const supervisor::Engine& engine) {
  const auto has = [&](std::string_view name) {
    return Mentions('\0' + engine.environment(), fmt::format("{}{}=", '\0', name));
  };
  return engine.podman() && !has("TMPDIR") && (geteuid() == 0 || has("XDG_RUNTIME_DIR"));
}

// What `inspect` says.
struct ContainerState {
  std::string status;
  int exit_code = 0;
  bool out_of_memory = false;
  std::string stop_signal;
  std::string user;

  bool started() const {
    return status != "created" && status != "configured" && status != "initialized";
  }
  bool ended() const { return status == "exited" || status == "stopped"; }
};

// The driver's own side: one container from its pull to its end.
class Drive {
 public:
  Drive(const supervisor::Engine& engine, const supervisor::ContainerSpec& spec)
      : engine_(engine), client_(engine), spec_(spec), image_(spec.image()) {}

  DriverResult Run() {
    const Status created = Create();
    DriverResult result =
        client_.demand() != Demand::kNone
            ? Ending(v1::CAUSE_SIGNAL, kSignalExitBase + SIGTERM, "stopped before it started")
        : created.ok() ? Attend()
                       : FailureToStart(Message(created));
    if (may_exist_) client_.Remove(image_.container());
    return result;
  }

 private:
  DriverResult FailureToStart(std::string_view cause, int exit_code = kCannotRun) const {
    return Ending(v1::CAUSE_FAILED_TO_START, exit_code,
                  fmt::format("failed to start: {}{}", Printable(cause),
                              image_.holds_network() && exit_code == kNotFound
                                  ? "; a pod of several containers needs `sleep` in its first main "
                                    "container's image, or container.pauseImage in config.yaml"
                                  : ""));
  }

  Status Pull() {
    std::string environment;
    if (MayMoveDownloads(engine_)) {
      const std::string folder = spec_.folder() + "-downloads";  // Removed with the run.
      RETURN_IF_ERROR(MakeFolders(folder));
      environment = "TMPDIR=" + folder + '\0';
    }
    const Reply reply = client_.Call({.words = {"pull", "--quiet", "--", image_.reference()},
                                      .environment = environment,
                                      .slow = true,
                                      .patience = std::chrono::seconds(0)});
    if (reply.ok) return OkStatus();
    return Unavailable("cannot pull the image {}: {}", image_.reference(),
                       EngineComplaint(reply.errors));
  }

  void AddGpus(EngineClient::Request& request) const {
    if (spec_.gpus().empty()) return;
    const std::vector<std::string> ids(spec_.gpus().begin(), spec_.gpus().end());
    std::vector<std::string> inside = ids;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      // CUDA numbers the devices that it finds from 0.
      if (!image_.sees_all_devices()) inside[i] = std::to_string(i);
      if (client_.podman()) request.words.push_back("--device=nvidia.com/gpu=" + ids[i]);
    }
    // The quotes are for docker, which splits the value at bare commas.
    if (!client_.podman()) {
      request.words.push_back(fmt::format("--gpus=\"device={}\"", Join(ids, ",")));
    }
    // NVIDIA's runtime adds the devices that the second names, and its images set it to all.
    request.input += fmt::format("CUDA_VISIBLE_DEVICES={}\nNVIDIA_VISIBLE_DEVICES={}\n",
                                 Join(inside, ","), client_.podman() ? "void" : Join(ids, ","));
  }

  StatusOr<EngineClient::Request> CreateRequest() const {
    EngineClient::Request request{.words = {"create"},
                                  .input = image_.variables(),
                                  .environment = spec_.environment(),
                                  .slow = true};
    EngineClient::Words& words = request.words;
    words.insert(words.end(), image_.options().begin(), image_.options().end());
    for (const supervisor::Mount& mount : image_.mounts()) {
      ASSIGN_OR_RETURN(words.emplace_back(), PrepareMount(mount));
    }
    AddGpus(request);
    // Output comes to us as it is written, so the engine need keep no copy. With no stop time-out,
    // removal does not wait: the grace period is ours to give.
    words.insert(words.end(), {"--name=" + image_.container(), "--pull=never", "--log-driver=none",
                               "--no-healthcheck", "--stop-timeout=0", "--env-file=/dev/stdin",
                               "--", image_.reference()});
    words.insert(words.end(), spec_.argv().begin(), spec_.argv().end());
    return request;
  }

  Status Create() {
    RETURN_IF_ERROR(MakeFolders(spec_.folder()));
    if (chdir(spec_.folder().c_str()) != 0) {
      return SystemError(errno, "cannot enter the job's scratch folder");
    }
    unlink("oom");  // From a sidecar's last life.
    ASSIGN_OR_RETURN(const EngineClient::Request request, CreateRequest());
    if (image_.pull() == Image::ALWAYS) RETURN_IF_ERROR(Pull());
    Reply reply = client_.Call(request);
    if (!reply.ok && (Mentions(reply.errors, "image not known") ||
                      Mentions(Lower(reply.errors), "no such image"))) {
      if (image_.pull() == Image::NEVER) {
        return NotFound(
            "the image {} is not on this machine, and imagePullPolicy is Never; pull "
            "or build it, or change the policy",
            image_.reference());
      }
      RETURN_IF_ERROR(Pull());
      reply = client_.Call(request);
    }
    may_exist_ = reply.ok || client_.demand() != Demand::kNone;
    if (!reply.ok) return Unavailable("{}", EngineComplaint(reply.errors));
    // As that it ignores the limits, which rootless podman does under cgroups version 1.
    if (!Trim(reply.errors).empty()) {
      WriteAll(STDERR_FILENO, fmt::format("armada-supervisor: creating {}: {}\n",
                                          image_.container(), EngineComplaint(reply.errors)))
          .IgnoreError();
    }
    id_ = reply.output;
    MakeWorkingFolder();
    return image_.refuse_root() ? CheckNotRoot() : OkStatus();
  }

  // Kubernetes and docker create it and podman does not, but podman creates what it copies to.
  void MakeWorkingFolder() {
    const std::string& folder = image_.working_folder();
    if (!client_.podman() || folder.empty()) return;
    const auto make = [&](std::size_t length) {
      return client_.Call({{"cp", "./.", image_.container() + ":" + folder.substr(0, length)}}).ok;
    };
    if (make(folder.size())) return;
    for (std::size_t end = 0; end != std::string::npos && client_.demand() == Demand::kNone;) {
      end = folder.find('/', end + 1);
      if (!make(end)) return;  // The start will say what is wrong.
    }
  }

  Status CheckNotRoot() {
    ASSIGN_OR_RETURN(const ContainerState state, Inspect());
    if (ParseInt(state.user.substr(0, state.user.find(':'))).value_or(0) > 0) return OkStatus();
    return FailedPrecondition(
        "runAsNonRoot is set, and the image's user is root or not a number; set runAsUser");
  }

  StatusOr<ContainerState> Inspect() {
    const Reply reply =
        client_.Call({{"container", "inspect",
                       "--format={{.State.Status}}|{{.State.ExitCode}}|{{.State.OOMKilled}}|"
                       "{{.Config.StopSignal}}|{{.Config.User}}",
                       image_.container()}});
    const std::vector<std::string_view> fields = Split(reply.output, '|');
    if (!reply.ok || fields.size() < 5 || !ParseInt(fields[1])) {
      return Unavailable("{}", EngineComplaint(reply.errors));
    }
    return ContainerState{std::string(fields[0]), static_cast<int>(*ParseInt(fields[1])),
                          fields[2] == "true", std::string(fields[3]), std::string(fields[4])};
  }

  // False if the container is not running, perhaps not yet.
  bool Signal(Demand demand) {
    std::string name = "KILL";
    if (demand == Demand::kTerminate && !image_.holds_network()) {
      const StatusOr<ContainerState> state = Inspect();
      if (!state.ok() || !state->started()) return false;
      name = state->stop_signal.empty() ? "TERM" : state->stop_signal;
    }
    return client_.Call({{"kill", "--signal=" + name, image_.container()}}).ok;
  }

  // Returns when the call that carries the container's output has ended.
  void Follow(pid_t attached, ContainerUsage& usage) {
    bool announce = spec_.role() == supervisor::ContainerSpec::SIDECAR;
    Demand met = Demand::kNone;
    std::optional<Clock::time_point> give_up;
    while (!client_.Await(attached,
                          announce || met != client_.demand() ? kRetryInterval : kSampleInterval)) {
      usage.Sample();
      const Demand demand = client_.demand();
      if (demand == Demand::kKill && !give_up) give_up = Clock::now() + kKillPatience;
      if (give_up && Clock::now() > *give_up) return EngineClient::Abandon(attached);
      if (demand != met) {
        if (Signal(demand)) met = demand;
      } else if (announce) {
        const StatusOr<ContainerState> state = Inspect();
        announce = !state.ok() || !state->started();
        if (!announce) WriteAll(kNewsFd, {&kStarted, 1}).IgnoreError();
      }
    }
  }

  DriverResult Attend() {
    constexpr int kLogFlags = O_RDWR | O_CREAT | O_APPEND;
    const StatusOr<Fd> output = OpenFile(spec_.output_file(), kLogFlags);
    const StatusOr<Fd> errors = OpenFile(spec_.error_file(), kLogFlags);
    if (!output.ok() || !errors.ok()) return FailureToStart("cannot create the job's log");
    const off_t errors_before = lseek(errors->get(), 0, SEEK_END);
    const pid_t attached = client_.Start({"start", "--attach", image_.container()}, STDIN_FILENO,
                                         output->get(), errors->get());
    if (attached < 0) return FailureToStart(Message(SystemError(errno, "cannot start a process")));
    ContainerUsage usage(id_);
    Follow(attached, usage);

    // The call's own exit code cannot tell the container's from the engine's.
    const StatusOr<ContainerState> state = Inspect();
    if (!state.ok()) return Lost(Message(state.status()));
    if (!state->started()) {
      std::array<char, 16384> buffer{};
      const ssize_t size = pread(errors->get(), buffer.data(), buffer.size(), errors_before);
      const std::string cause = EngineComplaint({buffer.data(), size > 0 ? size : std::size_t{0}});
      const bool missing = Mentions(cause, "executable file") || Mentions(cause, "exec: ");
      return FailureToStart(
          cause, missing && !Mentions(cause, "permission denied") ? kNotFound : kCannotRun);
    }
    DriverResult result = Judge(*state);
    result.set_peak_memory_bytes(usage.peak_bytes());
    result.set_cpu_time_us(usage.cpu_time_us());
    return result;
  }

  DriverResult Judge(const ContainerState& state) const {
    if (!state.ended()) return Lost("the connection to the container broke, so it was killed");
    if (image_.holds_network()) {
      return client_.demand() == Demand::kNone
                 ? Lost("the container that held the pod's network ended")
                 : Ending(v1::CAUSE_EXITED, 0, "");
    }
    // podman before 5 misses it, but its monitor leaves this file in our folder.
    if (state.exit_code != 0 && (state.out_of_memory || Exists("oom"))) {
      return Ending(v1::CAUSE_OUT_OF_MEMORY, kSignalExitBase + SIGKILL,
                    "out of memory (OOM): killed by the kernel; give it a memory request");
    }
    return Ending(v1::CAUSE_EXITED, state.exit_code,
                  state.exit_code == 0 ? "" : fmt::format("exited with code {}", state.exit_code));
  }

  const supervisor::Engine& engine_;
  EngineClient client_;
  const supervisor::ContainerSpec& spec_;
  const Image& image_;
  std::string id_;
  bool may_exist_ = false;
};

DriverResult SweepUp(const supervisor::Engine& engine, const supervisor::ContainerSpec& spec) {
  EngineClient(engine).Remove(spec.image().container());
  return Lost("the process that drove its container was killed");
}

}  // namespace

StatusOr<Driver> Driver::Start(const supervisor::Engine& engine,
                               const supervisor::ContainerSpec& spec) {
  return Fork(engine, spec, /*sweep=*/false);
}

StatusOr<Driver> Driver::Sweep(const supervisor::Engine& engine,
                               const supervisor::ContainerSpec& spec) {
  return Fork(engine, spec, /*sweep=*/true);
}

// No exec follows, which is sound because the supervisor has one thread. The driver carries no tag:
// an engine starts helpers that serve all the user's containers, and they must not end with a job.
StatusOr<Driver> Driver::Fork(const supervisor::Engine& engine,
                              const supervisor::ContainerSpec& spec, bool sweep) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return SystemError(errno, "cannot start a process");
  }
  Driver driver;
  driver.news_ = Fd(ends[0]);
  const Fd telling(ends[1]);
  const pid_t parent = getpid();
  driver.pid_ = fork();
  if (driver.pid_ < 0) return SystemError(errno, "cannot start a process");
  if (driver.pid_ > 0) return driver;

  setsid();
  prctl(PR_SET_NAME, "armada-driver");
  prctl(PR_SET_PDEATHSIG, kKillContainerSignal);
  if (getppid() != parent) _exit(0);
  dup3(telling.get(), kNewsFd, O_CLOEXEC);
  CloseFilesFrom(kNewsFd + 1);
  umask(022);
  const DriverResult result = sweep ? SweepUp(engine, spec) : Drive(engine, spec).Run();
  WriteAll(kNewsFd, kEnded + result.SerializeAsString()).IgnoreError();
  _exit(0);
}

void Driver::Read() {
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(news_.get(), buffer.data(), buffer.size())) > 0;) {
    heard_.append(buffer.data(), size);
  }
}

bool Driver::HasStarted() {
  if (heard_.empty()) Read();
  return heard_.starts_with(kStarted);
}

std::optional<DriverResult> Driver::TakeResult() {
  Read();
  const std::size_t mark = heard_.find(kEnded);
  DriverResult result;
  if (mark == std::string::npos || !result.ParseFromString(heard_.substr(mark + 1))) {
    return std::nullopt;
  }
  return result;
}

void RemoveContainers(const std::vector<supervisor::RunRecord>& runs) {
  std::vector<pid_t> children;
  for (const supervisor::RunRecord& run : runs) {
    if (!run.has_engine()) continue;
    const pid_t child = fork();
    if (child > 0) children.push_back(child);
    if (child != 0) continue;
    CloseFilesFrom(STDERR_FILENO + 1);
    EngineClient client(run.engine());
    // The first may hold the others' network.
    for (int i = run.engine_containers_size(); i-- > 0;) client.Remove(run.engine_containers(i));
    _exit(0);
  }
  for (const pid_t child : children) waitpid(child, nullptr, 0);
}

}  // namespace armada
