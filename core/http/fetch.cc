#include "core/http/fetch.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>
#include <utility>

#include "core/base/text.h"
#include "core/http/libcurl.h"

namespace armada {
namespace {

constexpr long kMaxRedirects = 3;

// One request and its reply. libcurl's callbacks hold its address.
class Exchange {
 public:
  Exchange(const Libcurl& curl, const FetchRequest& request)
      : curl_(curl),
        request_(request),
        headers_(nullptr, curl.slist_free_all),
        handle_(curl.easy_init(), curl.easy_cleanup) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  StatusOr<FetchReply> Run() {
    RETURN_IF_ERROR(ListHeaders());
    SetOptions();
    if (refused_ != CURLE_OK) {
      return FailedPrecondition("libcurl cannot make the request: {}; it must be 7.85 or later",
                                curl_.easy_strerror(refused_));
    }
    if (const CURLcode code = curl_.easy_perform(handle_.get()); code != CURLE_OK) {
      return Explain(code);
    }
    long status = 0;
    curl_.easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    const char* location = nullptr;
    curl_.easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &location);
    return FetchReply{static_cast<int>(status), std::move(body_),
                      location != nullptr ? location : ""};
  }

 private:
  Status ListHeaders() {
    // Without "Expect:", a large body waits for the server's leave.
    std::vector<std::string> lines = {"Accept: application/json", "Expect:"};
    for (const auto& [name, value] : request_.headers) {
      const std::string& line = lines.emplace_back(fmt::format("{}: {}", name, value));
      if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
        return InvalidArgument("the {} header has a line break or a NUL in it", Excerpt(name));
      }
      if (EqualsIgnoringCase(name, "Accept")) lines.front().clear();
    }
    for (const std::string& line : lines) {
      if (line.empty()) continue;
      curl_slist* list = curl_.slist_append(headers_.get(), line.c_str());
      if (list == nullptr) return Unavailable("libcurl is out of memory");
      if (headers_ == nullptr) headers_.reset(list);
    }
    return OkStatus();
  }

  template <typename Value>
  void Set(CURLoption option, Value value) {
    if (refused_ == CURLE_OK) refused_ = curl_.easy_setopt(handle_.get(), option, value);
  }

  void SetOptions() {
    Set(CURLOPT_ERRORBUFFER, error_.data());
    Set(CURLOPT_URL, request_.url.c_str());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    // One request gains nothing from HTTP/2, and libcurl 7.88 may lose a reply if the server then
    // ends the connection, as Kubernetes does after a 401.
    Set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    Set(CURLOPT_USERAGENT, "armada");
    Set(CURLOPT_HTTPHEADER, headers_.get());
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_TIMEOUT_MS, std::max<long>(1, request_.timeout.count()));  // 0 is none.
    Set(CURLOPT_WRITEFUNCTION, &Exchange::OnData);
    Set(CURLOPT_WRITEDATA, this);
    if (request_.no_proxy || IsLoopbackUrl(request_.url)) Set(CURLOPT_PROXY, "");
    if (!request_.method.empty()) Set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    if (request_.body) {
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body->size()));
      Set(CURLOPT_POSTFIELDS, request_.body->c_str());
    } else if (request_.headers.empty()) {
      Set(CURLOPT_FOLLOWLOCATION, 1L);
      Set(CURLOPT_MAXREDIRS, kMaxRedirects);
      Set(CURLOPT_REDIR_PROTOCOLS_STR, "https");
    }
    if (!request_.ca_file.empty()) Set(CURLOPT_CAINFO, request_.ca_file.c_str());
    if (std::string pem = request_.ca_pem; !pem.empty()) {
      curl_blob blob{pem.data(), pem.size(), CURL_BLOB_COPY};
      Set(CURLOPT_CAINFO_BLOB, &blob);
    }
    if (!request_.ca_file.empty() || !request_.ca_pem.empty()) {
      // Or the system's folder would count too. Not every TLS backend knows this option.
      curl_.easy_setopt(handle_.get(), CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    if (request_.cancelled != nullptr) {
      Set(CURLOPT_XFERINFOFUNCTION, &Exchange::OnProgress);
      Set(CURLOPT_XFERINFODATA, this);
      Set(CURLOPT_NOPROGRESS, 0L);
    }
  }

  static std::size_t OnData(char* data, std::size_t /*one*/, std::size_t bytes, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    if (bytes > exchange.request_.max_body_bytes - exchange.body_.size()) return 0;
    exchange.body_.append(data, bytes);
    return bytes;
  }

  static int OnProgress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return *static_cast<Exchange*>(self)->request_.cancelled ? 1 : 0;
  }

  Status Explain(CURLcode code) const {
    const std::string url = ShowUrl(request_.url);
    const std::string cause =
        Printable(Trim(error_[0] != '\0' ? error_.data() : curl_.easy_strerror(code)));
    switch (code) {
      case CURLE_URL_MALFORMAT:
        return InvalidArgument("'{}' is not a URL: {}", url, cause);
      case CURLE_SSL_CACERT_BADFILE:
        return FailedPrecondition("cannot load the authorities to check {} by: {}", url, cause);
      case CURLE_PEER_FAILED_VERIFICATION:
        return Unavailable("the certificate of {} is not trusted: {}", url, cause);
      case CURLE_OPERATION_TIMEDOUT:
        return Unavailable("{} did not answer within {:g}s", url,
                           std::chrono::duration<double>(request_.timeout).count());
      case CURLE_WRITE_ERROR:
        return Unavailable("the reply of {} is over {} bytes", url, request_.max_body_bytes);
      case CURLE_UNSUPPORTED_PROTOCOL:
        return Unavailable("{} does not speak HTTP, or redirects to what is not https", url);
      default:
        return Unavailable("cannot reach {}: {}", url, cause);
    }
  }

  const Libcurl curl_;
  const FetchRequest& request_;
  CURLcode refused_ = CURLE_OK;  // The first option that was.
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::string body_;
  std::unique_ptr<curl_slist, decltype(Libcurl::slist_free_all)> headers_;
  std::unique_ptr<CURL, decltype(Libcurl::easy_cleanup)> handle_;
};

}  // namespace

StatusOr<FetchReply> Fetch(const FetchRequest& request) {
  RETURN_IF_ERROR(CheckUrl(request.url));
  ASSIGN_OR_RETURN(const Libcurl curl, LoadLibcurl());
  return Exchange(curl, request).Run();
}

}  // namespace armada
