#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/engine/messages.h"
#include "core/os/home.h"
#include "daemon/blobs/blob_store.h"
#include "daemon/executor/process_runtime.h"
#include "daemon/notify/notifier.h"
#include "daemon/views/views.h"

namespace armadad::supervisor::v1 {
class Orders;
class Reports;
}  // namespace armadad::supervisor::v1

namespace armada {

class SupervisorClient;

// Runs jobs on this machine by way of the supervisor, which it starts when there is none. It keeps
// no state of its own: each connection begins with the supervisor's account of every run.
// Thread-safe.
class LocalExecutor {
 public:
  // Called on the executor's thread, and must not block.
  struct Listeners {
    std::function<void(ExecutorState)> on_connect;
    std::function<void(SessionId, std::vector<RunReport>)> on_reports;
    std::function<void(SessionId)> on_disconnect;
  };

  struct SupervisorInfo {
    int pid = 0;  // 0 while there is no connection.
    std::string memory_enforcement;
  };

  LocalExecutor(Home home, ProcessRuntimeOptions runtime, Views& views, BlobStore& blobs,
                Listeners listeners);
  ~LocalExecutor();

  // Returns once on_connect has been called, or after a few seconds without.
  void Start();
  // No listener is called after this. Jobs go on running.
  void Stop();

  void Send(const std::vector<Order>& orders);

  // The ids of the GPUs that runs planned from now on choose among.
  void SetGpus(std::vector<std::string> ids);
  // While the result lives, the run lends its GPUs to these jobs, which are in order.
  Subscription LendGpus(Id run, const std::vector<std::uint64_t>& jobs);

  // Begins a new session, so that the supervisor repeats what the log does not hold yet.
  void Reconnect();

  SupervisorInfo supervisor();

 private:
  struct GpuLoan {
    Id run;
    std::vector<std::uint64_t> jobs;
  };

  void OnReports(const ::armadad::supervisor::v1::Reports& message);
  void OnDisconnect();
  Status TakeOrders(::armadad::supervisor::v1::Orders& message);
  void AddLoanNews(::armadad::supervisor::v1::Orders& message);
  Status Translate(const std::vector<Order>& orders, ::armadad::supervisor::v1::Orders& message);

  const Home home_;
  const ProcessRuntimeOptions runtime_;
  Views& views_;
  BlobStore& blobs_;
  const Listeners listeners_;
  SessionId session_ = 1;  // The client's thread's own.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Order> orders_;
  SupervisorInfo supervisor_;
  std::vector<std::string> gpus_;
  std::map<std::uint64_t, GpuLoan> loans_;
  std::uint64_t last_loan_ = 0;
  std::vector<std::uint64_t> changed_loans_;  // Those that the supervisor has yet to hear of.

  const std::unique_ptr<SupervisorClient> client_;
};

}  // namespace armada
