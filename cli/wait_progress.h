#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "cli/client/client.h"
#include "cli/tally.h"

namespace armada {

// Tells how a wait is going, on standard error and from threads of its own: with a bar on a
// terminal, and otherwise with a plain line now and then. A short wait shows nothing. Thread-safe.
class WaitProgress {
 public:
  // Whether a bar can be drawn. `writes_logs` if much will go to standard output meanwhile.
  static bool HasBar(bool writes_logs);

  // `known_total` is 0 if only the server can tell how many jobs there are.
  WaitProgress(const Client& client, const v1::JobSelector& jobs, std::uint64_t known_total,
               bool bar);
  WaitProgress(const WaitProgress&) = delete;
  WaitProgress& operator=(const WaitProgress&) = delete;
  ~WaitProgress() { Stop(); }

  void Update(const Tally& tally);
  // A line to show soon, unless the wait is over by then.
  void Announce(std::string line);
  // Runs `write` with the bar out of its way.
  Status Aside(absl::FunctionRef<Status()> write);
  // Erases the bar. Nothing is shown afterwards.
  void Stop();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Nothing if the server does not say within a few seconds.
StatusOr<std::optional<v1::JobCounts>> CountJobs(Client& client, const v1::JobSelector& jobs);

}  // namespace armada
