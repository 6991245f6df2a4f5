// api.Event

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/text.h"
#include "daemon/server/backend.h"
#include "daemon/server/event_forms.h"
#include "daemon/server/selection.h"

namespace armada {
namespace {

constexpr std::size_t kRowsPerLook = 200;
constexpr std::size_t kBytesPerLook = std::size_t{1} << 20U;

// Ids have Armada's form, "<ms>:<row>:<index>:<last>": a row of the views can be several events.
struct Cursor {
  EventNumber after = 0;  // The last row that is wholly sent.
  std::size_t sent = 0;   // Events of the next row that are.
};

StatusOr<Cursor> ParseCursor(const std::string& id) {
  if (id.empty()) return Cursor();
  const bool older_form = id.find(':') == std::string::npos;  // "<ms>-<row>"
  std::vector<std::uint64_t> numbers;
  for (const std::string_view field : Split(id, older_form ? '-' : ':')) {
    const std::int64_t number = ParseInt(field).value_or(-1);
    if (number < 0) {
      numbers.clear();
      break;
    }
    numbers.push_back(number);
  }
  if (numbers.size() != (older_form ? 2 : 4)) {
    return InvalidArgument("'{}' is not an event id; pass one from this stream, or none",
                           Excerpt(id));
  }
  if (older_form || numbers[3] != 0 || numbers[1] == 0) return Cursor{numbers[1]};
  return Cursor{numbers[1] - 1, numbers[2] + 1};
}

class EventStream final : public ReplyStream {
 public:
  EventStream(Views& views, api::JobSetRequest request, Cursor cursor, const Waker& waker)
      : views_(views),
        request_(std::move(request)),
        cursor_(cursor),
        subscription_(views.Watch(request_.queue(), request_.id(), waker)) {}

  Status Open(ViewReader& views) {
    RETURN_IF_ERROR(FindJobSet(views));
    if (!request_.watch()) {
      ASSIGN_OR_RETURN(last_, views.LastEvent());
    }
    if (job_set_ != 0) return OkStatus();
    RETURN_IF_ERROR(RequireQueue(views, request_.queue()).status());
    if (!request_.errorifmissing()) return OkStatus();
    // Which other queues have such a set is not for everybody who may watch this one.
    return ChooseJobSet({}, request_.queue(), request_.id()).status();
  }

  StatusOr<Flow> Produce(Replies& replies) override {
    bool more = false;
    RETURN_IF_ERROR(views_.Peek([&](ViewReader& views) {
      RETURN_IF_ERROR(FindJobSet(views));  // One that is pruned and used again has a new id.
      ASSIGN_OR_RETURN(more, ReadRows(views, replies));
      return OkStatus();
    }));
    return more ? Flow::kMore : request_.watch() ? Flow::kIdle : Flow::kDone;
  }

  Awaited FindAwaited() override {
    Awaited awaited;
    // If the views fail, the job's resources are lent all the same.
    views_
        .Peek([&](ViewReader& views) {
          ASSIGN_OR_RETURN(awaited.jobs,
                           views.SelectJobs({request_.queue(), request_.id(), LiveStates()}));
          return OkStatus();
        })
        .IgnoreError();
    return awaited;
  }

 private:
  Status FindJobSet(ViewReader& views) {
    ASSIGN_OR_RETURN(const auto sets, views.FindJobSets(request_.queue(), request_.id()));
    if (!sets.empty()) job_set_ = sets.front().id;
    return OkStatus();
  }

  StatusOr<bool> ReadRows(ViewReader& views, Replies& replies) {
    ASSIGN_OR_RETURN(const std::vector<EventRow> rows,
                     views.Events(job_set_, cursor_.after, kRowsPerLook));
    EventForms forms(views);
    std::size_t bytes = 0;
    for (const EventRow& row : rows) {
      if (row.number > last_) return false;
      if (bytes >= kBytesPerLook) return true;
      ASSIGN_OR_RETURN(std::vector<api::EventMessage> events, forms.Of(row));
      // The row that was sent in part may have been pruned.
      const std::size_t sent = row.number == cursor_.after + 1 ? cursor_.sent : 0;
      for (std::size_t i = sent; i < events.size(); ++i) {
        api::EventStreamMessage message;
        message.set_id(fmt::format("{}:{}:{}:{:d}", row.time_us / 1000, row.number, i,
                                   i + 1 == events.size()));
        *message.mutable_message() = std::move(events[i]);
        bytes += replies.emplace_back(message.SerializeAsString()).size();
      }
      cursor_ = {row.number};
    }
    return rows.size() == kRowsPerLook;
  }

  Views& views_;
  const api::JobSetRequest request_;
  Cursor cursor_;
  const Subscription subscription_;
  JobSetId job_set_ = 0;  // Until it exists.
  EventNumber last_ = std::numeric_limits<EventNumber>::max();
};

OpenedStream GetJobSetEvents(const Backend& backend, const Caller&,
                             const api::JobSetRequest& request, const Waker& waker) {
  if (request.queue().empty()) return NotFound("could not find queue ''; name the job set's queue");
  ASSIGN_OR_RETURN(const Cursor cursor, ParseCursor(request.from_message_id()));
  auto stream = std::make_unique<EventStream>(backend.views, request, cursor, waker);
  RETURN_IF_ERROR(backend.views.Read([&](ViewReader& views) { return stream->Open(views); }));
  return stream;
}

OpenedStream Watch(const Backend& backend, const Caller& caller, const api::WatchRequest& watch,
                   const Waker& waker) {
  api::JobSetRequest request;
  request.set_queue(watch.queue());
  request.set_id(watch.job_set_id());
  request.set_from_message_id(watch.from_id());
  request.set_watch(true);
  request.set_errorifmissing(true);
  return GetJobSetEvents(backend, caller, request, waker);
}

}  // namespace

void AddArmadaEvents(Router& router, const Backend& backend) {
  router.AddStream<api::JobSetRequest>("/api.Event/GetJobSetEvents",
                                       std::bind_front(GetJobSetEvents, backend));
  router.AddStream<api::WatchRequest>("/api.Event/Watch", std::bind_front(Watch, backend));
}

}  // namespace armada
