#include "core/s3/signature.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <ctime>

#include <absl/strings/escaping.h>

#include "core/base/text.h"
#include "core/tls/digest.h"

namespace armada {
namespace {

using DigestBuffer = std::array<unsigned char, EVP_MAX_MD_SIZE>;

std::string DigestWith(const EVP_MD* kind, std::string_view data) {
  DigestBuffer digest{};
  unsigned size = 0;
  EVP_Digest(data.data(), data.size(), digest.data(), &size, kind, nullptr);
  return {digest.begin(), digest.begin() + size};
}

std::string HmacSha256(const std::string& key, std::string_view data) {
  DigestBuffer digest{};
  unsigned size = 0;
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(data.data()), data.size(), digest.data(), &size);
  return {digest.begin(), digest.begin() + size};
}

// As in 20240131T235959Z.
std::string StampOf(Time time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", &parts)};
}

std::string EncodeKey(std::string_view key) {
  std::vector<std::string> steps;
  for (const std::string_view step : Split(key, '/')) steps.push_back(PercentEncode(step));
  return Join(steps, "/");
}

}  // namespace

SignedRequest SignS3Request(const S3Access& access, const S3Request& request, Time now) {
  const std::string origin = access.Origin();
  const std::string path = access.Root() + EncodeKey(request.key);
  NamedValues fields = request.query;
  std::ranges::sort(fields);
  const std::string query = EncodeForm(fields);
  const std::string stamp = StampOf(now);
  const std::string body_digest = Sha256Hex(request.body);

  NamedValues headers = request.headers;
  headers.emplace_back("host", origin.substr(origin.find("//") + 2));
  headers.emplace_back("x-amz-content-sha256", body_digest);
  headers.emplace_back("x-amz-date", stamp);
  if (!access.session_token.empty()) {
    headers.emplace_back("x-amz-security-token", access.session_token);
  }
  std::ranges::sort(headers);
  SignedRequest result{.url = origin + path + (query.empty() ? "" : "?") + query};
  std::vector<std::string> names;
  std::string listed;
  for (const auto& [name, value] : headers) {
    names.push_back(name);
    listed += fmt::format("{}:{}\n", name, value);
    result.header_lines.push_back(fmt::format("{}: {}", name, value));
  }
  const std::string signed_names = Join(names, ";");
  const std::string canonical = fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, path, query,
                                            listed, signed_names, body_digest);

  const std::string scope = fmt::format("{}/{}/s3/aws4_request", stamp.substr(0, 8), access.region);
  std::string key = "AWS4" + access.secret;
  for (const std::string_view step : Split(scope, '/')) key = HmacSha256(key, step);
  const std::string signature = absl::BytesToHexString(HmacSha256(
      key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", stamp, scope, Sha256Hex(canonical))));
  result.header_lines.push_back(fmt::format(
      "authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
      access.key_id, scope, signed_names, signature));
  return result;
}

std::string ContentMd5(std::string_view body) {
  return absl::Base64Escape(DigestWith(EVP_md5(), body));
}

}  // namespace armada
