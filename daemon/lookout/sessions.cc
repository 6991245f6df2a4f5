#include "daemon/lookout/sessions.h"

#include <algorithm>
#include <utility>

#include <absl/strings/escaping.h>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/tls/digest.h"

namespace armada {
namespace {

constexpr std::string_view kSessionPrefix = "Bearer armada_lookout_";
constexpr Duration kCodeLifetime = std::chrono::minutes(10);
constexpr Duration kSessionLifetime = std::chrono::days(7);
constexpr std::size_t kMostKept = 1000;

std::string NewSecret() { return absl::BytesToHexString(RandomBytes(20)); }

}  // namespace

LookoutSessions::LookoutSessions(std::string path) : path_(std::move(path)) {
  const std::string text = ReadFile(path_).value_or("");
  for (const std::string_view line : Split(text, '\n')) {
    const std::vector<std::string_view> words = Split(line, ' ');
    if (words.size() == 2) sessions_.emplace(words[0], FromMicros(ParseInt(words[1]).value_or(0)));
  }
}

std::string LookoutSessions::NewCode(std::optional<std::string> authorization) {
  std::string code = NewSecret();
  const std::scoped_lock lock(mutex_);
  if (codes_.size() >= kMostKept) {
    codes_.erase(std::ranges::min_element(codes_, {},
                                          [](const auto& entry) { return entry.second.expires; }));
  }
  codes_[Sha256Hex(code)] = {Now() + kCodeLifetime, std::move(authorization)};
  return code;
}

StatusOr<LookoutSessions::Grant> LookoutSessions::Redeem(std::string_view code) {
  const std::scoped_lock lock(mutex_);
  const Time now = Now();
  std::erase_if(codes_, [&](const auto& entry) { return entry.second.expires < now; });
  const auto found = codes_.extract(Sha256Hex(code));
  if (found.empty()) {
    return Unauthenticated("this link has been used, or is too old; run `armadactl lookout` again");
  }
  if (found.mapped().authorization) return Grant{*found.mapped().authorization};

  std::erase_if(sessions_, [&](const auto& entry) { return entry.second < now; });
  if (sessions_.size() >= kMostKept) {
    sessions_.erase(
        std::ranges::min_element(sessions_, {}, [](const auto& entry) { return entry.second; }));
  }
  Grant grant{std::string(kSessionPrefix) + NewSecret(), /*lasting=*/true};
  sessions_[Sha256Hex(grant.authorization)] = now + kSessionLifetime;
  Save().IgnoreError();  // On a full disk it lasts as long as the daemon.
  return grant;
}

StatusOr<bool> LookoutSessions::IsOwnUser(std::string_view authorization) {
  if (!authorization.starts_with(kSessionPrefix)) return false;
  const std::scoped_lock lock(mutex_);
  const auto found = sessions_.find(Sha256Hex(authorization));
  if (found != sessions_.end() && Now() < found->second) return true;
  return Unauthenticated("this sign-in has ended; run `armadactl lookout` again");
}

Status LookoutSessions::End(std::string_view authorization) {
  const std::scoped_lock lock(mutex_);
  return sessions_.erase(Sha256Hex(authorization)) > 0 ? Save() : OkStatus();
}

Status LookoutSessions::EndAll() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(codes_, [](const auto& entry) { return !entry.second.authorization; });
  sessions_.clear();
  return Save();
}

Status LookoutSessions::Save() {
  std::string text;
  for (const auto& [hash, expires] : sessions_)
    text += fmt::format("{} {}\n", hash, ToMicros(expires));
  return ReplaceFile(path_, text);
}

}  // namespace armada
