#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "daemon/link/runtime.h"
#include "daemon/machine/run_files.h"

namespace armada {

// The sending of one run's files, a bounded step at a time. How far it has come is kept beside
// them, so that the next executor process goes on from there. Not thread-safe.
class Shipment {
 public:
  // `files` and `uplink` must outlive this.
  Shipment(Id run, const RunFiles& files, Uplink& uplink)
      : run_(run), files_(files), uplink_(uplink) {}

  // The step that sends the last of what the logs hold now is to say `caught_up`.
  void CatchUp();

  // Each waits out an outage, and returns whether there is more to send.
  StatusOr<bool> PutLogs(bool ended, const std::stop_token& stop);
  // For a run that has ended. It need have none.
  StatusOr<bool> PutOutputs(const std::stop_token& stop);

  bool has_logs() const;

 private:
  // A job that opens its own output anew, as `> /dev/stderr` does, empties the file. What was sent
  // before stays with the control plane, and the new content follows it.
  struct Progress {
    std::uint64_t before = 0;     // Sent of the file's earlier contents.
    std::uint64_t sent = 0;       // And of this one.
    std::array<char, 48> tail{};  // The last of those bytes, by which the contents are told apart.
  };
  static_assert(sizeof(Progress) == 64, "it is stored as it is in memory");

  void Load();
  void Save() const;
  // Moves `progress` past the piece, which may have no data.
  StatusOr<linkv1::FilePiece> ReadNext(const std::string& key, Progress& progress) const;
  // False if the control plane has lost what it was sent, which is then sent again.
  StatusOr<bool> Put(std::vector<linkv1::FilePiece> pieces, const std::stop_token& stop);
  std::string KeyOf(std::size_t stream) const;

  const Id run_;
  const RunFiles& files_;
  Uplink& uplink_;
  std::vector<Progress> logs_;  // Two for each container.
  Progress outputs_;
  // If an answer is owed: how much of each of the logs it covers.
  std::optional<std::vector<std::uint64_t>> owed_;
  int restarts_ = 0;
};

}  // namespace armada
