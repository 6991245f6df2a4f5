#include "daemon/kubernetes/api/credentials.h"

#include <algorithm>
#include <atomic>

#include <absl/strings/escaping.h>

#include "core/api/codec/emit.h"
#include "core/api/codec/scalars.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/login/command_token.h"
#include "core/os/system.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFileInterval = 10s;
constexpr Duration kPluginPatience = 60s;
constexpr Duration kPluginRest = 1s;
constexpr Duration kRenewalMargin = 30s;

StatusOr<std::string> ReadPem(const KubeSecret& pem) {
  if (pem.file.empty()) return pem.text;
  ASSIGN_OR_RETURN(std::string text, ReadFile(pem.file));
  if (text.find("-----BEGIN") != std::string::npos) return text;
  return InvalidArgument("{} is not PEM", Printable(pem.file));
}

StatusOr<std::string> ReadToken(const KubeSecret& token) {
  if (!token.file.empty()) return ReadTokenFile(token.file);
  if (token.text.empty()) return "";
  ASSIGN_OR_RETURN(Token checked, MakeToken(token.text, Time()));
  return std::move(checked.access);
}

std::string ExecInfo(const KubeAccess& access, const std::string& authority) {
  std::string cluster;
  if (access.plugin->wants_cluster) {
    cluster = fmt::format(
        R"(,"cluster":{{"server":{},"tls-server-name":{},"insecure-skip-tls-verify":{},)"
        R"("certificate-authority-data":"{}","proxy-url":{}}})",
        JsonString(access.server), JsonString(access.tls_server_name), access.insecure,
        absl::Base64Escape(authority), JsonString(access.proxy_url));
  }
  return fmt::format(
      R"({{"kind":"ExecCredential","apiVersion":"{}","spec":{{"interactive":false{}}}}})",
      access.plugin->api_version, cluster);
}

// Returns when what it gave expires.
StatusOr<Time> RunPlugin(const KubeAccess& access, KubeCredential& credential,
                         const std::stop_token& stop) {
  const KubePlugin& plugin = *access.plugin;
  CommandLogin command{.argv = plugin.argv, .environment = plugin.environment};
  command.environment.emplace_back("KUBERNETES_EXEC_INFO", ExecInfo(access, credential.authority));
  std::atomic<bool> cancelled = false;
  const std::stop_callback cancel(stop, [&] { cancelled = true; });
  const StatusOr<std::string> output =
      CommandOutput(command, Patience(kPluginPatience, &cancelled));
  if (absl::IsInvalidArgument(output.status()) && !plugin.install_hint.empty()) {
    return InvalidArgument("{}; {}", Message(output.status()),
                           Excerpt(Trim(plugin.install_hint), 500));
  }
  RETURN_IF_ERROR(output.status());

  const YamlNode::Ptr json = ParseJsonObject(*output);
  const YamlNode* status = json->Find("status");
  if (status == nullptr || JsonText(*json, "kind") != "ExecCredential" ||
      JsonText(*json, "apiVersion") != plugin.api_version) {
    return Unauthenticated("it printed no ExecCredential of {}", plugin.api_version);
  }
  ASSIGN_OR_RETURN(credential.token, ReadToken({.text = JsonText(*status, "token")}));
  credential.certificate = JsonText(*status, "clientCertificateData");
  credential.key = JsonText(*status, "clientKeyData");
  if (credential.certificate.empty() != credential.key.empty() ||
      (credential.token.empty() && credential.key.empty())) {
    return Unauthenticated("it gave neither a token, nor a certificate with its key");
  }
  const std::string expiry = JsonText(*status, "expirationTimestamp");
  if (expiry.empty()) return Time::max();
  const std::optional<UnixTime> time = ParseRfc3339(expiry);
  if (!time) return Unauthenticated("its expirationTimestamp '{}' is no time", Excerpt(expiry));
  return Time(std::chrono::seconds(time->seconds));
}

}  // namespace

StatusOr<KubeCredentials::Ptr> KubeCredentials::Get(const std::stop_token& stop) {
  return GetUnless(nullptr, stop);
}

bool KubeCredentials::Replace(const Ptr& refused, const std::stop_token& stop) {
  const StatusOr<Ptr> next = GetUnless(refused, stop);
  return next.ok() && *next != refused;
}

StatusOr<KubeCredentials::Ptr> KubeCredentials::GetUnless(const Ptr& refused,
                                                          const std::stop_token& stop) {
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock_for(100ms)) {
    if (stop.stop_requested()) return Unavailable("the request was cancelled");
  }
  if (refused != nullptr && refused == current_) renew_at_ = expires_at_ = Time();
  if (Now() >= renew_at_ && Steady::now() >= rest_until_) {
    Status renewed = Renew(stop);
    if (stop.stop_requested() && !renewed.ok()) return Unavailable("the request was cancelled");
    if (!renewed.ok() && renewed != failure_ && current_ != nullptr) {
      LogWarning("cannot renew the credentials for Kubernetes: {}", Message(renewed));
    }
    failure_ = std::move(renewed);
    if (access_.plugin && (refused != nullptr || Now() >= renew_at_)) {
      rest_until_ = Steady::now() + kPluginRest;
    }
  }
  if (!failure_.ok() && Now() >= expires_at_) return failure_;
  return current_;
}

Status KubeCredentials::Renew(const std::stop_token& stop) {
  KubeCredential next;
  ASSIGN_OR_RETURN(next.authority, ReadPem(access_.authority));
  if (access_.plugin) {
    const StatusOr<Time> expiry = RunPlugin(access_, next, stop);
    RETURN_IF_ERROR(
        WithContext(expiry.status(), "the plugin " + Printable(access_.plugin->argv.front())));
    expires_at_ = *expiry;
    renew_at_ = *expiry - std::clamp((*expiry - Now()) / 2, Duration::zero(), kRenewalMargin);
  } else {
    ASSIGN_OR_RETURN(next.certificate, ReadPem(access_.certificate));
    ASSIGN_OR_RETURN(next.key, ReadPem(access_.key));
    ASSIGN_OR_RETURN(next.token, ReadToken(access_.token));
    expires_at_ = Time::max();
    renew_at_ = Now() + kFileInterval;
  }
  if (current_ == nullptr || next != *current_) {
    current_ = std::make_shared<const KubeCredential>(std::move(next));
  }
  return OkStatus();
}

}  // namespace armada
