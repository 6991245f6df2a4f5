#include "daemon/link/run_table.h"

#include <utility>

namespace armada {
namespace {

using linkv1::Order;

void AddOrder(Order::Kind kind, Id run, linkv1::Orders& orders) {
  Order& order = *orders.add_orders();
  order.set_kind(kind);
  order.set_run(run.Bytes());
}

void Merge(const linkv1::RunReport& news, linkv1::RunReport& known) {
  if (news.detail().ingress_size() > 0) known.mutable_detail()->clear_ingress();
  if (news.detail().has_usage()) known.mutable_detail()->clear_usage();
  known.MergeFrom(news);
}

}  // namespace

void RunTable::Reset(std::vector<linkv1::RunReport> runs) {
  const auto earlier = std::exchange(runs_, {});
  leased_ = 0;
  for (linkv1::RunReport& report : runs) {
    const auto known = earlier.find(Id::FromBytes(report.run()));
    if (known != earlier.end() && known->second.lapsed && report.has_outcome()) {
      runs_[known->first] = {.lapsed = true, .lapsed_us = known->second.lapsed_us};
    }
    Add(std::move(report));
  }
}

void RunTable::Add(linkv1::RunReport report) {
  const auto [found, is_new] = runs_.try_emplace(Id::FromBytes(report.run()));
  Entry& entry = found->second;
  entry.in_runtime = true;
  if (entry.report.has_outcome()) return;
  if (is_new) ++leased_;
  if (report.has_outcome()) {
    v1::Outcome& outcome = *report.mutable_outcome();
    if (!entry.lapsed) {
      --leased_;
    } else if (outcome.ended_us() == 0 || outcome.ended_us() >= entry.lapsed_us ||
               outcome.cause() == v1::CAUSE_STOPPED) {
      MarkLost(outcome);
    }
  }
  Merge(report, entry.report);
  if (in_session_) news_.push_back(std::move(report));
}

void RunTable::BeginSession(linkv1::Hello& hello, std::size_t max_bytes) {
  in_session_ = true;
  news_.clear();
  taken_ = 0;
  std::size_t bytes = hello.ByteSizeLong();
  for (const auto& [run, entry] : runs_) {
    bytes += entry.report.ByteSizeLong();
    if (bytes <= max_bytes) {
      *hello.add_runs() = entry.report;
    } else {
      hello.add_runs()->set_run(run.Bytes());
      news_.push_back(entry.report);
    }
  }
}

void RunTable::TakeNews(linkv1::Reports& reports, std::size_t max_bytes) {
  for (std::size_t bytes = 0; HasNews() && bytes <= max_bytes; ++taken_) {
    bytes += news_[taken_].ByteSizeLong();
    *reports.add_runs() = std::move(news_[taken_]);
  }
  if (taken_ * 2 < news_.size()) return;
  news_.erase(news_.begin(), news_.begin() + static_cast<std::ptrdiff_t>(taken_));
  taken_ = 0;
}

linkv1::Orders RunTable::EndSession() {
  in_session_ = false;
  news_.clear();
  taken_ = 0;
  linkv1::Orders orders;
  for (const Id run : std::exchange(followed_, {})) AddOrder(Order::UNFOLLOW, run, orders);
  return orders;
}

void RunTable::Sift(linkv1::Orders& orders, Time now) {
  auto& list = *orders.mutable_orders();
  int kept = 0;
  for (int i = 0; i < list.size(); ++i) {
    if (Passes(list[i], now)) list.SwapElements(i, kept++);
  }
  list.DeleteSubrange(kept, list.size() - kept);
}

bool RunTable::Passes(const Order& order, Time now) {
  const Id run = Id::FromBytes(order.run());
  const auto found = runs_.find(run);
  const bool known = found != runs_.end();
  switch (order.kind()) {
    case Order::START:
      if (known) return false;
      runs_[run].report.set_run(order.run());
      ++leased_;
      return true;
    case Order::STOP: {
      if (known) return !found->second.report.has_outcome();
      linkv1::RunReport report;
      report.set_run(order.run());
      v1::Outcome& outcome = *report.mutable_outcome();
      outcome.set_cause(v1::CAUSE_STOPPED);
      outcome.set_message("stopped before it started");
      outcome.set_ended_us(ToMicros(now));
      outcome.set_logs(v1::Outcome::LOGS_EMPTY);
      Add(std::move(report));
      runs_.at(run).in_runtime = false;
      return false;
    }
    case Order::FORGET: {
      if (!known || !found->second.report.has_outcome()) return false;
      const bool in_runtime = found->second.in_runtime;
      runs_.erase(found);
      return in_runtime;
    }
    case Order::FOLLOW:
      followed_.insert(run);
      return true;
    case Order::UNFOLLOW:
      return followed_.erase(run) > 0;
    default:
      return false;  // From a later version.
  }
}

linkv1::Orders RunTable::Lapse(Time now, Duration lease) {
  lease_ = lease;
  leased_ = 0;
  linkv1::Orders orders;
  for (auto& [run, entry] : runs_) {
    if (!entry.leased()) continue;
    entry.lapsed = true;
    entry.lapsed_us = ToMicros(now);
    AddOrder(Order::STOP, run, orders);
  }
  return orders;
}

void RunTable::MarkStoppedAsLost(Duration lease) {
  lease_ = lease;
  for (auto& [run, entry] : runs_) {
    if (entry.report.outcome().cause() == v1::CAUSE_STOPPED) {
      MarkLost(*entry.report.mutable_outcome());
    }
  }
}

void RunTable::MarkLost(v1::Outcome& outcome) const {
  outcome.set_cause(v1::CAUSE_LOST);
  outcome.set_lease_expired(true);
  outcome.clear_exit_code();
  outcome.clear_attempted();
  outcome.set_message(
      fmt::format("lost: its executor stopped it, being cut off for longer than its lease of {}",
                  HumanDuration(lease_)));
}

}  // namespace armada
