#pragma once

#include <dlfcn.h>

namespace armada {

// Points `function` at the one of that name in a library from dlopen. False if there is none.
template <typename Function>
bool FindSymbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace armada
