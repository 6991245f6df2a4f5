#include "daemon/log/pulsar/session.h"

#include <thread>
#include <utility>

#include "core/os/system.h"
#include "daemon/log/pulsar/checkpoints.h"
#include "daemon/log/pulsar/fold.h"
#include "daemon/log/pulsar/policies.h"

namespace armada::pulsar {
namespace {

// Replicas that create the same thing at once can make each other's call fail.
Status TryThrice(absl::FunctionRef<Status()> create) {
  Status status = create();
  for (int again = 0; again < 2 && (absl::IsUnavailable(status) || absl::IsNotFound(status));
       ++again) {
    std::this_thread::sleep_for(5 * kGlance);
    status = create();
  }
  return status;
}

}  // namespace

StatusOr<std::shared_ptr<Session>> Session::Open(const LogSettings& settings) {
  auto session = std::make_shared<Session>(settings);
  RETURN_IF_ERROR(session->Connect());
  return session;
}

Status Session::Connect() {
  ASSIGN_OR_RETURN(Admin admin, Admin::Make(settings_, abandoned_));
  admin_ = std::make_unique<Admin>(std::move(admin));
  ASSIGN_OR_RETURN(client_, Client::Make(settings_, abandoned_));
  RETURN_IF_ERROR(TryThrice([&] { return admin_->EnsureTopic(admin_->log_topic()); }));
  RETURN_IF_ERROR(TryThrice([&] { return admin_->EnsureTopic(admin_->pulse_topic()); }));
  RETURN_IF_ERROR(CheckPolicies(*admin_));

  ASSIGN_OR_RETURN(State checkpoint, LoadCheckpoint(*admin_));
  tail_ = std::make_unique<Tail>(*client_, *admin_, std::move(checkpoint));
  RETURN_IF_ERROR(CatchUp());
  // Only now is it known that the topic is not someone else's.
  RETURN_IF_ERROR(TryThrice([&] { return admin_->Keep(admin_->log_topic()); }));
  if (tail_->state().id().empty()) RETURN_IF_ERROR(WriteOrigin());
  log_id_ = tail_->state().id();
  archives_ = std::make_unique<Archives>(*client_, *admin_, log_id_);
  return OkStatus();
}

Status Session::CatchUp() {
  for (;;) {
    const Cursor before = tail_->cursor();
    const Status synced = tail_->Sync(client_->patience());
    if (!absl::IsUnavailable(synced) || !IsAfter(tail_->cursor(), before)) return synced;
  }
}

// Of several, the first gives the log its id.
Status Session::WriteOrigin() {
  const StatusOr<std::unique_ptr<Producer>> producer =
      client_->Produce(admin_->FullName(admin_->log_topic()), Access::kShared);
  if (producer.ok()) {
    Entry entry;
    entry.set_origin(fmt::format("{:016x}", RandomSeed()));
    (*producer)->Send(Encode(entry));
  } else if (!absl::IsAborted(producer.status())) {
    return producer.status();
  }
  const Clock::time_point deadline = Clock::now() + client_->patience();
  while (tail_->state().id().empty()) {
    if (Clock::now() > deadline) return Unavailable("Pulsar did not store the start of the log");
    RETURN_IF_ERROR(CatchUp());
  }
  if (producer.ok()) (*producer)->Close();
  return OkStatus();
}

void Session::Abandon() {
  abandoned_ = true;
  tail_->AnnounceChange();
}

}  // namespace armada::pulsar
