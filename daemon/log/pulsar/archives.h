#pragma once

// An archive is a snapshot or a base. Each has a topic of its own, so that it can be deleted whole,
// and counts once an entry in the log names it.

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "daemon/log/pulsar/admin.h"
#include "daemon/log/pulsar/client.h"
#include "daemon/log/pulsar/lead.h"

namespace armada::pulsar {

class Archives;

// Not thread-safe. Its topic is spared by Archives::Sweep for as long as it exists.
class ArchiveWriter {
 public:
  ArchiveWriter(Archives& archives, std::string topic);
  ArchiveWriter(const ArchiveWriter&) = delete;
  ArchiveWriter& operator=(const ArchiveWriter&) = delete;
  ~ArchiveWriter();

  Status Add(BasePart kind, std::string_view part);
  // Returns once all is stored.
  StatusOr<Archive> Finish(Position position);

 private:
  friend class Archives;

  Status AwaitAllBut(std::uint64_t pieces);

  Archives& archives_;
  Archive archive_;
  std::unique_ptr<Producer> producer_;
};

// Thread-safe.
class Archives {
 public:
  Archives(Client& client, const Admin& admin, const std::string& log_id);

  // `purpose` is for people who list the topics.
  StatusOr<std::unique_ptr<ArchiveWriter>> Begin(std::string_view purpose, Term term);

  // Deletes those that were replaced or never finished, but for any that a replica is reading.
  Status Sweep(Lead& lead, const Tail& tail);

  // Visits the parts of one kind.
  Status Read(const Archive& archive, BasePart kind, LogReader::VisitPart visit) const;

 private:
  friend class ArchiveWriter;

  Client& client_;
  const Admin& admin_;
  const std::string prefix_;

  std::mutex mutex_;
  std::uint64_t begun_ = 0;
  std::set<std::string> being_written_;
};

}  // namespace armada::pulsar
