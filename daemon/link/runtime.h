#pragma once

// The two halves of an executor. A Runtime runs jobs, on this machine or in a Kubernetes cluster.
// Its Uplink keeps the connection to the control plane, and hides every loss of it.

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "core/api/proto/armadad/link.pb.h"
#include "core/base/ids.h"
#include "core/base/status.h"

namespace armada {

namespace linkv1 = ::armadad::link::v1;

// Thread-safe. Only the calls that take a stop token block.
class Uplink {
 public:
  virtual ~Uplink() = default;

  // The runtime's account of every run that it knows of in this epoch, which replaces any earlier
  // one. It has dropped the orders that it has not carried out. Nothing connects before the first.
  virtual void Begin(std::string epoch, linkv1::Nodes nodes,
                     std::vector<linkv1::RunReport> runs) = 0;
  virtual void DeclareNodes(linkv1::Nodes nodes) = 0;
  // Kept, merged with the run's earlier ones, and repeated until the control plane has logged it.
  virtual void Report(linkv1::RunReport report) = 0;
  // One try, in the present session. An answer that is lost is one that never came.
  virtual void Answer(linkv1::PortAnswer answer, std::stop_token stop) = 0;

  // Each waits out an outage, and fails only when `stop` is requested or the control plane refuses.
  // A run's pieces must be put before its outcome is reported.
  virtual Status PutFiles(std::vector<linkv1::FilePiece> pieces, std::stop_token stop) = 0;
  virtual StatusOr<std::string> ReadPart(Id run, const std::string& name, std::uint64_t offset,
                                         std::stop_token stop) = 0;
};

class Runtime {
 public:
  // Leaves jobs running. The uplink is not called afterwards.
  virtual ~Runtime() = default;

  // Must not block. A run is told to START at most once for each Begin, and not if that listed it.
  // STOP comes only for a run that was listed or told to start, also when the lease has passed.
  virtual void Obey(linkv1::Orders orders) = 0;
};

}  // namespace armada
