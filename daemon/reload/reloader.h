#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "core/api/proto/armadad/control.pb.h"
#include "daemon/http/routes.h"
#include "daemon/reload/reload_settings.h"
#include "daemon/reload/sns.h"

namespace armada {

// Reads the configuration again when it is asked to, on an interval, or at a word from SNS. Reloads
// never overlap, and the log says how each went. Thread-safe.
class Reloader {
 public:
  using Reply = ::armadad::v1::ReloadReply;
  using Text = std::optional<std::string>;  // Nothing if there is no file.

  struct Hooks {
    std::function<StatusOr<Text>(const std::stop_token&)> read;
    // All of it or none. It may call Configure.
    std::function<StatusOr<Reply>(const Text&)> adopt;
  };

  Reloader(Hooks hooks, Text in_force) : hooks_(std::move(hooks)), in_force_(std::move(in_force)) {}
  ~Reloader() { Stop(); }

  void Configure(const ReloadSettings& settings);
  // Waits for a reload that is under way in the background, and begins no other there.
  void Stop();

  StatusOr<Reply> ReloadNow() { return Reload(/*even_if_unchanged=*/true); }
  void ReloadSoon(bool even_if_unchanged);
  // Why the last reload failed, if it did.
  Status trouble();

  HttpRoute SnsRoute();

 private:
  StatusOr<Reply> Reload(bool even_if_unchanged);
  StatusOr<Text> ReadUnattended();
  HttpResponse OnSnsMessage(const std::string& body);
  // With mutex_ held.
  void Stir();
  void Loop(const std::stop_token& stop);

  const Hooks hooks_;
  SnsInbox inbox_;
  std::stop_source stop_;

  std::mutex reloading_;  // Taken before mutex_.
  Text in_force_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  ReloadSettings settings_;
  Status trouble_;
  std::optional<bool> wanted_;  // Whether even if it is unchanged.
  bool stirred_ = false;
  std::jthread thread_;
};

}  // namespace armada
