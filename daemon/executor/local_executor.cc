#include "daemon/executor/local_executor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/base/names.h"
#include "core/base/text.h"
#include "daemon/blobs/keys.h"
#include "daemon/executor/pod_plan.h"
#include "daemon/executor/supervisor_client.h"
#include "daemon/logging/logging.h"
#include "daemon/workspace/outputs.h"

namespace armada {
namespace {

constexpr auto kStartTimeout = std::chrono::seconds(8);

supervisor::Order::Kind KindOf(Order::Kind kind) {
  switch (kind) {
    case Order::Kind::kStart:
      return supervisor::Order::START;
    case Order::Kind::kStartWhenFree:
      return supervisor::Order::START_WHEN_FREE;
    case Order::Kind::kRecall:
      return supervisor::Order::RECALL;
    case Order::Kind::kStop:
      return supervisor::Order::STOP;
    case Order::Kind::kForget:
      break;
  }
  return supervisor::Order::FORGET;
}

bool Starts(const Order& order) {
  return order.kind == Order::Kind::kStart || order.kind == Order::Kind::kStartWhenFree;
}

// Reads what runs need from the views, which must hold their submits. Jobs that start together
// mostly share their set, submit, spec and node, so those are read only when they change.
class OrderReader {
 public:
  explicit OrderReader(ViewReader& views) : views_(views) {}

  StatusOr<PodOrder> LookUp(const Order& order) {
    ASSIGN_OR_RETURN(JobStartRow job, views_.JobStart(order.job));
    RETURN_IF_ERROR(ReadShared(job, order.node));
    PodOrder pod = shared_;
    pod.run = order.run;
    pod.job = order.job;
    pod.job_id = job.id;
    pod.array_index = job.array_index;
    pod.array_item = std::move(job.array_item);
    pod.memory_growth = order.memory_growth;
    pod.log_key = std::bind_front(JobLogKey, order.job, job.id, order.attempt);
    pod.outputs_key = OutputsKey(order.job, job.id, order.attempt);
    return pod;
  }

 private:
  Status ReadShared(const JobStartRow& job, std::uint32_t node) {
    if (job_set_ != job.job_set) {
      ASSIGN_OR_RETURN(const JobSetRow set, views_.JobSet(job.job_set));
      shared_.queue = set.queue;
      shared_.job_set = set.name;
      job_set_ = job.job_set;
    }
    if (submit_ != job.submit) {
      ASSIGN_OR_RETURN(const SubmitRow submit, views_.Submit(job.submit));
      ASSIGN_OR_RETURN(shared_.context, views_.Context(job.submit));
      shared_.owner = submit.owner;
      shared_.from_network = submit.from_network;
      submit_ = job.submit;
    }
    if (spec_ != job.spec) {
      RETURN_IF_ERROR(views_.Spec(job.spec, shared_.spec));
      spec_ = job.spec;
    }
    if (node_ != node) {
      ASSIGN_OR_RETURN(const std::string bytes, views_.NodeDefinition(node));
      if (!shared_.node.ParseFromString(bytes)) return absl::DataLossError("a node cannot be read");
      node_ = node;
    }
    return OkStatus();
  }

  ViewReader& views_;
  PodOrder shared_;
  // What that was read for:
  std::optional<JobSetId> job_set_;
  std::optional<JobNumber> submit_;
  std::optional<SpecId> spec_;
  std::optional<std::uint32_t> node_;
};

}  // namespace

LocalExecutor::LocalExecutor(Home home, ProcessRuntimeOptions runtime, Views& views,
                             BlobStore& blobs, Listeners listeners)
    : home_(std::move(home)),
      runtime_(std::move(runtime)),
      views_(views),
      blobs_(blobs),
      listeners_(std::move(listeners)),
      client_(std::make_unique<SupervisorClient>(
          home_, SupervisorClient::Listeners{std::bind_front(&LocalExecutor::OnReports, this),
                                             std::bind_front(&LocalExecutor::TakeOrders, this),
                                             [this] { OnDisconnect(); }})) {}

LocalExecutor::~LocalExecutor() { Stop(); }

void LocalExecutor::Start() {
  client_->Start();
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kStartTimeout, [&] { return supervisor_.pid != 0; })) {
    LogWarning("the job supervisor does not answer; jobs will wait until it does");
  }
}

void LocalExecutor::Stop() { client_->Stop(); }

void LocalExecutor::Send(const std::vector<Order>& orders) {
  {
    const std::scoped_lock lock(mutex_);
    orders_.insert(orders_.end(), orders.begin(), orders.end());
  }
  client_->Ring();
}

