// Part of every program in a ThreadSanitizer build. It tells the sanitiser of orderings that it
// cannot see, such as those in the system's gRPC. The linker sends calls of wrapped functions here.

#include <pthread.h>

#include <ctime>

#include <grpc/grpc.h>

namespace armada {

// The sanitiser's interface.
void TsanRelease(void* address) asm("__tsan_release");
void TsanAcquire(void* address) asm("__tsan_acquire");
const char* TsanOptions() asm("__tsan_default_options");
const char* TsanSuppressions() asm("__tsan_default_suppressions");

bool RealBeginOperation(grpc_completion_queue* queue, void* tag) asm("__real_" ARMADA_BEGIN);
bool BeginOperation(grpc_completion_queue* queue, void* tag) asm("__wrap_" ARMADA_BEGIN);
grpc_event RealNextCompletion(grpc_completion_queue* queue, gpr_timespec deadline,
                              void* reserved) asm("__real_" ARMADA_NEXT);
grpc_event NextCompletion(grpc_completion_queue* queue, gpr_timespec deadline,
                          void* reserved) asm("__wrap_" ARMADA_NEXT);
int LockByClock(pthread_mutex_t* mutex, clockid_t clock,
                const timespec* until) asm("__wrap_pthread_mutex_clocklock");

// What gRPC does through memcpy and the like is ordered by atomics that the sanitiser cannot see.
const char* TsanOptions() { return "ignore_interceptors_accesses=1:atexit_sleep_ms=0"; }

// gRPC destroys our verifier of certificates after a count of references that is as hidden.
const char* TsanSuppressions() { return "race:~grpc_tls_credentials_options"; }

// All that came before an operation was begun comes before its completion.
bool BeginOperation(grpc_completion_queue* queue, void* tag) {
  TsanRelease(tag);
  return RealBeginOperation(queue, tag);
}

grpc_event NextCompletion(grpc_completion_queue* queue, gpr_timespec deadline, void* reserved) {
  const grpc_event event = RealNextCompletion(queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) TsanAcquire(event.tag);
  return event;
}

// GCC 12's sanitiser knows only the timed lock that goes by the wall clock.
int LockByClock(pthread_mutex_t* mutex, clockid_t clock, const timespec* until) {
  constexpr long kSecond = 1'000'000'000;
  timespec now{};
  timespec wall{};
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &wall);
  const long nanos = kSecond + wall.tv_nsec + until->tv_nsec - now.tv_nsec;
  wall = {wall.tv_sec + until->tv_sec - now.tv_sec - 1 + (nanos / kSecond), nanos % kSecond};
  return pthread_mutex_timedlock(mutex, &wall);
}

}  // namespace armada
