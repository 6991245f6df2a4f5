#include "daemon/supervisor/inherited_runs.h"

#include <chrono>
#include <csignal>
#include <thread>
#include <vector>

#include "core/os/system.h"
#include "daemon/supervisor/container.h"
#include "daemon/supervisor/procfs.h"
#include "daemon/supervisor/scratch.h"

namespace armada {
namespace {

// Drivers remove their containers when a supervisor dies, and an engine is best not killed midway.
void AwaitDrivers(const supervisor::RunRecord& record, Instant give_up) {
  for (const supervisor::RunRecord::Process& process : record.processes()) {
    for (ProcessStat stat; (stat = ReadStat(process.pid())).alive &&
                           stat.start_ticks == process.start_ticks() && SteadyNow() < give_up;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

void KillSurvivors(Id run, const supervisor::RunRecord& record, const MemoryCgroups& cgroups) {
  std::vector<Family> families;
  families.reserve(record.containers() + record.processes_size());
  for (std::size_t i = 0; i < record.containers(); ++i) families.push_back({TagFor(run, i)});
  for (const supervisor::RunRecord::Process& process : record.processes()) {
    if (ReadStat(process.pid()).start_ticks == process.start_ticks()) {
      families.push_back({.leader = process.pid()});
    }
  }
  // They are not our children, so there is nothing to wait on. One that is stuck in the kernel must
  // not keep every later job from running.
  const Instant give_up = SteadyNow() + std::chrono::seconds(5);
  for (Family& family : families) {
    for (std::vector<pid_t> members; !(members = FindMembers(family)).empty();) {
      SignalMembers(family, members, SIGKILL);
      if (SteadyNow() > give_up) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
  for (const Family& family : families) cgroups.Remove(family.tag);
}

}  // namespace

void EndInheritedRuns(Records& records, const MemoryCgroups& cgroups) {
  std::vector<supervisor::RunRecord> unfinished;
  const Instant give_up = SteadyNow() + std::chrono::seconds(5);
  for (const auto& [run, record] : records.runs()) {
    if (record.report().has_outcome()) continue;
    unfinished.push_back(record);
    if (!records.from_this_boot()) continue;
    if (record.has_engine()) AwaitDrivers(record, give_up);
    KillSurvivors(run, record, cgroups);
  }
  RemoveContainers(unfinished);
  for (supervisor::RunRecord& record : unfinished) {
    RemoveScratch(record);
    v1::Outcome& outcome = *record.mutable_report()->mutable_outcome();
    outcome.set_cause(v1::CAUSE_LOST);
    outcome.set_message(records.from_this_boot()
                            ? "lost: the job supervisor died, and the job's processes were killed"
                            : "lost: the machine restarted");
    outcome.set_ended_us(ToMicros(Now()));
    records.Put(record).IgnoreError();
  }
}

}  // namespace armada
