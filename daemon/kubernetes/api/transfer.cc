#include "daemon/kubernetes/api/transfer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr long kConnectSeconds = 10;
// A connection whose other end has vanished is given up after this long, busy or idle.
constexpr unsigned kDeadAfterMs = 30'000;
constexpr long kProbeSeconds = 10;
constexpr curl_off_t kMaxRetryAfterSeconds = 60;

int OnSocket(void* /*unused*/, curl_socket_t socket, curlsocktype /*purpose*/) {
  setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &kDeadAfterMs, sizeof kDeadAfterMs);
  return CURL_SOCKOPT_OK;
}

// libcurl would leave it open in the programs that we start.
curl_socket_t OpenSocket(void* /*unused*/, curlsocktype /*purpose*/, curl_sockaddr* address) {
  return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

}  // namespace

KubeTransfer::KubeTransfer(const Libcurl& curl, const KubeAccess& access,
                           KubeCredentials::Ptr credential, const KubeRequest& request,
                           const KubeClient::Sink* sink)
    : curl_(curl),
      access_(access),
      credential_(std::move(credential)),
      request_(request),
      sink_(sink),
      headers_(nullptr, curl.slist_free_all),
      connect_to_(nullptr, curl.slist_free_all),
      handle_(curl.easy_init(), curl.easy_cleanup) {
  Set(CURLOPT_ERRORBUFFER, error_.data());
  SetAddress();
  SetSecurity();
  AddHeader("User-Agent", fmt::format("armadad/{}", Version()));
  AddHeader("Accept", request.accept);
  if (!request.body.empty()) {
    AddHeader("Content-Type", request.content_type);
    AddHeader("Expect", "");  // Or a large body would wait for the server's leave.
    Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    Set(CURLOPT_POSTFIELDS, request.body.data());
  }
  Set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  Set(CURLOPT_HTTPHEADER, headers_.get());
  Set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  Set(CURLOPT_NOSIGNAL, 1L);
  Set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  if (sink == nullptr) {
    Set(CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout / std::chrono::milliseconds(1)));
  }
  Set(CURLOPT_TCP_KEEPALIVE, 1L);
  Set(CURLOPT_TCP_KEEPIDLE, kProbeSeconds);
  Set(CURLOPT_TCP_KEEPINTVL, kProbeSeconds);
  Set(CURLOPT_OPENSOCKETFUNCTION, &OpenSocket);
  Set(CURLOPT_SOCKOPTFUNCTION, &OnSocket);
  Set(CURLOPT_PREREQFUNCTION, &OnSending);
  Set(CURLOPT_PREREQDATA, this);
  Set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  Set(CURLOPT_HEADERFUNCTION, &OnHeader);
  Set(CURLOPT_HEADERDATA, this);
  Set(CURLOPT_WRITEFUNCTION, &OnData);
  Set(CURLOPT_WRITEDATA, this);
}

void KubeTransfer::SetAddress() {
  const std::string_view server = access_.server;
  const std::size_t begin = server.find("//") + 2;
  const std::size_t end = std::min(server.find('/', begin), server.size());
  std::string authority(server.substr(begin, end - begin));
  target_ = fmt::format("{}{}", server.substr(end), request_.path);
  if (!request_.query.empty()) target_.append("?").append(EncodeForm(request_.query));
  AddHeader("Host", authority);

  if (const std::string& name = access_.tls_server_name; !name.empty()) {
    // libcurl checks the certificate against the URL's host, wherever it connects.
    const bool has_port = !authority.ends_with(']') && authority.find(':') != std::string::npos;
    const std::string route = fmt::format("::{}{}", authority, has_port ? "" : ":");
    connect_to_.reset(curl_.slist_append(nullptr, route.c_str()));
    Set(CURLOPT_CONNECT_TO, connect_to_.get());
    authority = name.find(':') == std::string::npos ? name : fmt::format("[{}]", name);
  }
  Set(CURLOPT_URL, fmt::format("{}{}{}", server.substr(0, begin), authority, target_).c_str());
  Set(CURLOPT_PATH_AS_IS, 1L);
  Set(CURLOPT_PROTOCOLS_STR, "http,https");
  Set(CURLOPT_HTTPPROXYTUNNEL, 1L);
  if (!access_.proxy_url.empty()) {
    Set(CURLOPT_PROXY, access_.proxy_url.c_str());
    Set(CURLOPT_NOPROXY, "");
  } else if (IsLoopbackUrl(server)) {
    Set(CURLOPT_PROXY, "");
  }
}

