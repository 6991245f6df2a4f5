#pragma once

// One try of one request, as libcurl makes it. Private to this folder.

#include <array>
#include <memory>
#include <string>

#include "core/http/libcurl.h"
#include "daemon/kubernetes/api/client.h"
#include "daemon/kubernetes/api/credentials.h"

namespace armada {

// libcurl's callbacks hold its address. All that it is given must outlive it.
class KubeTransfer {
 public:
  // Without a `sink`, the body goes into the reply.
  KubeTransfer(const Libcurl& curl, const KubeAccess& access, KubeCredentials::Ptr credential,
               const KubeRequest& request, const KubeClient::Sink* sink = nullptr);
  KubeTransfer(const KubeTransfer&) = delete;
  KubeTransfer& operator=(const KubeTransfer&) = delete;

  // Null if libcurl refused an option; Finish then says so.
  CURL* handle() const { return refused_ == CURLE_OK ? handle_.get() : nullptr; }
  const KubeCredentials::Ptr& credential() const { return credential_; }
  // When the server was last heard, or the sink last returned.
  Steady::time_point heard() const { return heard_; }
  bool sent() const { return sendings_ > 0; }

  // Whether the sink has been given anything, if only news of success, since the last Lull.
  bool flowing() const { return flowing_; }
  // Tells the sink that no more has come for now. False if it wants no more.
  bool Lull();

  // The request's line and headers, without the blank line, for one who writes them itself.
  std::string Head() const;

  // `result` is libcurl's. CURLE_ABORTED_BY_CALLBACK stands for a cancellation.
  KubeReply Finish(CURLcode result);

  template <typename Value>
  void Set(CURLoption option, Value value) {
    if (refused_ == CURLE_OK) refused_ = curl_.easy_setopt(handle_.get(), option, value);
  }

 private:
  void SetAddress();
  void SetSecurity();
  void SetPem(CURLoption option, const std::string& pem);
  void AddHeader(std::string_view name, std::string_view value);
  int Code() const;
  bool Take(std::string_view data);
  std::string Explain(CURLcode result) const;

  static std::size_t OnHeader(char* data, std::size_t one, std::size_t bytes, void* self);
  static std::size_t OnData(char* data, std::size_t one, std::size_t bytes, void* self);
  static int OnSending(void* self, char*, char*, int, int);

  const Libcurl& curl_;
  const KubeAccess& access_;
  const KubeCredentials::Ptr credential_;
  const KubeRequest& request_;
  const KubeClient::Sink* const sink_;

  using List = std::unique_ptr<curl_slist, decltype(Libcurl::slist_free_all)>;
  CURLcode refused_ = CURLE_OK;  // The first option that was.
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::string target_;  // The path and the query.
  std::string body_;
  int sendings_ = 0;  // libcurl itself sends again if a kept connection turns out to be dead.
  bool flowing_ = false;
  bool sink_is_done_ = false;
  Steady::time_point heard_ = Steady::now();
  List headers_;
  List connect_to_;
  std::unique_ptr<CURL, decltype(Libcurl::easy_cleanup)> handle_;
};

// KubeClient::Attach, for a transfer that has not begun.
KubeReply AttachBy(const Libcurl& curl, KubeTransfer& transfer,
                   const std::function<StatusOr<std::string>()>& source,
                   const std::stop_token& stop);

}  // namespace armada
