#include "daemon/cluster/executor_input.h"

#include <algorithm>
#include <string_view>

#include <absl/container/flat_hash_set.h>

#include "core/base/names.h"
#include "core/base/text.h"
#include "core/scheduler/policy.h"

namespace armada {
namespace {

namespace logv1 = ::armadad::log::v1;

constexpr std::size_t kMaxNameBytes = 253;
constexpr int kMaxNodes = 20'000;
constexpr std::size_t kMaxNodeBytes = std::size_t{64} << 10U;
constexpr std::size_t kMaxResourceNames = 256;
// Sums over all nodes then stay far from overflow.
constexpr std::int64_t kMaxAmount = std::int64_t{1} << 50U;

constexpr std::size_t kMaxMessageBytes = 8000;
constexpr std::size_t kMaxWordBytes = 1000;
constexpr int kMaxListLength = 1000;

Status CheckName(std::string_view what, const std::string& name) {
  if (!name.empty() && name.size() <= kMaxNameBytes && Printable(name) == name) return OkStatus();
  return InvalidArgument("'{}' is not a name for {}; write 1 to {} printable characters",
                         Excerpt(name), what, kMaxNameBytes);
}

Status CheckAmounts(const logv1::Node& node, absl::flat_hash_set<std::string_view>& resources) {
  for (const auto* amounts : {&node.capacity(), &node.foreign()}) {
    for (const logv1::Amount& amount : *amounts) {
      if (resources.insert(amount.resource()).second) {
        RETURN_IF_ERROR(CheckName("a resource", amount.resource()));
      }
      if (amount.amount() >= 0 && amount.amount() <= kMaxAmount) continue;
      return InvalidArgument("node {} states {} of {}; give from 0 to {}", node.name(),
                             amount.amount(), amount.resource(), kMaxAmount);
    }
  }
  if (resources.size() <= kMaxResourceNames) return OkStatus();
  return InvalidArgument("an executor's nodes have at most {} kinds of resource; declare fewer",
                         kMaxResourceNames);
}

template <typename Entry>
void SortBy(const std::string& (Entry::*key)() const,
            google::protobuf::RepeatedPtrField<Entry>& list) {
  std::sort(list.pointer_begin(), list.pointer_end(),
            [&](const Entry* a, const Entry* b) { return (a->*key)() < (b->*key)(); });
}

void Shorten(std::string& text, std::size_t limit) {
  if (text.size() > limit) text = Excerpt(text, limit);
}

template <typename List>
List& Shortened(List& list) {
  if (list.size() > kMaxListLength)
    list.DeleteSubrange(kMaxListLength, list.size() - kMaxListLength);
  return list;
}

void BoundOutcome(Time now, v1::Outcome& outcome) {
  outcome.DiscardUnknownFields();
  if (outcome.cause() == v1::CAUSE_UNSPECIFIED || !v1::Cause_IsValid(outcome.cause())) {
    outcome.set_cause(v1::CAUSE_LOST);
  }
  if (outcome.ended_us() <= 0) outcome.set_ended_us(ToMicros(now));
  outcome.clear_preempting_job_id();
  if (outcome.ByteSizeLong() <= kMaxWordBytes) return;
  Shorten(*outcome.mutable_message(), kMaxMessageBytes);
  Shorten(*outcome.mutable_category(), kMaxWordBytes);
  Shorten(*outcome.mutable_subcategory(), kMaxWordBytes);
  for (v1::ContainerOutcome& container : Shortened(*outcome.mutable_containers())) {
    Shorten(*container.mutable_name(), kMaxWordBytes);
    Shorten(*container.mutable_reason(), kMaxWordBytes);
    Shorten(*container.mutable_message(), kMaxMessageBytes);
  }
}

void BoundDetail(v1::RunDetail& detail) {
  detail.DiscardUnknownFields();
  detail.clear_remote();
  if (detail.ByteSizeLong() <= kMaxWordBytes) return;
  Shorten(*detail.mutable_pod_uid(), kMaxWordBytes);
  if (detail.has_waiting()) Shorten(*detail.mutable_waiting(), kMaxMessageBytes);
  for (v1::RunDetail::Address& entry : Shortened(*detail.mutable_ingress())) {
    Shorten(*entry.mutable_address(), kMaxWordBytes);
  }
  if (detail.usage().ByteSizeLong() > kMaxMessageBytes) detail.clear_usage();
}

void LabelWithExecutor(const std::string& executor, logv1::Node& node) {
  auto& labels = *node.mutable_labels();
  const auto own = std::ranges::find(labels, kExecutorLabel, &logv1::Label::key);
  logv1::Label& label = own == labels.end() ? *labels.Add() : *own;
  label.set_key(std::string(kExecutorLabel));
  label.set_value(executor);
}

}  // namespace

Status CheckExecutorName(const std::string& name) { return CheckName("an executor", name); }

Status CheckJoiningName(const Principal& caller, const std::string& executor) {
  RETURN_IF_ERROR(CheckExecutorName(executor));
  if (executor == kLocalExecutor) {
    return InvalidArgument("'local' is the control plane's own executor; choose another name");
  }
  if (caller.only_executor.empty() || caller.only_executor == executor) return OkStatus();
  return Error(StatusCode::kPermissionDenied,
               "this join token is for the executor {}, not {}; use that name, or another token",
               caller.only_executor, executor);
}

Status PrepareNodes(const Principal& caller, logv1::NodesDeclared& nodes) {
  if (nodes.nodes_size() > kMaxNodes) {
    return InvalidArgument("an executor has at most {} nodes; share them among several", kMaxNodes);
  }
  nodes.DiscardUnknownFields();
  absl::flat_hash_set<std::string_view> keys;
  absl::flat_hash_set<std::string_view> resources;
  for (logv1::Node& node : *nodes.mutable_nodes()) {
    if (node.key().empty()) node.set_key(node.name());
    if (node.pool().empty()) node.set_pool(caller.only_pool.empty() ? "default" : caller.only_pool);
    RETURN_IF_ERROR(CheckName("a node", node.name()));
    RETURN_IF_ERROR(CheckName("a pool", node.pool()));
    if (!keys.insert(node.key()).second) {
      return InvalidArgument("node {} is declared twice; declare it once", node.name());
    }
    if (!caller.only_pool.empty() && node.pool() != caller.only_pool) {
      return Error(StatusCode::kPermissionDenied,
                   "this join token is for the pool {}, and node {} is in {}; use that pool, or "
                   "another token",
                   caller.only_pool, node.name(), node.pool());
    }
    if (node.ByteSizeLong() > kMaxNodeBytes) {
      return InvalidArgument("node {} is described in over {}; give it fewer labels", node.name(),
                             HumanBytes(kMaxNodeBytes));
    }
    LabelWithExecutor(nodes.executor(), node);
    // So that the same node, described again, is no change.
    SortBy(&logv1::Amount::resource, *node.mutable_capacity());
    SortBy(&logv1::Label::key, *node.mutable_labels());
    RETURN_IF_ERROR(CheckAmounts(node, resources));
  }
  return OkStatus();
}

void BoundReport(Time now, RunReport& report) {
  report.recalled = false;
  report.started_us = std::max<std::int64_t>(report.started_us, 0);
  if (report.outcome) BoundOutcome(now, *report.outcome);
  if (report.detail) BoundDetail(*report.detail);
}

}  // namespace armada
