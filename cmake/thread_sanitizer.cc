// Linked before gRPC in a ThreadSanitizer build. The system's gRPC is not instrumented, so
// this tells the sanitiser how it orders threads. The linker sends each call of a wrapped function
// here first.

#include <sanitizer/tsan_interface.h>

#include <grpc/grpc.h>

// What gRPC does through memcpy and the like is ordered by atomics that the sanitiser cannot see.
extern "C" const char* __tsan_default_options() { return "ignore_interceptors_accesses=1"; }

#define ARMADA_WRAP(Result, name, symbol, ...)          \
  Result Real##name(__VA_ARGS__) asm("__real_" symbol); \
  Result name(__VA_ARGS__) asm("__wrap_" symbol);       \
  Result name(__VA_ARGS__)

namespace armada {

// All that came before an operation was started comes before its completion.
ARMADA_WRAP(bool, BeginOperation, ARMADA_BEGIN_OPERATION, grpc_completion_queue* queue, void* tag) {
  __tsan_release(tag);
  return RealBeginOperation(queue, tag);
}

ARMADA_WRAP(grpc_event, NextCompletion, ARMADA_NEXT_COMPLETION, grpc_completion_queue* queue,
            gpr_timespec deadline, void* reserved) {
  const grpc_event event = RealNextCompletion(queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

}  // namespace armada
