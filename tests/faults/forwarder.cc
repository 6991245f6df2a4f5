#include "forwarder.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace armada::faults {
namespace {

constexpr const char* kRemoteName = "remote";

}  // namespace

void Forwarder::Step() {
  if (asking_) return;
  if (std::exchange(life_, plane_.life()) != plane_.life()) return Resume();
  if (waiting_) return;
  const int choice = dice_.Below(3);
  if (choice == 0) Exchange();
  if (choice == 1) Call();
  if (choice == 2) Read();
}

// A failure comes with a new life, and so the next step resumes.
void Forwarder::Ask(std::function<void(Engine&)> run, std::function<void()> on_reply) {
  asking_ = true;
  plane_.Execute({.run = std::move(run),
                  .on_reply =
                      [this, then = std::move(on_reply)] {
                        asking_ = false;
                        then();
                      },
                  .on_failure = [this] { asking_ = false; }});
}

void Forwarder::Resume() {
  ++calls_;
  on_time_out_ = nullptr;
  reading_.reset();
  waiting_ = false;
  const auto work = std::make_shared<RemoteWork>();
  Ask([work](Engine& engine) { *work = engine.forwards().Resume(kRemoteName); },
      [this, work] {
        ledger_ = std::make_unique<Ledger>(kRemoteName, std::chrono::minutes(5), work->sets,
                                           dice_.steady());
        Adopt(*work, /*resumed=*/true);
      });
}

void Forwarder::Exchange() {
  const auto work = std::make_shared<RemoteWork>();
  const auto run = [work, update = ledger_->TakeUpdate(dice_.steady()),
                    room = dice_.Below(8)](Engine& engine) {
    engine.forwards().Report(update.news);
    for (const logv1::RemoteSetSaved& set : update.sets) engine.forwards().SaveSet(set);
    *work = engine.forwards().TakeWork(kRemoteName, room);
  };
  Ask(run, [this, work] { Adopt(*work, /*resumed=*/false); });
}

void Forwarder::Adopt(const RemoteWork& work, bool resumed) {
  for (const ForwardOrder& order : work.orders) {
    ledger_->Knows(order) ? ledger_->Change(order)
                          : ledger_->Add(order, "set", resumed, dice_.steady());
  }
}

void Forwarder::Call() {
  for (const std::string& id : ledger_->NextAudit(dice_.steady())) {
    ledger_->OnAudited(id, remote_.StateOf(id), dice_.steady());
  }
  RemoteSite::Call call;
  const std::optional<Ledger::Errand> errand = ledger_->NextErrand();
  if (errand) {
    if (!errand->priority) call.cancels = errand->remote_ids;
  } else if (const std::optional<Ledger::Parcel> parcel = ledger_->NextParcel(4)) {
    for (const auto& unit : parcel->units) std::ranges::copy(unit, back_inserter(call.submits));
  } else {
    return;
  }
  waiting_ = true;
  on_time_out_ = [this, jobs = call.submits] {
    for (const ForwardOrder& order : jobs) ledger_->OnDoubt(order.job, dice_.steady());
    if (!jobs.empty()) referee_.Count("submits in doubt");
  };
  call.on_reply = [this, errand, jobs = call.submits, number = ++calls_](const auto& ids) {
    if (number != calls_ || life_ != plane_.life()) return;
    ++calls_;
    waiting_ = false;
    on_time_out_ = nullptr;
    if (errand) ledger_->OnDone(*errand);
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      ledger_->OnAccepted(jobs[i].job, ids[i], dice_.steady());
    }
  };
  call.on_failure = [this, number = calls_] {
    if (number == calls_) GiveUpTheCall();
  };
  remote_.Send(std::move(call));
}

void Forwarder::GiveUpTheCall() {
  if (!on_time_out_) return;
  ++calls_;
  waiting_ = false;
  std::exchange(on_time_out_, nullptr)();
}

void Forwarder::Read() {
  using Kind = Ledger::Reading::Kind;
  const std::vector<Ledger::SetKey> sets = ledger_->SetsToRead(dice_.steady());
  if (sets.empty()) return reading_.reset();
  const Ledger::SetKey& set = sets.front();  // Every job here is of one.
  const Ledger::Reading planned = ledger_->PlanReading(set, /*may_watch=*/true, dice_.steady());
  if (!reading_ || (reading_->kind == Kind::kWatch && planned.kind != Kind::kWatch)) {
    reading_ = planned;
    read_ = planned.cursor.empty() ? 0 : std::stoull(planned.cursor);
  }
  const std::vector<api::EventStreamMessage>& events = remote_.events();
  for (int count = dice_.Below(16); count > 0 && read_ < events.size(); --count) {
    ledger_->OnEvent(set, *reading_, events[read_++], dice_.steady());
  }
  if (read_ < events.size() || reading_->kind == Kind::kWatch) return;
  ledger_->OnCaughtUp(set, *reading_, dice_.steady());
  reading_.reset();
}

}  // namespace armada::faults
