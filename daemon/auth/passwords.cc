#include "daemon/auth/passwords.h"

#include <crypt.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "daemon/auth/secrets.h"

namespace armada {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxHashing = 2;  // Each takes a core, and with yescrypt 16 MiB.
// Each holds one of the server's threads. It applies only for a while after a wrong password, so
// that a crowd with right ones is never turned away, as after a restart.
constexpr int kMaxWaiting = 8;
constexpr std::chrono::seconds kWariness(2);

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
  static const RE2 kYescrypt(R"(\$y\$([./\w]+)\$[./\w]{1,86}\$[./\w]{43})");
  static const RE2 kBcrypt(R"(\$2[aby]\$(0[4-9]|[1-3]\d)\$[./\w]{53})");
  static const RE2 kSha256(R"(\$5\$(?:rounds=(\d{4,9})\$)?[^$]{1,16}\$[./\w]{43})");
  static const RE2 kSha512(R"(\$6\$(?:rounds=(\d{4,9})\$)?[^$]{1,16}\$[./\w]{86})");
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
    : accounts_(std::move(accounts)), key_(RandomBytes(32)) {}

StatusOr<const Account*> PasswordChecker::Check(const std::string& name,
                                                const std::string& password) {
  if (!FitsCrypt(password)) return WrongPassword();
  const auto found = std::ranges::find(accounts_, name, &Account::name);
  // An unknown name costs what some account does, and always the same one.
  const std::size_t decoy = std::hash<std::string>()(Sha256(key_ + name)) % accounts_.size();
  const Account& account = found != accounts_.end() ? *found : accounts_[decoy];
  const std::string digest = Sha256(key_ + password);
  const auto remembered = [&] {
    const auto entry = remembered_.find(name);
    return entry != remembered_.end() && SameSecret(entry->second, digest);
  };

  std::unique_lock lock(mutex_);
  if (remembered()) return &account;
  if (waiting_ >= kMaxWaiting && Clock::now() < wary_until_) {
    return Unavailable("too many passwords are waiting to be checked; try again");
  }
  ++waiting_;
  hashed_.wait(lock, [&] { return remembered() || hashing_ < kMaxHashing; });
  --waiting_;
  if (remembered()) return &account;

  ++hashing_;
  lock.unlock();
  const std::string hash = Crypt(password, account.secret_hash.c_str()).value_or("");
  const bool right = SameSecret(hash, account.secret_hash) && found != accounts_.end();
  lock.lock();
  --hashing_;
  hashed_.notify_all();
  if (!right) {
    wary_until_ = Clock::now() + kWariness;
    return WrongPassword();
  }
  remembered_[name] = digest;
  return &account;
}

}  // namespace armada
