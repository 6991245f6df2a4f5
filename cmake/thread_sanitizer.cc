// Linked with gRPC in a ThreadSanitizer build. The system's gRPC is not instrumented, so this
// tells the sanitiser how it orders threads. The linker sends each call of a wrapped function here.

#include <grpc/grpc.h>

namespace armada {

// The sanitiser's interface.
void TsanRelease(void* address) asm("__tsan_release");
void TsanAcquire(void* address) asm("__tsan_acquire");
const char* TsanOptions() asm("__tsan_default_options");

bool RealBeginOperation(grpc_completion_queue* queue, void* tag) asm("__real_" ARMADA_BEGIN);
bool BeginOperation(grpc_completion_queue* queue, void* tag) asm("__wrap_" ARMADA_BEGIN);
grpc_event RealNextCompletion(grpc_completion_queue* queue, gpr_timespec deadline,
                              void* reserved) asm("__real_" ARMADA_NEXT);
grpc_event NextCompletion(grpc_completion_queue* queue, gpr_timespec deadline,
                          void* reserved) asm("__wrap_" ARMADA_NEXT);

// What gRPC does through memcpy and the like is ordered by atomics that the sanitiser cannot see.
const char* TsanOptions() { return "ignore_interceptors_accesses=1"; }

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

}  // namespace armada
