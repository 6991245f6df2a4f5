#include "core/login/token_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <absl/strings/escaping.h>

#include "core/api/codec/emit.h"
#include "core/base/text.h"
#include "core/tls/digest.h"

namespace armada {
namespace {

constexpr std::size_t kNameBytes = 16;
constexpr std::size_t kMaxFileBytes = 1U << 20U;
constexpr auto kLockPoll = std::chrono::milliseconds(10);
constexpr auto kQuietWait = std::chrono::seconds(2);

// No secret goes in, since the name can be listed.
std::string NameOf(const OpenIdLogin& login) {
  std::vector<std::string> scopes = login.scopes;
  std::ranges::sort(scopes);
  const std::string identity = EncodeForm({{"provider", login.provider_url},
                                           {"client", login.client_id},
                                           {"grant", std::to_string(static_cast<int>(login.grant))},
                                           {"user", login.username},
                                           {"scopes", Join(scopes, " ")},
                                           {"extra", EncodeForm(login.extra_parameters)}});
  return absl::BytesToHexString(Sha256(identity).substr(0, kNameBytes));
}

Time ReadTime(const YamlNode& fields, std::string_view key) {
  return FromMicros(ParseInt(JsonText(fields, key)).value_or(0));
}

}  // namespace

TokenCache::TokenCache(std::string folder, const OpenIdLogin& login)
    : folder_(std::move(folder)), stem_(folder_ + "/" + NameOf(login)) {}

std::optional<Token> TokenCache::Load() const {
  const StatusOr<Fd> file = OpenFile(stem_ + ".json", O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat info{};
  if (!file.ok() || fstat(file->get(), &info) != 0 || info.st_uid != geteuid()) return {};
  const YamlNode::Ptr fields =
      ParseJsonObject(ReadAll(file->get(), stem_, kMaxFileBytes).value_or(""));
  StatusOr<Token> token = MakeToken(JsonText(*fields, "accessToken"), Time());
  if (!token.ok()) return {};
  token->refresh = JsonText(*fields, "refreshToken");
  token->renew_at = ReadTime(*fields, "renewAtMicros");
  token->expires_at = ReadTime(*fields, "expiresAtMicros");
  return *std::move(token);
}

StatusOr<Fd> TokenCache::Lock(const LoginHost& host) const {
  RETURN_IF_ERROR(MakeFolders(folder_));
  struct stat info{};
  if (lstat(folder_.c_str(), &info) != 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid() ||
      ((info.st_mode & 0077U) != 0 && chmod(folder_.c_str(), 0700) != 0)) {
    return FailedPrecondition("{} is not a folder of this user's own", Printable(folder_));
  }
  ASSIGN_OR_RETURN(Fd lock, OpenFile(stem_ + ".lock", O_RDWR | O_CREAT | O_NOFOLLOW));

  const Patience patience(kLoginPatience + std::chrono::minutes(1), host.cancelled);
  const Patience quiet(kQuietWait, nullptr);
  for (bool told = false; flock(lock.get(), LOCK_EX | LOCK_NB) != 0;) {
    if (errno != EWOULDBLOCK) {
      const int error = errno;
      return FailedPrecondition("{}", Message(SystemError(error, "cannot lock the token cache")));
    }
    if (quiet.spent() && !std::exchange(told, true)) {
      host.warn("waiting for another command that is logging in; finish or end that one");
    }
    if (!patience.Sleep(kLockPoll)) return Unavailable("another command is still logging in");
  }
  return lock;
}

Status TokenCache::Store(const Token& token) const {
  return ReplaceFile(
      stem_ + ".json",
      fmt::format(
          R"({{"accessToken":{},"refreshToken":{},"renewAtMicros":{},"expiresAtMicros":{}}})",
          JsonString(token.access), JsonString(token.refresh), ToMicros(token.renew_at),
          ToMicros(token.expires_at)));
}

Status TokenCache::Remove() const {
  const std::string path = stem_ + ".json";
  if (unlink(path.c_str()) == 0 || errno == ENOENT) return OkStatus();
  const int error = errno;
  return SystemError(error, "cannot remove " + Printable(path));
}

}  // namespace armada
