#include "daemon/reload/config_url.h"

#include <re2/re2.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <utility>
#include <vector>

#include "core/api/codec/yaml.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/git/programs.h"
#include "core/http/fetch.h"
#include "core/os/home.h"
#include "core/s3/client.h"
#include "core/spec/workspace.h"

namespace armada {
namespace {

constexpr auto kFetchPatience = std::chrono::seconds(30);

StatusOr<std::string> FetchOverHttp(const std::string& url, const std::stop_token& stop) {
  std::atomic<bool> cancelled = false;
  const std::stop_callback on_stop(stop, [&] { cancelled = true; });
  ASSIGN_OR_RETURN(FetchReply reply, Fetch({.url = url,
                                            .timeout = kFetchPatience,
                                            .max_body_bytes = kMaxConfigBytes,
                                            .cancelled = &cancelled}));
  if (reply.status == 200) return std::move(reply.body);
  const bool may_pass = reply.status >= 500 || reply.status == 429;
  return Error(may_pass ? StatusCode::kUnavailable : StatusCode::kInvalidArgument,
               "its server answers {}; check the URL", reply.status);
}

StatusOr<std::string> FetchFromS3(std::string_view place) {
  const std::size_t slash = place.find('/');
  if (slash == std::string_view::npos || slash + 1 == place.size()) {
    return InvalidArgument("it names no object; write s3://BUCKET/KEY");
  }
  S3Access access{.bucket = std::string(place.substr(0, slash))};
  FillFromEnvironment(access);
  RETURN_IF_ERROR(CheckBucketName(access.bucket));
  RETURN_IF_ERROR(CheckS3Region(access.region));
  if (!access.endpoint.empty()) RETURN_IF_ERROR(CheckS3Endpoint(access.endpoint));
  if (access.key_id.empty() || access.secret.empty()) {
    return InvalidArgument("there is no key; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  return S3Client(std::move(access))
      .Get(std::string(place.substr(slash + 1)), 0, kMaxConfigBytes + 1);
}

// With the program git, and so with the keys and helpers of the daemon's user.
StatusOr<std::string> FetchFromGit(std::string_view place, const std::stop_token& stop) {
  const std::size_t hash = place.find('#');
  const std::string path =
      (std::filesystem::path("/") /
       (hash == std::string_view::npos ? "config.yaml" : place.substr(hash + 1)))
          .lexically_normal()
          .relative_path();
  ASSIGN_OR_RETURN(const GitAddress address, ParseGitAddress(place.substr(0, hash)));
  ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
  const auto deadline = std::chrono::steady_clock::now() + kFetchPatience;
  const auto run = [&](std::vector<std::string> words, StatusCode fault) -> StatusOr<std::string> {
    // So that a helper which outlives git gives up too.
    words.insert(words.begin(), {"-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=30", "-c",
                                 "maintenance.auto=false", "--git-dir=."});
    ASSIGN_OR_RETURN(GitResult result, RunGit(folder.path(), words, [&] {
                       return stop.stop_requested() || std::chrono::steady_clock::now() > deadline;
                     }));
    if (result.exit_code == 0) return std::move(result.output);
    static const RE2 credentials("://[^/@ ]*@");
    RE2::GlobalReplace(&result.complaint, credentials, "://");
    return Error(fault, "{}", result.complaint);
  };
  RETURN_IF_ERROR(
      run({"init", "--quiet", "--bare", "--template="}, StatusCode::kInternal).status());
  const auto fetch = [&](const char* depth) {
    return run({"fetch", "--quiet", "--no-tags", depth, "--", address.url, address.ref},
               StatusCode::kUnavailable);
  };
  // Not every server gives out a commit without its history.
  if (!fetch("--depth=1").ok()) RETURN_IF_ERROR(fetch("--no-recurse-submodules").status());
  return run({"cat-file", "blob", "FETCH_HEAD:" + path}, StatusCode::kInvalidArgument);
}

StatusOr<std::string> FetchByScheme(const std::string& url, const std::stop_token& stop) {
  const std::size_t colon = url.find("://");
  const std::string scheme = Lower(url.substr(0, colon));
  const std::string rest = url.substr(colon + 3);
  if (scheme == "file" && rest.starts_with('/')) return ReadFile(rest, kMaxConfigBytes);
  if (scheme == "http" || scheme == "https") return FetchOverHttp(url, stop);
  if (scheme == "s3") return FetchFromS3(rest);
  if (scheme == "git") return FetchFromGit(url, stop);
  if (scheme.starts_with("git+")) return FetchFromGit(url.substr(4), stop);
  return InvalidArgument(
      "this kind of URL cannot be read; write file:///PATH, https://HOST/PATH, s3://BUCKET/KEY or "
      "git+https://REPOSITORY@REF#PATH");
}

}  // namespace

bool HoldsNoSettings(const std::string& text) {
  const StatusOr<YamlNode::Ptr> root = ParseYaml(text, "");
  return root.ok() && (*root)->kind == YamlNode::Kind::kNull;
}

bool IsExposedConfigUrl(std::string_view url) {
  static const RE2 plain("(?i)^(?:git|(?:git\\+)?http)://(?:[^/]*@)?([^/?#]*)");
  std::string host;
  return RE2::PartialMatch(std::string(url), plain, &host) && !IsLoopbackUrl("http://" + host);
}

std::string ShowConfigUrl(std::string_view url) {
  return Printable(WithoutCredentials(url.substr(0, url.find('?'))));
}

StatusOr<std::string> FetchConfig(const std::string& url, const std::stop_token& stop) {
  StatusOr<std::string> text = FetchByScheme(url, stop);
  if (text.ok() && text->size() > kMaxConfigBytes) {
    text = InvalidArgument("it has over {}; check the URL", HumanBytes(kMaxConfigBytes));
  }
  // More likely a slip of whoever serves it than a wish for the defaults.
  if (text.ok() && HoldsNoSettings(*text))
    text = InvalidArgument("it is empty; write {{}} for the defaults");
  if (text.ok()) return text;
  return Error(
      absl::IsUnavailable(text.status()) ? StatusCode::kUnavailable : StatusCode::kInvalidArgument,
      "cannot read the configuration at {}: {}", ShowConfigUrl(url), Message(text.status()));
}

}  // namespace armada
