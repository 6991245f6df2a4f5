#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/api/proto/armadad/lookout.pb.h"
#include "daemon/server/backend.h"

namespace armada {

// Each queue's actual and fair share over time, in bounded memory: the older, the sparser. It looks
// only after jobs have changed, so it costs an idle daemon nothing. Thread-safe.
class ShareRecorder {
 public:
  explicit ShareRecorder(const Backend& backend);

  // armadad.v1.Lookout/GetShareHistory
  StatusOr<v1::ShareHistory> Get(const Caller& caller, const v1::GetShareHistoryRequest& request);

 private:
  struct Share {
    std::string queue;
    std::string pool;
    float actual = 0;
    float fair = 0;

    bool operator==(const Share&) const = default;
  };
  struct Sample {
    Time time;
    std::vector<Share> shares;
  };

  void Run(const std::stop_token& stop);
  void Record(Sample sample);

  const Backend backend_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool due_ = true;
  std::vector<Sample> samples_;
  Subscription subscription_;
  std::jthread thread_;
};

}  // namespace armada
