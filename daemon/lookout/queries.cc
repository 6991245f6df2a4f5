#include "daemon/lookout/queries.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/lookout/job_forms.h"
#include "daemon/lookout/job_graph.h"
#include "daemon/lookout/job_search.h"
#include "daemon/server/access.h"
#include "daemon/server/selection.h"

namespace armada {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;
using Filters = google::protobuf::RepeatedPtrField<v1::FieldFilter>;

constexpr int kMostFilters = 32;
constexpr int kMostAlternatives = 500;
constexpr int kMostAnnotations = 32;
// Each is a column of the table, and takes a pass over every spec.
constexpr int kMostAnnotationFilters = 8;
constexpr std::uint32_t kLargestPage = 1000;
constexpr std::size_t kMostIds = 100'000;
constexpr auto kKeepUnusedTable = std::chrono::minutes(10);

// Tells live views how long to wait, so that together they take a small share of one cpu.
class Pacer {
 public:
  static Duration CpuTime() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000);
  }

  // For a query on this thread that began when CpuTime was `began`.
  std::uint32_t Charge(Duration began) {
    constexpr int kRestPerWork = 25;
    constexpr milliseconds kSoonest(500);
    constexpr milliseconds kLatest(30'000);
    // A first query may load for seconds, and the next need not wait for that many times over.
    const Duration rest = std::min<Duration>((CpuTime() - began) * kRestPerWork, kLatest / 10);
    const steady_clock::time_point now = steady_clock::now();
    const std::scoped_lock lock(mutex_);
    rested_ = std::min(std::max(rested_, now) + rest, now + kLatest);
    return static_cast<std::uint32_t>(
        std::max(std::chrono::ceil<milliseconds>(rested_ - now), kSoonest).count());
  }

 private:
  std::mutex mutex_;
  steady_clock::time_point rested_;
};

Status CheckFilters(const Filters& filters) {
  const auto by_annotation = [](const v1::FieldFilter& filter) {
    return filter.field().name() == v1::JobField::ANNOTATION;
  };
  const auto too_wide = [](const v1::FieldFilter& filter) {
    return filter.any_of_size() > kMostAlternatives;
  };
  if (filters.size() <= kMostFilters && std::ranges::none_of(filters, too_wide) &&
      std::ranges::count_if(filters, by_annotation) <= kMostAnnotationFilters) {
    return OkStatus();
  }
  return InvalidArgument("give at most {} filters, {} of them by annotation, with {} texts in each",
                         kMostFilters, kMostAnnotationFilters, kMostAlternatives);
}

Status CheckPage(std::uint32_t take) {
  if (take >= 1 && take <= kLargestPage) return OkStatus();
  return InvalidArgument("take 1 to {} at a time", kLargestPage);
}

class Queries {
 public:
  explicit Queries(Views& views) : views_(views) {}

  StatusOr<v1::FoundJobs> FindJobs(const Caller& caller, const v1::FindJobsRequest& request) {
    RETURN_IF_ERROR(CheckPage(request.take()));
    if (request.annotations_size() > kMostAnnotations) {
      return InvalidArgument("ask for at most {} annotations", kMostAnnotations);
    }
    const Duration began = Pacer::CpuTime();
    const std::vector<std::string> keys(request.annotations().begin(), request.annotations().end());
    v1::FoundJobs found;
    if (!loaded_ && IsFirstPage(caller, request)) {
      RETURN_IF_ERROR(views_.Read([&](ViewReader& views) {
        ASSIGN_OR_RETURN(const std::int64_t total,
                         views.db().QueryInt("SELECT count(*) FROM jobs"));
        ASSIGN_OR_RETURN(std::vector<JobNumber> page, views.SelectJobs({}, request.take()));
        std::ranges::reverse(page);
        found.set_total(total);
        return AddFoundJobs(views, page, keys, found);
      }));
    } else {
      RETURN_IF_ERROR(Search(caller, request.filters(), [&](JobSearch& search, ViewReader& views) {
        ASSIGN_OR_RETURN(
            const std::vector<JobNumber> page,
            search.Page(request.order_by(), request.descending(), request.skip(), request.take()));
        found.set_total(search.size());
        return AddFoundJobs(views, page, keys, found);
      }));
    }
    found.set_refresh_ms(pacer_.Charge(began));
    found.set_time_us(ToMicros(Now()));
    return found;
  }

  StatusOr<v1::JobGroups> GroupJobs(const Caller& caller, const v1::GroupJobsRequest& request) {
    RETURN_IF_ERROR(CheckPage(request.take()));
    const Duration began = Pacer::CpuTime();
    v1::JobGroups groups;
    RETURN_IF_ERROR(Search(caller, request.filters(), [&](JobSearch& search, ViewReader&) {
      return search.Group(request, groups);
    }));
    groups.set_refresh_ms(pacer_.Charge(began));
    groups.set_time_us(ToMicros(Now()));
    return groups;
  }

  StatusOr<v1::FoundJobIds> FindJobIds(const Caller& caller, const v1::FindJobIdsRequest& request) {
    v1::FoundJobIds found;
    RETURN_IF_ERROR(Search(caller, request.filters(), [&](JobSearch& search, ViewReader& views) {
      found.set_total(search.size());
      ASSIGN_OR_RETURN(const std::vector<JobNumber> jobs, search.Page({}, false, 0, kMostIds));
      absl::flat_hash_map<JobSetId, v1::FoundJobIds::Set*> sets;
      for (const JobNumber number : jobs) {
        ASSIGN_OR_RETURN(const JobStartRow job, views.JobStart(number));
        v1::FoundJobIds::Set*& set = sets[job.job_set];
        if (set == nullptr) {
          ASSIGN_OR_RETURN(const JobSetRow row, views.JobSet(job.job_set));
          set = found.add_sets();
          set->set_queue(row.queue);
          set->set_job_set(row.name);
        }
        set->add_ids(job.id.Ulid());
      }
      return OkStatus();
    }));
    return found;
  }

