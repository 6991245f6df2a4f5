#include "core/s3/transport.h"

#include <array>
#include <utility>

#include "core/base/text.h"
#include "core/http/libcurl.h"
#include "core/os/system.h"
#include "core/s3/signature.h"

namespace armada {
namespace {

constexpr std::size_t kMaxIdleConnections = 32;

struct Arrival {
  std::size_t max_bytes = 0;
  S3Reply reply;
};

std::size_t OnS3Body(char* data, std::size_t /*one*/, std::size_t bytes, void* target) {
  auto& arrival = *static_cast<Arrival*>(target);
  if (bytes > arrival.max_bytes - arrival.reply.body.size()) return 0;
  arrival.reply.body.append(data, bytes);
  return bytes;
}

std::size_t OnS3Header(char* data, std::size_t /*one*/, std::size_t bytes, void* target) {
  constexpr std::string_view kName = "etag:";
  const std::string_view line(data, bytes);
  if (EqualsIgnoringCase(line.substr(0, kName.size()), kName)) {
    static_cast<Arrival*>(target)->reply.etag = Trim(line.substr(kName.size()));
  }
  return bytes;
}

Status Silence(const S3Access& access) {
  return Error(StatusCode::kDeadlineExceeded, "{} does not answer", access.Origin());
}

Status ExplainCurl(CURLcode code, const std::string& cause, const S3Access& access) {
  switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
      return Silence(access);
    case CURLE_SSL_CACERT_BADFILE:
      return FailedPrecondition("cannot load the authorities to check {} by: {}; correct caPath",
                                access.Origin(), cause);
    case CURLE_PEER_FAILED_VERIFICATION:
      return FailedPrecondition(
          "the certificate of {} is not trusted: {}; name its authority in caPath", access.Origin(),
          cause);
    case CURLE_WRITE_ERROR:
      return FailedPrecondition("{} sent more than was asked for; check that it is an S3 server",
                                access.Origin());
    default:
      return Unavailable("cannot reach {}: {}", access.Origin(), cause);
  }
}

}  // namespace

StatusOr<S3Reply> S3Transport::Send(const S3Request& request) {
  std::unique_lock probe(probing_, std::defer_lock);
  if (silent_ && !probe.try_lock()) return Silence(access_);
  StatusOr<S3Reply> reply = Perform(request);
  silent_ = absl::IsDeadlineExceeded(reply.status());
  return reply;
}

StatusOr<S3Reply> S3Transport::Perform(const S3Request& request) {
  ASSIGN_OR_RETURN(const Libcurl curl, LoadLibcurl());
  SignedRequest message = SignS3Request(access_, request, Now());
  // Or libcurl would call the body a form, and wait for the server's leave to send it.
  message.header_lines.insert(message.header_lines.end(), {"Content-Type:", "Expect:"});
  std::unique_ptr<curl_slist, decltype(curl.slist_free_all)> headers(nullptr, curl.slist_free_all);
  for (const std::string& line : message.header_lines) {
    curl_slist* list = curl.slist_append(headers.get(), line.c_str());
    if (list == nullptr) return Unavailable("libcurl is out of memory");
    if (headers == nullptr) headers.reset(list);
  }

  Handle handle;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    handle = std::move(idle_.back());
    idle_.pop_back();
  }
  if (handle == nullptr) handle = Handle(curl.easy_init(), curl.easy_cleanup);
  CURLcode code = CURLE_OK;
  const auto set = [&](CURLoption option, auto value) {
    if (code == CURLE_OK) code = curl.easy_setopt(handle.get(), option, value);
  };
  Arrival arrival{request.max_reply_bytes};
  std::array<char, CURL_ERROR_SIZE> error{};
  const long patience = request.patience.count();
  set(CURLOPT_ERRORBUFFER, error.data());
  set(CURLOPT_URL, message.url.c_str());
  set(CURLOPT_PATH_AS_IS, 1L);  // It is signed.
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  set(CURLOPT_USERAGENT, "armada");
  set(CURLOPT_CUSTOMREQUEST, request.method);
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, patience);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, patience);
  set(CURLOPT_WRITEFUNCTION, &OnS3Body);
  set(CURLOPT_WRITEDATA, &arrival);
  set(CURLOPT_HEADERFUNCTION, &OnS3Header);
  set(CURLOPT_HEADERDATA, &arrival);
  if (IsLoopbackUrl(message.url)) set(CURLOPT_PROXY, "");
  if (const std::string_view method = request.method; method == "PUT" || method == "POST") {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }
  if (!access_.ca_file.empty()) {
    set(CURLOPT_CAINFO, access_.ca_file.c_str());
    // Or the system's folder would count too. Not every TLS backend knows this option.
    curl.easy_setopt(handle.get(), CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }

  if (code == CURLE_OK) code = curl.easy_perform(handle.get());
  long status = 0;
  curl.easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  curl.easy_reset(handle.get());  // It keeps its connection, and forgets our addresses.
  if (code != CURLE_OK) {
    const char* cause = error[0] != '\0' ? error.data() : curl.easy_strerror(code);
    return ExplainCurl(code, Printable(Trim(cause)), access_);
  }
  arrival.reply.status = static_cast<int>(status);
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMaxIdleConnections) idle_.push_back(std::move(handle));
  return std::move(arrival.reply);
}

}  // namespace armada
