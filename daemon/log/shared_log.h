#pragma once

// An event log that another system keeps for several replicas, of which one at a time leads.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "core/base/time.h"
#include "daemon/log/event_log.h"

namespace armada {

// Numbers the spells of leadership.
using Term = std::uint64_t;

// Terms keep up with the clock, so that they grow even if the store is set back or replaced.
inline Term TermAfter(Term last, Time now) {
  return std::max<Term>(last + 1, ToMicros(now) / 1'000'000);
}

// How a shared log stands.
struct LogStanding {
  Position end = 0;  // Readers can read this far.
  Position base = 0;
  Term term = 0;  // The latest.
  // Whether that term's leader is still about. If not, a claim may succeed.
  bool led = false;
  std::string note;  // What that leader says of itself.
};

// Append, SaveSnapshot, Shrink and a BaseWriter need the lead. kAborted from any of them or from
// Renew: this replica does not have it, and nothing was stored. An append of no records only checks
// that. The store decides, so no clock and no pause can let two replicas append.
//
// kUnavailable: the store did not answer in time; later calls reconnect. An append finds out
// whether it was stored if the store is back soon enough. If not, it is either in the log that the
// next Claim finds, or never will be.
//
// kUnimplemented: a later version has written the log.
//
// Records stay readable until Shrink, so that a follower a little behind needs no base.
class SharedLog : public EventLog {
 public:
  // Sees every append that was acknowledged before the call. It waits for the store for no longer
  // than about the failover timeout.
  virtual StatusOr<LogStanding> Look() = 0;
  // Returns early after an append, a claim or a resignation since its last return. For one thread.
  virtual void AwaitChange(Duration at_most) = 0;

  // Whether the records up to `end` are still those that there were in `term`. They are not if the
  // store has lost commits since, as one does that fails over to a standby which was behind.
  virtual StatusOr<bool> StillHolds(Term /*term*/, Position /*end*/) { return true; }

  // Takes the lead if nobody has it, or its holder has died or has been silent for its failover
  // timeout. From then on the log ends where Look says, but for our own appends.
  virtual StatusOr<Term> Claim(const std::string& note) = 0;
  // Shows that the leader is about. It does not wait for an append.
  virtual Status Renew(const std::string& note) = 0;
  // Lets another claim at once, if the store can be told. A write that waits for the store gives
  // up.
  virtual void Resign() = 0;

  // Makes every call that waits for the store give up, now and from now on.
  virtual void Abandon() = 0;
};

// The `log` section of the configuration.
struct LogSettings {
  enum class Store : std::uint8_t { kSqlite, kPostgres, kPulsar };

  Store store = Store::kSqlite;
  std::string url;                // It may hold a password.
  bool from_environment = false;  // With no `log` section.
  bool as_found = false;          // It is opened only if it exists and needs no conversion.
  Duration failover_timeout = std::chrono::seconds(3);

  std::string schema = "armada";  // PostgreSQL's.

  // Pulsar's.
  std::string topic = "persistent://public/default/armada";
  std::string admin_url;
  std::string token_file;
  std::string ca_file;

  bool shared() const { return store != Store::kSqlite; }
  // Where the log is, with no secret.
  std::string Describe() const;

  bool operator==(const LogSettings&) const = default;
};

// Creates the log, or brings its format up to date; several replicas may do so at once. Only
// kUnavailable is worth another try.
StatusOr<std::unique_ptr<SharedLog>> OpenSharedLog(const LogSettings& settings);

}  // namespace armada
