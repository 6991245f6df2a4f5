#include "daemon/cluster/assignments.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_map.h>

namespace armada {
namespace {

constexpr std::size_t kBytesPerMessage = std::size_t{1} << 20U;
constexpr std::size_t kBytesPerOrder = 300;  // Roughly, but for its spec and array item.

bool Starts(const Order& order) { return order.kind == Order::Kind::kStart; }

// Jobs that start together mostly share their set, submit and spec, so each is read once.
class Describer {
 public:
  // `views` may be null if no order starts a run.
  explicit Describer(ViewReader* views) : views_(views) {}

  StatusOr<std::vector<linkv1::Orders>> Describe(std::span<const Order> orders) && {
    for (const Order& order : orders) {
      if (messages_.empty() || bytes_ >= kBytesPerMessage) {
        messages_.emplace_back();
        specs_.clear();
        bytes_ = 0;
      }
      bytes_ += kBytesPerOrder;
      linkv1::Order& told = *messages_.back().add_orders();
      told.set_run(order.run.Bytes());
      if (Starts(order)) {
        told.set_kind(linkv1::Order::START);
        RETURN_IF_ERROR(Assign(order, *told.mutable_assignment()));
      } else {
        told.set_kind(order.kind == Order::Kind::kForget ? linkv1::Order::FORGET
                                                         : linkv1::Order::STOP);
      }
    }
    return std::move(messages_);
  }

 private:
  Status Assign(const Order& order, linkv1::Assignment& assignment) {
    ASSIGN_OR_RETURN(JobStartRow job, views_->JobStart(order.job));
    if (job_set_.id != job.job_set) {
      ASSIGN_OR_RETURN(job_set_, views_->JobSet(job.job_set));
    }
    if (submit_.first_job != job.submit) {
      ASSIGN_OR_RETURN(submit_, views_->Submit(job.submit));
    }
    const auto [spec, added] = specs_.try_emplace(job.spec, specs_.size());
    if (added) {
      std::string& bytes = *messages_.back().add_specs();
      ASSIGN_OR_RETURN(bytes, views_->Spec(job.spec));
      bytes_ += bytes.size();
    }
    bytes_ += job.array_item.size();

    assignment.set_job(order.job);
    assignment.set_job_id(job.id.Bytes());
    assignment.set_attempt(order.attempt);
    assignment.set_queue(job_set_.queue);
    assignment.set_job_set(job_set_.name);
    assignment.set_owner(submit_.owner);
    assignment.set_from_network(submit_.from_network);
    assignment.set_spec(spec->second);
    if (job.array_index) assignment.set_array_index(*job.array_index);
    assignment.set_array_item(std::move(job.array_item));
    assignment.set_node(order.node_key);
    if (order.memory_growth > 1) assignment.set_memory_growth(order.memory_growth);
    assignment.set_preemptible(order.preemptible);
    assignment.set_guest(order.guest);
    return OkStatus();
  }

  ViewReader* views_;
  std::vector<linkv1::Orders> messages_;
  JobSetRow job_set_;
  SubmitRow submit_;
  // Of the last message:
  absl::flat_hash_map<SpecId, std::uint32_t> specs_;
  std::size_t bytes_ = 0;
};

}  // namespace

StatusOr<std::vector<linkv1::Orders>> DescribeOrders(Views& views, std::span<const Order> orders) {
  if (std::ranges::none_of(orders, Starts)) return Describer(nullptr).Describe(orders);
  std::vector<linkv1::Orders> messages;
  const auto describe = [&](ViewReader& reader) {
    ASSIGN_OR_RETURN(messages, Describer(&reader).Describe(orders));
    return OkStatus();
  };
  // Only the jobs' submits are needed, and a job that has waited need not wait for the views too.
  if (views.Peek(describe).ok()) return messages;
  RETURN_IF_ERROR(views.Read(describe));
  return messages;
}

}  // namespace armada
