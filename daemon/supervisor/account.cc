#include "daemon/supervisor/account.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/keyctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "daemon/supervisor/tag_filter.h"

namespace armada {
namespace {

using Capabilities = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

bool CallWith(long capget_or_capset, Capabilities& capabilities) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  return syscall(capget_or_capset, &header, capabilities.data()) == 0;
}

// Whoever has a session's keyring may read its keys. Containers often forbid keyrings altogether.
bool LeaveKeyring() {
  return syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0 || errno == ENOSYS ||
         errno == EPERM;
}

bool MayTendOtherAccounts() {
  constexpr std::uint32_t kNeeded = CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID) |
                                    CAP_TO_MASK(CAP_KILL) | CAP_TO_MASK(CAP_CHOWN) |
                                    CAP_TO_MASK(CAP_DAC_OVERRIDE);
  Capabilities held{};
  return CallWith(SYS_capget, held) && (held[0].effective & kNeeded) == kNeeded;
}

}  // namespace

bool ActAs(const supervisor::Account& account) {
  // A change of user need not drop capabilities: that depends on how we were started.
  Capabilities none{};
  return setgroups(account.groups_size(), account.groups().data()) == 0 &&
         setresgid(account.gid(), account.gid(), account.gid()) == 0 &&
         seteuid(account.uid()) == 0 && CallWith(SYS_capset, none) &&
         prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0;
}

bool BecomeAccount(const supervisor::Account& account) {
  // Our memory holds other jobs' secrets until the exec. A change of the effective user resets the
  // dumpable flag that guards it, so the real user, which lets the account in, changes last.
  return LeaveKeyring() && prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 && FreezeTag() &&
         ActAs(account) && setresuid(account.uid(), account.uid(), account.uid()) == 0;
}

Status CheckAccount(const supervisor::Account& account) {
  if (geteuid() != 0) return FailedPrecondition("only root can run jobs under another account");
  if (!MayTendOtherAccounts()) {
    return FailedPrecondition(
        "running jobs under another account needs the capabilities SETUID, SETGID, KILL, CHOWN and "
        "DAC_OVERRIDE");
  }
  const pid_t child = fork();
  if (child < 0) return SystemError(errno, "cannot start a process");
  if (child == 0) _exit(BecomeAccount(account) ? 0 : errno);

  // The account can stop or kill the child, but only one that has succeeded.
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, WUNTRACED));
  if (WIFSTOPPED(status)) {
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  }
  if (!WIFEXITED(status) || WEXITSTATUS(status) == 0) return OkStatus();
  return SystemError(WEXITSTATUS(status), "this system does not let a job switch to the account");
}

}  // namespace armada
