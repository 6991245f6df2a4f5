#include "daemon/workspace/step.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include <absl/strings/escaping.h>

#include "core/base/folders.h"
#include "core/git/remote.h"
#include "core/os/system.h"
#include "daemon/supervisor/account.h"
#include "daemon/workspace/outputs.h"
#include "daemon/workspace/snapshots.h"

namespace armada {
namespace {

using supervisor::Step;

Status TakeOnAccount(const Step& step) {
  if (!step.has_account() || BecomeAccount(step.account())) return OkStatus();
  return SystemError(errno, "cannot switch to the job's account");
}

Remote RemoteOf(const Step::Checkout& checkout) {
  return {checkout.url(), WithoutCredentials(checkout.url())};
}

// One run fetches for all that start together, and for those that follow.
Status FetchOnce(const Step::Checkout& checkout, Shelf& shelf) {
  ASSIGN_OR_RETURN(const bool stored, shelf.Has(checkout.snapshot()));
  if (stored) return OkStatus();
  ASSIGN_OR_RETURN(
      const Fd lock,
      OpenFile(fmt::format("{}/{}.lock", checkout.shelf(), checkout.snapshot()), O_RDWR | O_CREAT));
  flock(lock.get(), LOCK_EX);
  ASSIGN_OR_RETURN(const Frozen frozen, FreezeRemote(RemoteOf(checkout), checkout.commit(), shelf));
  if (frozen.commit == checkout.commit()) return OkStatus();
  return InvalidArgument("{} is a tag; name its commit, {}", checkout.commit(), frozen.commit);
}

Status CheckOut(const Step& step) {
  const Step::Checkout& checkout = step.checkout();
  Shelf shelf(checkout.shelf());
  const bool may_fetch = !checkout.url().empty();
  if (may_fetch && !step.has_account()) RETURN_IF_ERROR(FetchOnce(checkout, shelf));
  const StatusOr<OpenSnapshot> snapshot = shelf.Open(checkout.snapshot());
  if (absl::IsNotFound(snapshot.status()) && !may_fetch) {
    return NotFound("its snapshot is no longer stored; submit the job again");
  }
  if (!absl::IsNotFound(snapshot.status())) RETURN_IF_ERROR(snapshot.status());

  RETURN_IF_ERROR(TakeOnAccount(step));
  umask(step.umask());
  const std::string& folder = checkout.folder();
  if (mkdir(folder.c_str(), 0777) != 0) return SystemError(errno, "cannot create its folder");
  // Another account cannot write to the shelf, so what it fetches is its run's alone.
  RETURN_IF_ERROR(snapshot.ok()
                      ? RestoreSnapshot(*snapshot, folder)
                      : CloneCommit(RemoteOf(checkout), checkout.commit(), folder).status());

  ASSIGN_OR_RETURN(const Fd top, OpenFile(folder, O_RDONLY | O_DIRECTORY));
  // One may be a link. If it is no way in, the container says so.
  for (const std::string& start : checkout.working_folders()) {
    MakeFolderIn(top.get(), start).IgnoreError();
  }
  return OkStatus();
}

Status Collect(const Step& step) {
  const Step::Collect& collect = step.collect();
  ASSIGN_OR_RETURN(const Fd blob, OpenFile(collect.blob(), O_WRONLY | O_CREAT | O_TRUNC));
  // The files may have no other copy by the time that the job is said to have ended.
  RETURN_IF_ERROR(Publish(blob.get(), collect.blob(), collect.blob()));
  // In CI it often lies in the job's folder. It holds other jobs' logs and secrets. A run that an
  // older daemon planned names none.
  struct stat state{};
  if (const std::string path = GetEnv(kStateFolderVariable);
      !path.empty() && stat(path.c_str(), &state) != 0) {
    return SystemError(errno, "cannot find the state folder");
  }
  RETURN_IF_ERROR(TakeOnAccount(step));
  Status status = PackOutputs(collect.top(), collect.folder(),
                              {collect.patterns().begin(), collect.patterns().end()},
                              {state.st_dev, state.st_ino}, blob.get());
  if (status.ok() && fsync(blob.get()) != 0) status = SystemError(errno, "cannot write");
  if (!status.ok() && ftruncate(blob.get(), 0) != 0) return WithContext(status, "half written");
  return status;
}

}  // namespace

Status RunStep() {
  std::string bytes;
  Step step;
  if (!absl::Base64Unescape(GetEnv(kStepVariable), &bytes) || !step.ParseFromString(bytes) ||
      step.kind_case() == Step::KIND_NOT_SET) {
    return InvalidArgument(
        "the job supervisor does not know this step; `armadactl daemon stop` "
        "lets it be replaced");
  }
  unsetenv(kStepVariable);
  prctl(PR_SET_NAME, std::string(kStepName).c_str());
  signal(SIGXFSZ, SIG_IGN);
  RaiseOpenFileLimit();
  return step.has_checkout() ? CheckOut(step) : Collect(step);
}

}  // namespace armada
