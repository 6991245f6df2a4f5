#include "daemon/supervisor/tag_filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace armada {
namespace {

// One way of making system calls, and its numbers for the two that set a limit.
struct Abi {
  std::uint32_t architecture;
  std::uint32_t setrlimit;
  std::uint32_t prlimit;
};

// All are little-endian.
#if defined(__x86_64__)
constexpr std::array kAbis = {Abi{AUDIT_ARCH_X86_64, SYS_setrlimit, SYS_prlimit64},
                              Abi{AUDIT_ARCH_I386, 75, 340}};
#elif defined(__AARCH64EL__)
constexpr std::array kAbis = {Abi{AUDIT_ARCH_AARCH64, SYS_setrlimit, SYS_prlimit64}};
#else
constexpr std::array<Abi, 0> kAbis = {};
#endif

// x32 has x86-64's architecture, and its numbers with this bit set.
constexpr std::uint32_t kX32Bit = 0x4000'0000;

constexpr sock_filter Load(std::uint32_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, offset};
}

constexpr sock_filter LoadArgument(std::uint32_t index, bool high_half = false) {
  return Load(offsetof(seccomp_data, args) + index * sizeof(std::uint64_t) + (high_half ? 4 : 0));
}

// Skips so many instructions if what was loaded is `value`, and so many if not.
constexpr sock_filter Skip(std::uint32_t value, std::uint8_t if_equal, std::uint8_t if_not) {
  return {BPF_JMP | BPF_JEQ | BPF_K, if_equal, if_not, value};
}

constexpr sock_filter Return(std::uint32_t action) { return {BPF_RET | BPF_K, 0, 0, action}; }

constexpr auto RulesFor(const Abi& abi) {
  return std::to_array<sock_filter>({
      Load(offsetof(seccomp_data, arch)),
      Skip(abi.architecture, 0, 14),
      Load(offsetof(seccomp_data, nr)),
      {BPF_ALU | BPF_AND | BPF_K, 0, 0, ~kX32Bit},
      // setrlimit(resource, limit)
      Skip(abi.setrlimit, 0, 2),
      LoadArgument(0),
      Skip(RLIMIT_LOCKS, 7, 8),
      // prlimit(pid, resource, limit, old), which only reads if `limit` is null.
      Skip(abi.prlimit, 0, 7),
      LoadArgument(1),
      Skip(RLIMIT_LOCKS, 0, 5),
      LoadArgument(2),
      Skip(0, 0, 2),
      LoadArgument(2, /*high_half=*/true),
      Skip(0, 1, 0),
      Return(SECCOMP_RET_ERRNO | EPERM),
      Return(SECCOMP_RET_ALLOW),
  });
}

}  // namespace

bool FreezeTag() {
  if (kAbis.empty()) {
    errno = ENOSYS;
    return false;
  }
  std::array<sock_filter, kAbis.size() * RulesFor({}).size() + 1> filter{};
  auto next = filter.begin();
  for (const Abi& abi : kAbis) next = std::ranges::copy(RulesFor(abi), next).out;
  *next = Return(SECCOMP_RET_ERRNO | ENOSYS);
  const sock_fprog program{filter.size(), filter.data()};
  // Without the flag, Linux before 5.16 would slow the job with guards meant for a sandbox.
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) ==
         0;
}

}  // namespace armada
