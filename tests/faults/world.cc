#include "world.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "core/base/check.h"
#include "executor.h"
#include "forwarder.h"

namespace armada::faults {
namespace {

using std::chrono::milliseconds;

constexpr int kSteps = 2500;
constexpr int kMostTurnsToRest = 5000;

class World {
 public:
  World(std::uint32_t seed, Tally& tally)
      : dice_(seed),
        referee_(tally),
        plane_("home", dice_, referee_),
        machine_(plane_, dice_, referee_),
        remote_(dice_, referee_),
        forwarder_(plane_, remote_, dice_, referee_),
        forwards_(dice_.OneIn(2)),
        varied_(!dice_.OneIn(3)) {
    plane_.on_event = [this](const logv1::Event& event) {
      if (event.has_preempt_requested()) referee_.Count("preemptions");
      for (const JobNumber job : event.jobs_ended().jobs()) {
        referee_.OnEndStored(job, event.jobs_ended().state());
      }
    };
    plane_.on_recovery = [this](const JobIds& found) { referee_.CheckNoneIsLost(found); };
    AddSite(plane_, machine_);
    for (int count = dice_.Below(3); count > 0; --count) {
      AddExecutor(executors_.emplace_back(fmt::format("e{}", count), plane_, dice_, referee_));
    }
    if (forwards_) AddRemote();
    AddFault(1, [this] { dice_.SetWallClockBy(std::chrono::minutes(dice_.Below(121) - 60)); });
    AddFault(2, [this] { dice_.Pass(milliseconds(dice_.Below(20'000))); });
    Add(actions_, 8, [this] { Submit(std::make_shared<Request>(Request{.jobs = AnyJobs()})); });
    AddWork(10, [this] { Resend(); });
    AddFault(6, [this] { Cancel(AnyJob()); });
    AddFault(2, [this] { Reprioritize(); });
    AddFault(2, [this] { Preempt(); });
  }

  void Play() {
    for (int step = 0; step < kSteps; ++step) {
      dice_.Pass(std::chrono::microseconds(dice_.Below(1000)));
      (*dice_.AnyOf(actions_))();
    }
    for (int turn = 0; !IsAtRest(); ++turn) {
      CHECK(turn < kMostTurnsToRest, "it never comes to rest{}", plane_.DescribeJobs());
      // A node may have been set aside, and a call may have been dropped.
      dice_.Pass(turn % 20 == 19 ? std::chrono::minutes(5) : milliseconds(10));
      if (turn % 20 == 19) forwarder_.GiveUpTheCall();
      for (const Action& action : work_) action();
      for (Plane* plane : {&plane_, &remote_.plane()}) plane->Flush();
    }
    referee_.CheckNoneIsLost(plane_.FindJobsOnDisk());
    referee_.CheckAtRest();
    plane_.CheckReplay();
    remote_.plane().CheckReplay();
  }

 private:
  using Action = std::function<void()>;

  // A submit, however often it is sent.
  struct Request {
    TestJobs jobs;
    JobIds given;  // By the last engine to take it.
    bool stored = false;
  };

  static void Add(std::vector<Action>& list, int weight, const Action& action) {
    list.insert(list.end(), weight, action);
  }

  // Each world has its own pace for each part, and its own faults. One with few goes far.
  void AddWork(int weight, const Action& action) {
    Add(actions_, weight * (1 + dice_.Below(3)), action);
    work_.push_back(action);
  }
  void AddFault(int weight, const Action& action) {
    Add(actions_, weight * dice_.Below(3), action);
  }

  void AddSite(Plane& plane, Machine& machine) {
    AddWork(40, [&plane] { plane.Round(); });
    AddWork(50, [&plane] { plane.Sync(); });
    AddWork(40, [this, &machine] { machine.TakeOrders(1 + dice_.Below(16)); });
    AddWork(30, [&machine] { machine.SendReports(); });
    AddWork(50, [&machine] { machine.EndARun(); });
    AddFault(2, [&plane] { plane.Crash(); });
    AddFault(2, [&plane] { plane.FailACommit(); });
    AddFault(1, [&plane] { plane.CheckReplay(); });
    AddFault(1, [&plane, &machine] {
      plane.Crash();
      machine.LosePower();
    });
  }

  void AddExecutor(JoinedExecutor& executor) {
    AddWork(25, [this, &executor] { executor.TakeOrders(1 + dice_.Below(8)); });
    AddWork(25, [&executor] { executor.SendReports(); });
    AddWork(40, [&executor] { executor.AdvanceAPod(); });
    AddFault(3, [&executor] { executor.Cut(); });
    AddFault(3, [&executor] { executor.RepeatAReport(); });
    AddFault(1, [&executor] { executor.Restart(); });
    AddFault(10, [&executor] { executor.PassTheLease(); });
  }

  void AddRemote() {
    AddSite(remote_.plane(), remote_.machine());
    AddWork(60, [this] { forwarder_.Step(); });
    AddWork(20, [this] { remote_.ServeACall(); });
    AddFault(2, [this] { remote_.DropACall(); });
    AddFault(2, [this] { remote_.RepeatACall(); });
    Add(actions_, 4 + dice_.Below(8), [this] { forwarder_.GiveUpTheCall(); });
    AddFault(3, [this] { forwarder_.LoseTheEventStream(); });
  }

  bool IsAtRest() const {
    return resends_.empty() && plane_.IsAtRest() && machine_.IsAtRest() &&
           std::ranges::all_of(executors_, &JoinedExecutor::IsAtRest) &&
           (!forwards_ || (remote_.IsAtRest() && forwarder_.IsAtRest()));
  }

  TestJobs AnyJobs() {
    TestJobs jobs{.count = 1 + dice_.Below(varied_ ? 6 : 24)};
    if (forwards_ && dice_.OneIn(2)) {
      jobs.count = 1 + dice_.Below(4);
      logv1::Route& route = jobs.route.emplace();
      route.add_targets()->set_remote("remote");
      route.set_here_first(dice_.OneIn(2));
      if (route.here_first()) route.set_wait_us(dice_.Below(50'000));
    }
    if (!varied_) return jobs;
    jobs.queue = dice_.OneIn(2) ? "q" : "other";
    jobs.cpus = 1 + dice_.Below(2);
    jobs.retries = dice_.OneIn(3) ? 2 : 0;
    jobs.priority_class = dice_.OneIn(3) ? "low" : dice_.OneIn(4) ? "high" : "";
    if (dice_.OneIn(6)) {
      jobs.gang = fmt::format("gang-{}", dice_.Below(1U << 30U));
      jobs.count = 2;
      jobs.cardinality = 2;
    } else if (dice_.OneIn(6)) {
      jobs.max_running = 1;
    } else if (const JobNumber parent = AnyJob(); dice_.OneIn(3) && plane_.db().FindJob(parent)) {
      jobs.after = {parent};
    }
    return jobs;
  }

  // One of the latest, which are the likeliest to be under way.
  JobNumber AnyJob() {
    const JobNumber last = plane_.db().last_job();
    return last - std::min<JobNumber>(last, dice_.Below(24));
  }

  // The user has heard of a failure, and may give up.
  void MayResend(Action again) {
    if (!dice_.OneIn(3)) resends_.push_back(std::move(again));
  }

  void Resend() {
    if (resends_.empty()) return;
    const Action again = std::move(resends_.front());
    resends_.pop_front();
    again();
  }

  // As the server, which finds an earlier try in the views, and reads the parents' states there.
  void Admit(Request& request, const Engine& engine) {
    if (request.stored) return referee_.Count("resent submits that were stored");
    if (!request.given.empty()) referee_.Count("resent submits that were not");
    std::erase_if(request.jobs.after,
                  [&](JobNumber parent) { return engine.db().FindJob(parent) == nullptr; });
    request.given = plane_.Submit(request.jobs);
  }

  void Submit(const std::shared_ptr<Request>& request) {
    const auto on_stored = [this, request] {
      request->stored = true;
      for (const auto& [job, id] : request->given)
        referee_.OnStored(job, request->jobs.retries > 0);
    };
    plane_.Execute(
        {.run = [this, request](Engine& engine) { Admit(*request, engine); },
         .on_stored = on_stored,
         .on_reply = [this, request] { referee_.OnSubmitAcknowledged(request->given); },
         .on_failure = [this, request] { MayResend([this, request] { Submit(request); }); }});
  }

  void Cancel(JobNumber job) {
    const auto seen = std::make_shared<std::pair<bool, bool>>();  // Live, and queued here.
    const auto run = [job, seen](Engine& engine) {
      seen->second = engine.db().IsQueued(job) && engine.db().FindForward(job) == nullptr;
      seen->first = engine.Cancel({&job, 1}, "user", "") > 0;
    };
    const auto on_reply = [this, job, seen] {
      if (seen->first) referee_.OnCancelAcknowledged(job, seen->second);
    };
    plane_.Execute({.run = run,
                    .on_reply = on_reply,
                    .on_failure = [this, job] { MayResend([this, job] { Cancel(job); }); },
                    .after_recall = true});
  }

  void Reprioritize() {
    plane_.Execute({[job = AnyJob(), priority = dice_.Below(3)](Engine& engine) {
      engine.Reprioritize({&job, 1}, priority, "user");
    }});
  }

  void Preempt() {
    const auto run = [job = AnyJob()](Engine& engine) { engine.Preempt({&job, 1}, "user", ""); };
    plane_.Execute({.run = run, .after_recall = true});
  }

  Dice dice_;
  Referee referee_;
  Plane plane_;
  Machine machine_;
  std::deque<JoinedExecutor> executors_;
  RemoteSite remote_;
  Forwarder forwarder_;
  const bool forwards_;
  const bool varied_;            // Or else its jobs are all alike, and so are leased ahead.
  std::vector<Action> actions_;  // Each as often as it is likely.
  std::vector<Action> work_;
  std::deque<Action> resends_;
};

}  // namespace

void PlayWorld(std::uint32_t seed, Tally& tally) { World(seed, tally).Play(); }

}  // namespace armada::faults
