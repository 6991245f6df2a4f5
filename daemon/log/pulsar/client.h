#pragma once

// Producers and readers, on Pulsar's client library.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/log/shared_log.h"

namespace armada::pulsar {

using Clock = std::chrono::steady_clock;

// How often a wait looks whether it should give up.
constexpr Duration kGlance = std::chrono::milliseconds(20);

struct Received {
  std::string id;
  std::string body;
};

// Not thread-safe. After an error, make another: left alone, the library waits up to a minute
// between attempts to reconnect.
class TopicReader {
 public:
  virtual ~TopicReader() = default;

  // None if no message comes in time.
  virtual StatusOr<std::optional<Received>> Next(Duration at_most) = 0;
  // Whether the topic holds a message that Next has not returned. It asks the broker before it says
  // no.
  virtual StatusOr<bool> HasMore() = 0;
};

// Thread-safe. It reconnects by itself and sends again what was not acknowledged, so a message may
// be stored twice.
class Producer {
 public:
  virtual ~Producer() = default;

  // Does not wait.
  virtual void Send(std::string_view message) = 0;
  virtual std::uint64_t acknowledged() const = 0;
  // Why a message was refused, or else kUnavailable while it is not connected.
  virtual Status Health() const = 0;
  // Waits a moment for the broker to let go of it. Destroying it does not wait.
  virtual void Close() = 0;
};

enum class Access : std::uint8_t {
  kShared,
  kExclusive,
  kFencing,  // Exclusive, whoever has the topic now.
};

// Thread-safe. It must outlive its readers and producers.
class Client {
 public:
  static constexpr std::string_view kEarliest{};
  static constexpr std::string_view kLatest = "latest";

  // Connects only when it is used. Every wait gives up once `abandoned` is set.
  static StatusOr<std::unique_ptr<Client>> Make(const LogSettings& settings,
                                                const std::atomic<bool>& abandoned);

  virtual ~Client() = default;

  // Reads the messages after the one with the id `after`, and holds up to `ahead` in memory. While
  // it is there, Pulsar keeps the topic and the messages that it has yet to read.
  virtual StatusOr<std::unique_ptr<TopicReader>> Read(const std::string& topic,
                                                      std::string_view after, int ahead) = 0;

  // kAborted: another producer is in the way.
  virtual StatusOr<std::unique_ptr<Producer>> Produce(const std::string& topic, Access access) = 0;

  // How long to wait for the next sign of progress in an operation.
  virtual Duration patience() const = 0;
  // kUnavailable once waits must give up.
  virtual Status CheckWanted() const = 0;
};

// The next message, or none at the end of the topic.
StatusOr<std::optional<Received>> NextStored(const Client& client, TopicReader& reader);

// What is in log.tokenPath now.
StatusOr<std::string> ReadToken(const std::string& path);

}  // namespace armada::pulsar
