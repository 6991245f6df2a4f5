// Executors whose nodes and jobs are make-believe, and whose link to the control plane is the real
// one. Each run is reported as a pod is: first that it exists and runs, and later that it has
// ended.
//
// Usage: simulated_executors ADDRESS CA_SHA256 EXECUTORS NODES_EACH JOB_MILLISECONDS
//
// The join token is read from standard input. At the end of that it prints how many runs it has
// started, and how many different jobs they were of.

#include <chrono>
#include <deque>
#include <iostream>
#include <limits>
#include <mutex>
#include <thread>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "core/base/check.h"
#include "core/os/system.h"
#include "daemon/link/grpc_uplink.h"

namespace armada {
namespace {

using Clock = std::chrono::steady_clock;

linkv1::Nodes MakeNodes(const std::string& executor, int count) {
  constexpr std::int64_t kGi = std::int64_t{1} << 30U;
  linkv1::Nodes nodes;
  for (int i = 0; i < count; ++i) {
    armadad::log::v1::Node& node = *nodes.add_nodes();
    node.set_name(fmt::format("{}-node-{}", executor, i));
    for (const auto& [resource, value] : {std::pair<const char*, std::int64_t>{"cpu", 32'000},
                                          {"memory", 256 * kGi},
                                          {"pods", 110}}) {
      armadad::log::v1::Amount& amount = *node.add_capacity();
      amount.set_resource(resource);
      amount.set_amount(value);
    }
    for (const auto& [key, value] : {std::pair{"kubernetes.io/hostname", node.name()},
                                     {"topology.kubernetes.io/zone", std::to_string(i % 3)}}) {
      armadad::log::v1::Label& label = *node.add_labels();
      label.set_key(key);
      label.set_value(value);
    }
  }
  return nodes;
}

// Ends each run a fixed time after its start.
class Timeline {
 public:
  explicit Timeline(Clock::duration length) : length_(length) {}

  void Start(Uplink& uplink, const linkv1::Order& order) {
    linkv1::RunReport report;
    report.set_run(order.run());
    report.set_started_us(ToMicros(Now()));
    report.mutable_detail()->set_pod_uid(Id::FromBytes(order.run()).Uuid());
    uplink.Report(std::move(report));

    const std::scoped_lock lock(mutex_);
    ++runs_;
    jobs_.insert(order.assignment().job());
    running_.push_back({Clock::now() + length_, &uplink, order.run()});
  }

  void Run(const std::stop_token& stop) {
    constexpr auto kTick = std::chrono::milliseconds(10);
    for (; !stop.stop_requested(); std::this_thread::sleep_for(kTick)) {
      for (const Running& run : TakeDue()) {
        linkv1::RunReport report;
        report.set_run(run.id);
        armadad::v1::Outcome& outcome = *report.mutable_outcome();
        outcome.set_cause(armadad::v1::CAUSE_EXITED);
        outcome.set_exit_code(0);
        outcome.set_ended_us(ToMicros(Now()));
        outcome.set_logs(armadad::v1::Outcome::LOGS_EMPTY);
        run.uplink->Report(std::move(report));
      }
    }
  }

  void PrintCounts() {
    const std::scoped_lock lock(mutex_);
    fmt::print("{} {}\n", runs_, jobs_.size());
  }

 private:
  struct Running {
    Clock::time_point end;
    Uplink* uplink;
    std::string id;
  };

  std::vector<Running> TakeDue() {
    const std::scoped_lock lock(mutex_);
    std::vector<Running> due;
    for (const Clock::time_point now = Clock::now();
         !running_.empty() && running_.front().end <= now; running_.pop_front()) {
      due.push_back(std::move(running_.front()));
    }
    return due;
  }

  const Clock::duration length_;
  std::mutex mutex_;
  std::deque<Running> running_;
  std::size_t runs_ = 0;
  absl::flat_hash_set<std::uint64_t> jobs_;
};

class SimulatedExecutor final : public Runtime {
 public:
  SimulatedExecutor(const UplinkOptions& options, int nodes, Timeline& timeline)
      : uplink_(GrpcUplink::Create(options)), timeline_(timeline) {
    uplink_->Begin("simulated", MakeNodes(options.executor, nodes), {});
    uplink_->Start(*this);
  }
  SimulatedExecutor(const SimulatedExecutor&) = delete;
  SimulatedExecutor& operator=(const SimulatedExecutor&) = delete;
  ~SimulatedExecutor() override { uplink_->Stop(); }

  // A run that is told to stop ends in its own time, as one with a long grace period does.
  void Obey(linkv1::Orders orders) override {
    for (const linkv1::Order& order : orders.orders()) {
      if (order.kind() == linkv1::Order::START) timeline_.Start(*uplink_, order);
    }
  }

 private:
  const std::unique_ptr<GrpcUplink> uplink_;
  Timeline& timeline_;
};

int Number(const std::string& text) {
  int number = 0;
  CHECK(absl::SimpleAtoi(text, &number) && number >= 0, "give a whole number");
  return number;
}

void Simulate(const std::vector<std::string>& arguments) {
  CHECK(arguments.size() == 5, "give ADDRESS CA_SHA256 EXECUTORS NODES_EACH JOB_MILLISECONDS");
  spdlog::set_level(spdlog::level::off);
  TokenLogin login;
  std::getline(std::cin, login.token);
  UplinkOptions options;
  options.control_plane.remote.url = arguments[0];
  options.control_plane.remote.login = login;
  options.control_plane.ca_sha256 = arguments[1];

  Timeline timeline(std::chrono::milliseconds(Number(arguments[4])));
  std::deque<SimulatedExecutor> executors;
  for (int i = 0; i < Number(arguments[2]); ++i) {
    options.executor = fmt::format("simulated-{}", i);
    executors.emplace_back(options, Number(arguments[3]), timeline);
  }
  const std::jthread clock([&](const std::stop_token& stop) { timeline.Run(stop); });
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  timeline.PrintCounts();
}

}  // namespace
}  // namespace armada

int main(int argc, char** argv) {
  try {
    armada::Simulate({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "simulated_executors: %s\n", error.what());
    return 1;
  }
}
