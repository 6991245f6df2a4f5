#include "core/s3/access.h"

#include <algorithm>
#include <initializer_list>

#include <absl/strings/ascii.h>

#include "core/base/text.h"
#include "core/http/urls.h"
#include "core/os/system.h"

namespace armada {
namespace {

void FillFrom(std::string& value, std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (value.empty()) value = Trim(GetEnv(variable));
  }
}

// Amazon's certificates cover one label, so they do not cover a bucket with a dot in its name.
bool IsPathStyle(const S3Access& access) {
  return access.path_style.value_or(!access.endpoint.empty() ||
                                    access.bucket.find('.') != std::string::npos);
}

}  // namespace

std::string S3Access::Origin() const {
  std::string origin = endpoint;
  if (origin.empty()) {
    origin = fmt::format("https://s3.{}.amazonaws.com{}", region,
                         region.starts_with("cn-") ? ".cn" : "");
  }
  if (origin.ends_with('/')) origin.pop_back();
  if (!IsPathStyle(*this)) origin.insert(origin.find("//") + 2, bucket + ".");
  return origin;
}

std::string S3Access::Root() const { return IsPathStyle(*this) ? "/" + bucket + "/" : "/"; }

void FillFromEnvironment(S3Access& access) {
  FillFrom(access.endpoint, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  FillFrom(access.region, {"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (access.region.empty()) access.region = "us-east-1";
  FillFrom(access.ca_file, {"AWS_CA_BUNDLE"});
  if (!access.key_id.empty() || !access.secret.empty()) return;
  FillFrom(access.key_id, {"AWS_ACCESS_KEY_ID"});
  FillFrom(access.secret, {"AWS_SECRET_ACCESS_KEY"});
  FillFrom(access.session_token, {"AWS_SESSION_TOKEN"});
}

Status CheckBucketName(std::string_view name) {
  constexpr std::size_t kLongest = 63;
  if (name.size() >= 3 && name.size() <= kLongest && absl::ascii_isalnum(name.front()) &&
      absl::ascii_isalnum(name.back()) &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string_view::npos) {
    return OkStatus();
  }
  return InvalidArgument(
      "'{}' is not a bucket's name; write 3 to 63 small letters, digits, dots and dashes, with no "
      "s3:// and no path",
      Excerpt(name));
}

Status CheckS3Endpoint(std::string_view url) {
  RETURN_IF_ERROR(CheckUrl(url));
  const std::size_t path = url.find_first_of("/?#", url.find("//") + 2);
  if (path == std::string_view::npos || url.substr(path) == "/") return OkStatus();
  return InvalidArgument("{} has a path or a query; end it with the host or the port",
                         ShowUrl(url));
}

Status CheckS3Region(std::string_view region) {
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (std::ranges::all_of(region, fits)) return OkStatus();
  return InvalidArgument("'{}' is not a region; write one such as eu-west-1", Excerpt(region));
}

}  // namespace armada
