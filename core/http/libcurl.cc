#include "core/http/libcurl.h"

#include <dlfcn.h>

namespace armada {
namespace {

template <typename Function>
bool Find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

StatusOr<Libcurl> Load() {
  void* library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
  Libcurl curl{};
  decltype(&curl_global_init) global_init = nullptr;
  if (library == nullptr || !Find(library, "curl_global_init", global_init) ||
      !Find(library, "curl_easy_init", curl.easy_init) ||
      !Find(library, "curl_easy_cleanup", curl.easy_cleanup) ||
      !Find(library, "curl_easy_setopt", curl.easy_setopt) ||
      !Find(library, "curl_easy_perform", curl.easy_perform) ||
      !Find(library, "curl_easy_getinfo", curl.easy_getinfo) ||
      !Find(library, "curl_easy_strerror", curl.easy_strerror) ||
      !Find(library, "curl_slist_append", curl.slist_append) ||
      !Find(library, "curl_slist_free_all", curl.slist_free_all)) {
    const char* cause = dlerror();
    return FailedPrecondition("cannot load libcurl: {}; install it (on Debian, libcurl4)",
                              cause != nullptr ? cause : "a function is missing");
  }
  if (const CURLcode code = global_init(CURL_GLOBAL_DEFAULT); code != CURLE_OK) {
    return FailedPrecondition("cannot start libcurl: {}", curl.easy_strerror(code));
  }
  return curl;
}

}  // namespace

StatusOr<Libcurl> LoadLibcurl() {
  static const StatusOr<Libcurl> loaded = Load();
  return loaded;
}

}  // namespace armada
