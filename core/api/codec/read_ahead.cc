#include <future>
#include <utility>
#include <vector>

#include "core/api/codec/events.h"

namespace armada {
namespace {

class ReadAheadEvents final : public EventSource {
 public:
  explicit ReadAheadEvents(std::unique_ptr<EventSource> source) : source_(std::move(source)) {
    StartBatch();
  }

  Status Next(ParseEvent& event) override {
    while (taken_ == batch_.events.size()) {
      RETURN_IF_ERROR(batch_.status);
      Batch filled = next_.get();
      std::swap(batch_, filled);
      taken_ = 0;
      if (batch_.status.ok() && batch_.events.back().type != ParseEvent::Type::kEndOfText) {
        StartBatch(std::move(filled.events));
      }
    }
    std::swap(event, batch_.events[taken_++]);
    return OkStatus();
  }

 private:
  struct Batch {
    std::vector<ParseEvent> events;
    Status status;  // An error comes after the events.
  };

  // With both policies, a process that can start no thread does the work in get().
  void StartBatch(std::vector<ParseEvent> storage = {}) {
    next_ = std::async(std::launch::async | std::launch::deferred, &ReadAheadEvents::Fill, this,
                       std::move(storage));
  }

  Batch Fill(std::vector<ParseEvent> storage) {
    constexpr std::size_t kBatchEvents = 4096;
    Batch batch{.events = std::move(storage)};
    batch.events.resize(kBatchEvents);
    std::size_t count = 0;
    while (count < kBatchEvents) {
      batch.status = source_->Next(batch.events[count]);
      if (!batch.status.ok() || batch.events[count++].type == ParseEvent::Type::kEndOfText) break;
    }
    batch.events.resize(count);
    return batch;
  }

  std::unique_ptr<EventSource> source_;
  Batch batch_;
  std::size_t taken_ = 0;
  std::future<Batch> next_;  // Last, so that its thread ends before `source_` does.
};

}  // namespace

std::unique_ptr<EventSource> ReadAhead(std::unique_ptr<EventSource> source) {
  return std::make_unique<ReadAheadEvents>(std::move(source));
}

}  // namespace armada
