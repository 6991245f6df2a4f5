#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "core/os/home.h"
#include "daemon/notify/doorbell.h"
#include "daemon/supervisor/channel.h"
#include "daemon/supervisor/supervisor.pb.h"

namespace armada {

namespace supervisor = ::armadad::supervisor::v1;

// Keeps a connection to the supervisor of a state folder, and starts one when there is none. Each
// connection is a session, which begins with the supervisor's account of every run. Thread-safe.
class SupervisorClient {
 public:
  // Called on the client's thread.
  struct Listeners {
    // The first of each session has a Hello.
    std::function<void(const supervisor::Reports&)> on_reports;
    // Adds what is to be sent, after a Ring and only in a session. A failure ends the session.
    std::function<Status(supervisor::Orders&)> take_orders;
    std::function<void()> on_disconnect;
  };

  SupervisorClient(Home home, Listeners listeners);
  ~SupervisorClient();

  void Start();
  // No listener is called after this. Jobs go on running.
  void Stop();

  void Ring() const { doorbell_.Ring(); }
  // Begins a new session.
  void Reconnect();

  // For listeners. Refuses a pod that the session's supervisor is too old for, and creates the log
  // files of any other.
  Status Prepare(const supervisor::PodSpec& pod) const;

 private:
  void Run(const std::stop_token& stop);
  StatusOr<Fd> Connect() const;
  void Converse(Channel& channel, const std::stop_token& stop);

  const Home home_;
  const Listeners listeners_;
  Doorbell doorbell_;
  std::atomic<bool> reconnect_ = false;
  supervisor::Reports::Hello hello_;  // The thread's own.

  std::jthread thread_;
};

}  // namespace armada