  StatusOr<v1::JobDetails> GetJob(const Caller&, const v1::GetJobRequest& request) {
    v1::JobDetails details;
    RETURN_IF_ERROR(views_.Read([&](ViewReader& views) {
      ASSIGN_OR_RETURN(const JobRow job, RequireJob(views, request.id()));
      ASSIGN_OR_RETURN(details, DetailsOf(views, job));
      return OkStatus();
    }));
    return details;
  }

  StatusOr<v1::JobGraph> GetGraph(const Caller&, const v1::GetGraphRequest& request) {
    const Duration began = Pacer::CpuTime();
    v1::JobGraph graph;
    RETURN_IF_ERROR(views_.Read([&](ViewReader& views) {
      ASSIGN_OR_RETURN(const JobSetRow set,
                       RequireJobSet(views, request.queue(), request.job_set()));
      ASSIGN_OR_RETURN(graph, GraphOf(views, set.id));
      return OkStatus();
    }));
    graph.set_refresh_ms(pacer_.Charge(began));
    return graph;
  }

 private:
  // Which the views can give at once, while the table is being loaded.
  static bool IsFirstPage(const Caller& caller, const v1::FindJobsRequest& request) {
    const v1::JobField::Name order = request.order_by().name();
    return caller.Has(Permission::kWatchAllEvents) && request.filters().empty() &&
           request.descending() && request.skip() == 0 &&
           (order == v1::JobField::NAME_UNSPECIFIED || order == v1::JobField::SUBMITTED);
  }

  Status Search(const Caller& caller, const Filters& filters,
                absl::FunctionRef<Status(JobSearch&, ViewReader&)> use) {
    RETURN_IF_ERROR(CheckFilters(filters));
    const std::scoped_lock lock(mutex_);
    used_ = steady_clock::now();
    if (!forgetter_.joinable()) {
      forgetter_ = std::jthread([this](const std::stop_token& stop) { ForgetWhenUnused(stop); });
    }
    Status status = views_.Read([&](ViewReader& views) {
      RETURN_IF_ERROR(table_.Refresh(views));
      JobSearch search(table_, views, Now());
      if (!caller.Has(Permission::kWatchAllEvents)) {
        ASSIGN_OR_RETURN(const std::vector<std::string> queues, WatchableQueues(views, caller));
        v1::FieldFilter own;
        own.mutable_field()->set_name(v1::JobField::QUEUE);
        own.mutable_any_of()->Assign(queues.begin(), queues.end());
        RETURN_IF_ERROR(search.Keep(own));
      }
      for (const v1::FieldFilter& filter : filters) RETURN_IF_ERROR(search.Keep(filter));
      return use(search, views);
    });
    const bool sound = status.ok() || absl::IsInvalidArgument(status);
    if (!sound) table_ = {};
    if (loaded_.exchange(sound) != sound) loaded_changed_.notify_one();
    return status;
  }

  void ForgetWhenUnused(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (loaded_changed_.wait(lock, stop, [&] { return loaded_.load(); }) &&
           !stop.stop_requested()) {
      loaded_changed_.wait_until(lock, stop, used_ + kKeepUnusedTable, [] { return false; });
      if (steady_clock::now() < used_ + kKeepUnusedTable) continue;
      table_ = {};
      loaded_ = false;
      malloc_trim(0);
    }
  }

  Views& views_;
  Pacer pacer_;
  std::atomic<bool> loaded_ = false;
  std::mutex mutex_;
  std::condition_variable_any loaded_changed_;
  JobTable table_;
  steady_clock::time_point used_;
  std::jthread forgetter_;
};

StatusOr<v1::Viewer> GetViewer(const Caller& caller, const v1::GetViewerRequest&) {
  v1::Viewer viewer;
  viewer.set_user(caller.user);
  for (const std::string& group : caller.groups) viewer.add_groups(Printable(group));
  for (std::size_t i = 0; i < kPermissionNames.size(); ++i) {
    if (caller.permissions[i]) viewer.add_permissions(std::string(kPermissionNames.at(i)));
  }
  viewer.set_local(caller.local);
  viewer.set_version(std::string(Version()));
  return viewer;
}

}  // namespace

void AddLookoutQueries(Router& router, const Backend& backend) {
  const auto queries = std::make_shared<Queries>(backend.views);
  const std::string service = "/armadad.v1.Lookout/";
  router.AddUnary<v1::FindJobsRequest>(service + "FindJobs",
                                       std::bind_front(&Queries::FindJobs, queries));
  router.AddUnary<v1::GroupJobsRequest>(service + "GroupJobs",
                                        std::bind_front(&Queries::GroupJobs, queries));
  router.AddUnary<v1::FindJobIdsRequest>(service + "FindJobIds",
                                         std::bind_front(&Queries::FindJobIds, queries));
  router.AddUnary<v1::GetJobRequest>(service + "GetJob",
                                     std::bind_front(&Queries::GetJob, queries));
  router.AddUnary<v1::GetGraphRequest>(service + "GetGraph",
                                       std::bind_front(&Queries::GetGraph, queries));
  router.AddUnary<v1::GetViewerRequest>(service + "GetViewer", &GetViewer);
}

}  // namespace armada
