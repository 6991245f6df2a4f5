#include "daemon/auth/passwords.h"

#include <crypt.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "core/os/system.h"
#include "core/tls/digest.h"
#include "daemon/auth/secrets.h"

namespace armada {
namespace {

constexpr int kMaxBcryptCost = 14;
constexpr int kMaxShaRounds = 2'000'000;

bool FitsCrypt(const std::string& password) {
  return password.size() < CRYPT_MAX_PASSPHRASE_SIZE && password.find('\0') == std::string::npos;
}

std::optional<std::string> Crypt(const std::string& password, const char* setting) {
  const auto data = std::make_unique<crypt_data>();
  const char* hash = crypt_rn(password.c_str(), setting, data.get(), sizeof(crypt_data));
  return hash != nullptr ? std::optional<std::string>(hash) : std::nullopt;
}

// Each hash takes a core, and with yescrypt 16 MiB.
std::size_t HashesAtOnce() { return std::thread::hardware_concurrency() >= 4 ? 2 : 1; }

Status WrongPassword() {
  return Error(StatusCode::kUnauthenticated, "the user name or the password is wrong");
}

}  // namespace

StatusOr<std::string> HashPassword(const std::string& password) {
  if (password.empty() || !FitsCrypt(password)) {
    return InvalidArgument("a password has 1 to {} bytes, none of them NUL",
                           CRYPT_MAX_PASSPHRASE_SIZE - 1);
  }
  std::array<char, CRYPT_GENSALT_OUTPUT_SIZE> salt{};
  if (crypt_gensalt_rn("$y$", 0, nullptr, 0, salt.data(), salt.size()) != nullptr) {
    if (std::optional<std::string> hash = Crypt(password, salt.data())) return *std::move(hash);
  }
  return SystemError(errno, "cannot hash with yescrypt");
}

Status CheckPasswordHash(const std::string& hash) {
  static const RE2 kYescrypt(R"(\$y\$([./[:alnum:]]+)\$[./[:alnum:]]{1,86}\$[./[:alnum:]]{43})");
  static const RE2 kBcrypt(R"(\$2[aby]\$(0[4-9]|[1-3]\d)\$[./[:alnum:]]{53})");
  static const RE2 kSha256(R"(\$5\$(?:rounds=(\d{4,9})\$)?[^$]{1,16}\$[./[:alnum:]]{43})");
  static const RE2 kSha512(R"(\$6\$(?:rounds=(\d{4,9})\$)?[^$]{1,16}\$[./[:alnum:]]{86})");
  static const RE2 kYescryptUpTo128MiB("j[7-C][5T]");

  std::string cost;
  bool affordable = false;
  if (RE2::FullMatch(hash, kYescrypt, &cost)) {
    affordable = RE2::FullMatch(cost, kYescryptUpTo128MiB);
  } else if (RE2::FullMatch(hash, kBcrypt, &cost)) {
    affordable = std::stoi(cost) <= kMaxBcryptCost;
  } else if (RE2::FullMatch(hash, kSha256, &cost) || RE2::FullMatch(hash, kSha512, &cost)) {
    affordable = cost.empty() || std::stoi(cost) <= kMaxShaRounds;
  } else {
    return InvalidArgument(
        "this is not a whole yescrypt, bcrypt or SHA-crypt hash, and weaker kinds are refused; "
        "make one with `armadad hash-password`");
  }
  if (affordable) return OkStatus();
  return InvalidArgument(
      "this hash takes too long to check; make one with `armadad hash-password`");
}

PasswordChecker::PasswordChecker(std::vector<Account> accounts)
    : accounts_(std::move(accounts)),
      key_(RandomBytes(32)),
      room_(
          {.at_once = HashesAtOnce(),
           .places = 6,
           .turned_away = Unavailable("too many passwords are waiting to be checked; try again")}) {
  for (const Account& account : accounts_) decoy_key_ = Sha256(decoy_key_ + account.secret_hash);
}

// Hashes differ in cost. An unknown name costs what some account does, and always the same one.
const Account& PasswordChecker::DecoyFor(const std::string& name) const {
  return accounts_[std::hash<std::string>()(Sha256(decoy_key_ + name)) % accounts_.size()];
}

StatusOr<const Account*> PasswordChecker::Check(const std::string& name,
                                                const std::string& password) {
  if (!FitsCrypt(password)) return WrongPassword();
  const Account* account = &DecoyFor(name);
  for (const Account& candidate : accounts_) {
    if (candidate.name == name) account = &candidate;
  }
  const std::string party = Sha256(name);  // The name may be long.
  const std::string digest = Sha256(key_ + party + password);
  const auto remembered = [&] {
    const std::scoped_lock lock(mutex_);
    const auto entry = remembered_.find(account->name);
    return entry != remembered_.end() && SameSecret(entry->second, digest);
  };
  if (remembered()) return account;

  RETURN_IF_ERROR(room_.Run(party, remembered, [&] {
    const std::string hash = Crypt(password, account->secret_hash.c_str()).value_or("");
    if (!SameSecret(hash, account->secret_hash) || account->name != name) return WrongPassword();
    const std::scoped_lock lock(mutex_);
    remembered_[name] = digest;
    return OkStatus();
  }));
  return account;
}

}  // namespace armada
