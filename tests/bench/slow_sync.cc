// For LD_PRELOAD: each sync takes 10 ms longer, as on a spinning or a network disk.

#include <sys/syscall.h>
#include <unistd.h>

namespace {

int Slowly(long call, int fd) {
  constexpr useconds_t kDelay = 10'000;
  usleep(kDelay);
  return static_cast<int>(syscall(call, fd));
}

}  // namespace

extern "C" int fsync(int fd) { return Slowly(SYS_fsync, fd); }
extern "C" int fdatasync(int fildes) { return Slowly(SYS_fdatasync, fildes); }
