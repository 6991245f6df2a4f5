#include "daemon/reload/sns.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <re2/re2.h>

#include <memory>
#include <utility>

#include "core/api/codec/scalars.h"
#include "core/base/text.h"
#include "core/http/fetch.h"
#include "core/os/system.h"
#include "daemon/json/json_value.h"

namespace armada {
namespace {

constexpr std::size_t kMaxSnsBytes = std::size_t{2} << 20U;
// SNS repeats a delivery for up to an hour.
constexpr auto kLongestDelay = std::chrono::minutes(65);
constexpr auto kSnsPatience = std::chrono::seconds(10);

Status Untrusted(std::string_view why) {
  return Error(StatusCode::kPermissionDenied, "the message is refused: {}", why);
}

std::string SignedText(const JsonValue& message, bool is_notification) {
  std::string text;
  for (const std::string_view key : {"Message", "MessageId", "Subject", "SubscribeURL", "Timestamp",
                                     "Token", "TopicArn", "Type"}) {
    const bool of_other_kind =
        is_notification ? key == "SubscribeURL" || key == "Token" : key == "Subject";
    if (of_other_kind || !message[key].present()) continue;
    text += fmt::format("{}\n{}\n", key, message[key].Text());
  }
  return text;
}

bool Verifies(const std::string& pem, const EVP_MD* digest, const std::string& text,
              const std::string& signature) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr), X509_free);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  EVP_PKEY* key = certificate ? X509_get0_pubkey(certificate.get()) : nullptr;
  const bool sound =
      key != nullptr && EVP_DigestVerifyInit(context.get(), nullptr, digest, nullptr, key) == 1 &&
      EVP_DigestVerify(context.get(), reinterpret_cast<const unsigned char*>(signature.data()),
                       signature.size(), reinterpret_cast<const unsigned char*>(text.data()),
                       text.size()) == 1;
  ERR_clear_error();
  return sound;
}

StatusOr<std::string> AskSns(const std::string& url) {
  // With a header, no redirect is followed.
  ASSIGN_OR_RETURN(FetchReply reply,
                   Fetch({.url = url, .headers = {{"Accept", "*/*"}}, .timeout = kSnsPatience}));
  if (reply.status == 200) return std::move(reply.body);
  return Unavailable("{} answers {}", ShowUrl(url), reply.status);
}

}  // namespace

StatusOr<std::string> SnsOriginOf(const std::string& topic) {
  static const RE2 form(
      R"(arn:(aws[a-z-]*):sns:([a-z]{2}(?:-[a-z]+)+-[0-9]+):[0-9]{12}:[\w.-]{1,256})");
  std::string partition;
  std::string region;
  if (!RE2::FullMatch(topic, form, &partition, &region)) {
    return InvalidArgument(
        "'{}' is no topic's ARN; write one such as arn:aws:sns:eu-west-1:123456789012:config",
        Excerpt(topic));
  }
  std::string origin = GetEnv("AWS_ENDPOINT_URL_SNS");
  if (origin.empty()) {
    return fmt::format("https://sns.{}.amazonaws.com{}", region,
                       partition == "aws-cn" ? ".cn" : "");
  }
  RETURN_IF_ERROR(WithContext(CheckSecureUrl(origin), "AWS_ENDPOINT_URL_SNS"));
  origin.erase(origin.find_last_not_of('/') + 1);
  return origin;
}

StatusOr<SnsInbox::News> SnsInbox::Receive(const std::string& topic, std::string_view body,
                                           Time now) {
  const JsonValue message = body.size() > kMaxSnsBytes ? JsonValue() : JsonValue::ParseObject(body);
  const std::string type = message["Type"].Text();
  if (type != "Notification" && type != "SubscriptionConfirmation" &&
      type != "UnsubscribeConfirmation") {
    return InvalidArgument("this is no message of SNS; turn raw message delivery off");
  }
  if (message["TopicArn"].Text() != topic) return Untrusted("it is of another topic");
  const std::optional<UnixTime> sent = ParseRfc3339(message["Timestamp"].Text());
  const auto now_seconds = std::chrono::floor<std::chrono::seconds>(now).time_since_epoch();
  if (!sent ||
      std::chrono::abs(now_seconds - std::chrono::seconds(sent->seconds)) > kLongestDelay) {
    return Untrusted("its time is over an hour from ours");
  }

  ASSIGN_OR_RETURN(const std::string origin, SnsOriginOf(topic));
  const std::string url = message["SigningCertURL"].Text();
  static const RE2 file(R"(/[\w-]+\.pem)");
  if (!url.starts_with(origin) || !RE2::FullMatch(url.substr(origin.size()), file)) {
    return Untrusted("its certificate is not from " + origin);
  }
  const std::string version = message["SignatureVersion"].Text();
  if (version != "1" && version != "2") return Untrusted("its SignatureVersion is not 1 or 2");
  ASSIGN_OR_RETURN(const std::string certificate, Certificate(url));
  if (!Verifies(certificate, version == "1" ? EVP_sha1() : EVP_sha256(),
                SignedText(message, type == "Notification"),
                FromBase64(message["Signature"].Text()).value_or(""))) {
    return Untrusted("its signature is wrong");
  }

  if (type == "Notification") return News::kNotification;
  if (type == "UnsubscribeConfirmation") return News::kUnsubscribed;
  const std::string confirmation = message["SubscribeURL"].Text();
  if (!confirmation.starts_with(origin + "/"))
    return Untrusted("its SubscribeURL is not at " + origin);
  RETURN_IF_ERROR(AskSns(confirmation).status());
  return News::kSubscribed;
}

StatusOr<std::string> SnsInbox::Certificate(const std::string& url) {
  // Anyone may post, so no more than one of the port's threads ever waits for this.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return Unavailable("another message is being verified; send this one again");
  if (url != last_url_) {
    ASSIGN_OR_RETURN(last_certificate_, AskSns(url));
    last_url_ = url;
  }
  return last_certificate_;
}

}  // namespace armada
