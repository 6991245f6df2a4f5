#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "daemon/blobs/blob_store.h"
#include "daemon/federation/remote_client.h"
#include "daemon/host/engine_host.h"
#include "daemon/notify/notifier.h"
#include "daemon/views/views.h"

namespace armada {

// The thread that talks to one remote. It sleeps, and calls nobody, while no job has to do with
// that remote. Thread-safe.
class Liaison {
 public:
  using Clock = std::chrono::steady_clock;

  struct Surroundings {
    EngineHost& engine;
    Views& views;
    BlobStore& blobs;
    std::string own_id;
    std::string token_folder;
    Waker on_health;  // Called once the engine knows of a change.
  };

  struct Health {
    Status link;  // Of the last call, as RemoteClient gives it.
    std::string problem;
    std::optional<Time> heard;
  };

  Liaison(RemoteConfig config, Surroundings surroundings);
  // It calls the engine and the remote no more.
  void Stop();

  // The engine has work for it.
  void Wake();
  // The engine was rebuilt, so all is read from it anew.
  void Restart();

  // Has the remote called now. The result is what AwaitProbe takes.
  std::uint64_t Probe();
  // Nothing if that call has not ended by then.
  std::optional<Health> AwaitProbe(std::uint64_t ticket, Clock::time_point deadline);

 private:
  class Session;

  struct Signals {
    bool work = false;
    bool events = false;
    bool restart = false;
    std::uint64_t probes_asked = 0;
  };

  void Run(const std::stop_token& stop);
  void Raise(bool Signals::* signal);
  // Returns what was raised, and lowers it.
  Signals Await(const std::stop_token& stop, Clock::time_point not_before,
                std::optional<Clock::time_point> deadline);
  void Publish(Health health, std::uint64_t probes_answered);

  const Surroundings surroundings_;
  RemoteClient client_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Signals signals_;
  std::uint64_t probes_answered_ = 0;
  Health health_;

  std::jthread thread_;
};

}  // namespace armada