void KubeTransfer::SetSecurity() {
  SetPem(CURLOPT_CAINFO_BLOB, credential_->authority);
  if (!credential_->authority.empty()) {
    // Or the system's would count too. Not every TLS backend knows the second option.
    Set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));
    curl_.easy_setopt(handle_.get(), CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  if (access_.insecure) {
    Set(CURLOPT_SSL_VERIFYPEER, 0L);
    Set(CURLOPT_SSL_VERIFYHOST, 0L);
  }
  SetPem(CURLOPT_SSLCERT_BLOB, credential_->certificate);
  SetPem(CURLOPT_SSLKEY_BLOB, credential_->key);
  if (!credential_->token.empty()) AddHeader("Authorization", "Bearer " + credential_->token);
  for (const auto& [name, value] : access_.headers) AddHeader(name, value);
}

void KubeTransfer::SetPem(CURLoption option, const std::string& pem) {
  if (pem.empty()) return;
  curl_blob blob{const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_COPY};
  Set(option, &blob);
}

void KubeTransfer::AddHeader(std::string_view name, std::string_view value) {
  curl_slist* list = curl_.slist_append(headers_.get(), fmt::format("{}: {}", name, value).c_str());
  if (list == nullptr) refused_ = CURLE_OUT_OF_MEMORY;
  if (headers_ == nullptr) headers_.reset(list);
}

std::string KubeTransfer::Head() const {
  std::string head = fmt::format("{} {} HTTP/1.1\r\n", request_.method, target_);
  for (const curl_slist* line = headers_.get(); line != nullptr; line = line->next) {
    head.append(line->data).append("\r\n");
  }
  return head;
}

int KubeTransfer::Code() const {
  long code = 0;
  curl_.easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
  return static_cast<int>(code);
}

bool KubeTransfer::Take(std::string_view data) {
  if (sink_ != nullptr && Code() / 100 == 2) {
    sink_is_done_ = !data.empty() && !(*sink_)(data);
    flowing_ = true;
    heard_ = Steady::now();
    return !sink_is_done_;
  }
  if (data.size() > KubeClient::kMaxReplyBytes - body_.size()) return false;
  body_ += data;
  return true;
}

bool KubeTransfer::Lull() {
  sink_is_done_ = !(*sink_)({});
  flowing_ = false;
  heard_ = Steady::now();
  return !sink_is_done_;
}

std::size_t KubeTransfer::OnHeader(char* data, std::size_t /*one*/, std::size_t bytes, void* self) {
  const bool last = Trim(std::string_view(data, bytes)).empty();
  return !last || static_cast<KubeTransfer*>(self)->Take({}) ? bytes : 0;
}

std::size_t KubeTransfer::OnData(char* data, std::size_t /*one*/, std::size_t bytes, void* self) {
  return static_cast<KubeTransfer*>(self)->Take({data, bytes}) ? bytes : 0;
}

int KubeTransfer::OnSending(void* self, char*, char*, int, int) {
  ++static_cast<KubeTransfer*>(self)->sendings_;
  return CURL_PREREQFUNC_OK;
}

KubeReply KubeTransfer::Finish(CURLcode result) {
  if (refused_ != CURLE_OK) {
    return NoKubeReply(fmt::format("libcurl cannot make the request: {}; it must be 7.85 or later",
                                   curl_.easy_strerror(refused_)));
  }
  if (result != CURLE_OK && !sink_is_done_) return NoKubeReply(Explain(result), sent());
  KubeReply reply = ReadKubeReply(Code(), std::move(body_));
  if (reply.ok()) return reply;
  reply.in_doubt |= sendings_ > 1;
  curl_off_t seconds = 0;
  curl_.easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &seconds);
  reply.retry_after =
      std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, kMaxRetryAfterSeconds));
  return reply;
}

std::string KubeTransfer::Explain(CURLcode result) const {
  const std::string url = ShowUrl(access_.server);
  const std::string cause =
      Printable(Trim(error_[0] != '\0' ? error_.data() : curl_.easy_strerror(result)));
  switch (result) {
    case CURLE_ABORTED_BY_CALLBACK:
      return "the request was cancelled";
    case CURLE_SSL_CACERT_BADFILE:
      return fmt::format("cannot load the authority to check {} by: {}", url, cause);
    case CURLE_SSL_CERTPROBLEM:
      return fmt::format("cannot use the client certificate and its key: {}", cause);
    case CURLE_PEER_FAILED_VERIFICATION:
      return fmt::format("the certificate of {} is not trusted: {}", url, cause);
    case CURLE_OPERATION_TIMEDOUT:
      return fmt::format("{} did not answer in time", url);
    case CURLE_WRITE_ERROR:
      return fmt::format("the reply of {} is over {}", url, HumanBytes(KubeClient::kMaxReplyBytes));
    case CURLE_COULDNT_CONNECT:  // libcurl's own text has a time in it, and so never repeats.
      return fmt::format("cannot connect to {}{}", url,
                         access_.proxy_url.empty() ? "" : " by way of its proxy");
    default:
      return fmt::format("{} {}: {}", sent() ? "lost the connection to" : "cannot reach", url,
                         cause);
  }
}

}  // namespace armada
