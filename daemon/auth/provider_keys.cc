#include "daemon/auth/provider_keys.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/http/fetch.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using std::chrono::seconds;

constexpr seconds kFetchTimeout(5);
constexpr seconds kRest(5);  // Strangers can make up key ids, and must not set the provider's load.
constexpr seconds kRetryInterval(10);

std::string_view WithoutSlash(std::string_view url) {
  if (url.ends_with('/')) url.remove_suffix(1);
  return url;
}

StatusOr<JsonValue> FetchDocument(const std::string& url, const OpenIdSettings& settings,
                                  const std::atomic<bool>& cancelled) {
  RETURN_IF_ERROR(CheckSecureUrl(url));
  ASSIGN_OR_RETURN(const FetchReply reply, Fetch({.url = url,
                                                  .ca_file = settings.ca_file,
                                                  .timeout = kFetchTimeout,
                                                  .cancelled = &cancelled}));
  if (reply.status != 200) return Unavailable("{} answered HTTP {}", ShowUrl(url), reply.status);
  JsonValue document = JsonValue::ParseObject(reply.body);
  if (!document.present()) return Unavailable("{} did not answer with JSON", ShowUrl(url));
  return document;
}

StatusOr<ProviderKeys::Snapshot> FetchKeys(const OpenIdSettings& settings,
                                           const std::atomic<bool>& cancelled) {
  const std::string url =
      fmt::format("{}/.well-known/openid-configuration", WithoutSlash(settings.provider_url));
  ASSIGN_OR_RETURN(const JsonValue discovery, FetchDocument(url, settings, cancelled));
  std::string issuer = discovery["issuer"].Text();
  if (!IsSameProvider(issuer, settings.provider_url)) {
    return Unavailable("{} calls itself '{}'; auth.openIdAuth.providerUrl must be that name",
                       ShowUrl(settings.provider_url), ShowUrl(issuer));
  }
  const std::string keys_url = discovery["jwks_uri"].Text();
  if (keys_url.empty()) return Unavailable("{} gives no jwks_uri", ShowUrl(url));
  ASSIGN_OR_RETURN(const JsonValue document, FetchDocument(keys_url, settings, cancelled));
  if (!document["keys"].is_list()) return Unavailable("{} lists no keys", ShowUrl(keys_url));
  // An empty set is an answer too: the provider has withdrawn what we hold.
  ProviderKeys::Snapshot snapshot{std::move(issuer), KeySet::Read(document)};
  if (snapshot.keys.empty()) {
    snapshot.status = Unavailable("{} has no EC signing key, and no RSA one of 2048 bits or more",
                                  ShowUrl(keys_url));
  }
  return snapshot;
}

}  // namespace

bool IsSameProvider(std::string_view a, std::string_view b) {
  return WithoutSlash(a) == WithoutSlash(b);
}

ProviderKeys::ProviderKeys(OpenIdSettings settings)
    : settings_(std::move(settings)),
      snapshot_(std::make_shared<Snapshot>()),
      thread_([this] { KeepCurrent(); }) {}

ProviderKeys::~ProviderKeys() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

std::shared_ptr<const ProviderKeys::Snapshot> ProviderKeys::Get() {
  const std::scoped_lock lock(mutex_);
  return snapshot_;
}

Status ProviderKeys::Refresh(const Snapshot& seen) {
  std::unique_lock lock(mutex_);
  if (IsFreshLocked(seen)) return snapshot_->status;
  if (!fetching_) {
    wanted_ = fetching_ = true;
    rest_until_ = Clock::now() + kRest;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return snapshot_.get() != &seen; });
  return snapshot_->status;
}

bool ProviderKeys::IsFresh(const Snapshot& seen) {
  const std::scoped_lock lock(mutex_);
  return IsFreshLocked(seen);
}

bool ProviderKeys::IsFreshLocked(const Snapshot& seen) const {
  return snapshot_.get() != &seen || (!fetching_ && Clock::now() < rest_until_);
}

void ProviderKeys::RefreshSoon() {
  const std::scoped_lock lock(mutex_);
  wanted_ = fetching_ = true;
  changed_.notify_all();
}

void ProviderKeys::KeepCurrent() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    wanted_ = false;
    fetching_ = true;
    const std::shared_ptr<const Snapshot> last = snapshot_;
    lock.unlock();

    const StatusOr<Snapshot> fetched = FetchKeys(settings_, stopping_);
    if (stopping_) return;
    Snapshot next = fetched.value_or(Snapshot{last->issuer, last->keys, fetched.status()});
    const bool failed = !next.status.ok();
    if (failed) {
      next.status =
          Unavailable("the keys of the OpenID provider cannot be had: {}", Message(next.status));
    }
    if (failed && last->status.ok()) LogWarning("{}", Message(next.status));
    if (!failed && !last->status.ok()) LogInfo("the OpenID provider answers again");

    lock.lock();
    snapshot_ = std::make_shared<Snapshot>(std::move(next));
    fetching_ = wanted_;
    changed_.notify_all();
    const Duration interval = settings_.key_refresh_interval;
    changed_.wait_for(lock, failed ? std::min<Duration>(interval, kRetryInterval) : interval,
                      [this] { return wanted_ || stopping_; });
  }
}

}  // namespace armada
