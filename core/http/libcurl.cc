#include "core/http/libcurl.h"

#include <dlfcn.h>

#include "core/base/symbols.h"

namespace armada {
namespace {

StatusOr<Libcurl> Load() {
  void* library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
  Libcurl curl{};
  decltype(&curl_global_init) global_init = nullptr;
  if (library == nullptr || !FindSymbol(library, "curl_global_init", global_init) ||
      !FindSymbol(library, "curl_easy_init", curl.easy_init) ||
      !FindSymbol(library, "curl_easy_cleanup", curl.easy_cleanup) ||
      !FindSymbol(library, "curl_easy_reset", curl.easy_reset) ||
      !FindSymbol(library, "curl_easy_setopt", curl.easy_setopt) ||
      !FindSymbol(library, "curl_easy_perform", curl.easy_perform) ||
      !FindSymbol(library, "curl_easy_getinfo", curl.easy_getinfo) ||
      !FindSymbol(library, "curl_easy_strerror", curl.easy_strerror) ||
      !FindSymbol(library, "curl_easy_send", curl.easy_send) ||
      !FindSymbol(library, "curl_easy_recv", curl.easy_recv) ||
      !FindSymbol(library, "curl_multi_init", curl.multi_init) ||
      !FindSymbol(library, "curl_multi_cleanup", curl.multi_cleanup) ||
      !FindSymbol(library, "curl_multi_setopt", curl.multi_setopt) ||
      !FindSymbol(library, "curl_multi_add_handle", curl.multi_add_handle) ||
      !FindSymbol(library, "curl_multi_remove_handle", curl.multi_remove_handle) ||
      !FindSymbol(library, "curl_multi_perform", curl.multi_perform) ||
      !FindSymbol(library, "curl_multi_poll", curl.multi_poll) ||
      !FindSymbol(library, "curl_multi_wakeup", curl.multi_wakeup) ||
      !FindSymbol(library, "curl_multi_info_read", curl.multi_info_read) ||
      !FindSymbol(library, "curl_slist_append", curl.slist_append) ||
      !FindSymbol(library, "curl_slist_free_all", curl.slist_free_all)) {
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
