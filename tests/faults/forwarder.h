#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "daemon/federation/ledger.h"
#include "remote.h"

namespace armada::faults {

// The real Ledger, in a model of the liaison: it does one thing at a time, and waits for the
// answer.
class Forwarder {
 public:
  Forwarder(Plane& plane, RemoteSite& remote, Dice& dice, Referee& referee)
      : plane_(plane), remote_(remote), dice_(dice), referee_(referee) {}

  void Step();
  void GiveUpTheCall();
  void LoseTheEventStream() { reading_.reset(); }
  bool IsAtRest() const {
    return ledger_ && !asking_ && !waiting_ && !ledger_->IsBusy(dice_.steady());
  }

 private:
  void Ask(std::function<void(Engine&)> run, std::function<void()> on_reply);
  void Resume();
  void Exchange();
  void Adopt(const RemoteWork& work, bool resumed);
  void Call();
  void Read();

  Plane& plane_;
  RemoteSite& remote_;
  Dice& dice_;
  Referee& referee_;
  int life_ = 0;
  std::unique_ptr<Ledger> ledger_;
  bool asking_ = false;   // Its own engine, which always answers, if only with a failure.
  bool waiting_ = false;  // For the remote.
  int calls_ = 0;         // An answer to any but the last finds nobody.
  std::function<void()> on_time_out_;
  std::optional<Ledger::Reading> reading_;
  std::size_t read_ = 0;
};

}  // namespace armada::faults