void LocalExecutor::SetGpus(std::vector<std::string> ids) {
  const std::scoped_lock lock(mutex_);
  gpus_ = std::move(ids);
}

Subscription LocalExecutor::LendGpus(Id run, const std::vector<std::uint64_t>& jobs) {
  const std::scoped_lock lock(mutex_);
  if (gpus_.empty()) return nullptr;
  const std::uint64_t key = ++last_loan_;
  loans_[key] = {run, jobs};
  changed_loans_.push_back(key);
  client_->Ring();
  return {this, [this, key](void*) {
            const std::scoped_lock ending(mutex_);
            loans_.erase(key);
            changed_loans_.push_back(key);
            client_->Ring();
          }};
}

void LocalExecutor::AddLoanNews(supervisor::Orders& message) {
  const std::scoped_lock lock(mutex_);
  for (const std::uint64_t key : std::exchange(changed_loans_, {})) {
    supervisor::Loan& news = *message.add_loans();
    news.set_key(key);
    if (const auto loan = loans_.find(key); loan != loans_.end()) {
      news.set_run(loan->second.run.Bytes());
      news.mutable_jobs()->Assign(loan->second.jobs.begin(), loan->second.jobs.end());
    }
  }
}

void LocalExecutor::Reconnect() { client_->Reconnect(); }

LocalExecutor::SupervisorInfo LocalExecutor::supervisor() {
  const std::scoped_lock lock(mutex_);
  return supervisor_;
}

void LocalExecutor::OnDisconnect() {
  listeners_.on_disconnect(session_++);
  const std::scoped_lock lock(mutex_);
  supervisor_ = {};
}

Status LocalExecutor::TakeOrders(supervisor::Orders& message) {
  std::unique_lock lock(mutex_);
  std::vector<Order> orders = std::exchange(orders_, {});
  lock.unlock();
  std::erase_if(orders, [&](const Order& order) { return order.session != session_; });
  RETURN_IF_ERROR(Translate(orders, message));
  AddLoanNews(message);
  return OkStatus();
}

void LocalExecutor::OnReports(const supervisor::Reports& message) {
  std::vector<RunReport> reports;
  for (const supervisor::Report& report : message.reports()) {
    reports.push_back({Id::FromBytes(report.run()), report.recalled(), report.started_us(),
                       report.has_outcome() ? std::optional(report.outcome()) : std::nullopt});
  }
  if (!message.has_hello()) return listeners_.on_reports(session_, std::move(reports));

  listeners_.on_connect(
      {std::string(kLocalExecutor), session_, message.hello().epoch(), std::move(reports)});
  const std::scoped_lock lock(mutex_);
  supervisor_ = {message.hello().pid(), message.hello().memory_enforcement()};
  changed_.notify_all();
  for (const auto& [key, loan] : loans_) changed_loans_.push_back(key);
  if (!changed_loans_.empty()) client_->Ring();
}

Status LocalExecutor::Translate(const std::vector<Order>& orders, supervisor::Orders& message) {
  for (const Order& order : orders) {
    supervisor::Order& translated = *message.add_orders();
    translated.set_kind(KindOf(order.kind));
    translated.set_run(order.run.Bytes());
    translated.set_slot(order.slot);
  }
  if (std::ranges::none_of(orders, Starts)) return OkStatus();

  std::unique_lock lock(mutex_);
  const std::vector<std::string> gpus = gpus_;
  lock.unlock();
  const auto plan = [&](const Order& order, OrderReader& reader) -> StatusOr<supervisor::PodSpec> {
    ASSIGN_OR_RETURN(PodOrder found, reader.LookUp(order));
    ASSIGN_OR_RETURN(supervisor::PodSpec pod,
                     PlanPod(std::move(found), blobs_, home_.scratch(), runtime_, gpus));
    RETURN_IF_ERROR(client_->Prepare(pod));
    return pod;
  };
  return views_.Read([&](ViewReader& views) {
    OrderReader reader(views);
    for (int i = 0; i < message.orders_size(); ++i) {
      if (!Starts(orders[i])) continue;
      StatusOr<supervisor::PodSpec> pod = plan(orders[i], reader);
      if (absl::IsInvalidArgument(pod.status()) || absl::IsPermissionDenied(pod.status())) {
        // The supervisor records this, as it does any failure to start.
        message.mutable_orders(i)->mutable_pod()->set_refusal(Printable(Message(pod.status())));
        continue;
      }
      ASSIGN_OR_RETURN(*message.mutable_orders(i)->mutable_pod(), std::move(pod));
    }
    return OkStatus();
  });
}

}  // namespace armada
