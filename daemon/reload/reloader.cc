#include "daemon/reload/reloader.h"

#include <utility>

#include "core/os/system.h"
#include "daemon/logging/logging.h"
#include "daemon/reload/config_url.h"

namespace armada {
namespace {

// After a source could not be reached, since whoever told us of a change will not tell us again.
constexpr Duration kSourceRetry = std::chrono::seconds(30);
constexpr Duration kSettlingTime = std::chrono::milliseconds(500);

}  // namespace

void Reloader::Configure(const ReloadSettings& settings) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(settings_, settings).interval != settings.interval) Stir();
}

void Reloader::Stop() {
  std::unique_lock lock(mutex_);
  stop_.request_stop();
  const std::jthread thread = std::move(thread_);
  lock.unlock();
}

void Reloader::ReloadSoon(bool even_if_unchanged) {
  const std::scoped_lock lock(mutex_);
  wanted_ = wanted_.value_or(false) || even_if_unchanged;
  Stir();
}

Status Reloader::trouble() {
  const std::scoped_lock lock(mutex_);
  return trouble_;
}

StatusOr<Reloader::Reply> Reloader::Reload(bool even_if_unchanged) {
  const std::scoped_lock reloading(reloading_);
  const StatusOr<Text> text = even_if_unchanged ? hooks_.read(stop_.get_token()) : ReadUnattended();
  StatusOr<Reply> reply = Reply();
  if (!text.ok()) {
    reply = text.status();
  } else if (even_if_unchanged || *text != in_force_) {
    reply = hooks_.adopt(*text);
  }
  if (reply.ok()) in_force_ = *text;

  const std::scoped_lock lock(mutex_);
  const bool is_news = std::exchange(trouble_, reply.status()) != reply.status();
  if (!reply.ok() && (is_news || even_if_unchanged) && !stop_.stop_requested()) {
    LogError("keeping the old configuration: {}", Message(reply.status()));
  }
  return reply;
}

// Nobody has said that the file is ready, and it may be half written.
StatusOr<Reloader::Text> Reloader::ReadUnattended() {
  ASSIGN_OR_RETURN(Text text, hooks_.read(stop_.get_token()));
  if (text == in_force_) return text;
  if (!text || HoldsNoSettings(*text)) {
    return InvalidArgument("it is empty or gone; write {{}} for the defaults");
  }
  std::this_thread::sleep_for(kSettlingTime);
  ASSIGN_OR_RETURN(const Text again, hooks_.read(stop_.get_token()));
  if (again != text) return Unavailable("it is still being written");
  return text;
}

HttpRoute Reloader::SnsRoute() {
  return {"POST", "/v1/config/sns", [this](const HttpRequest&, const Waker&) -> HttpAdmission {
            return HttpResponder([this](const std::string& body) { return OnSnsMessage(body); });
          }};
}

HttpResponse Reloader::OnSnsMessage(const std::string& body) {
  std::unique_lock lock(mutex_);
  const std::string topic = settings_.sns_topic;
  lock.unlock();
  if (topic.empty()) return HttpError(NotFound("no topic is set; set CONFIG_SNS_TOPIC_ARN"));
  const StatusOr<SnsInbox::News> news = inbox_.Receive(topic, body, Now());
  if (!news.ok()) return HttpError(news.status());
  if (*news == SnsInbox::News::kNotification) {
    ReloadSoon(/*even_if_unchanged=*/false);
  } else if (*news == SnsInbox::News::kSubscribed) {
    LogInfo("subscribed to {}", topic);
  } else {
    LogWarning("the subscription to {} has ended", topic);
  }
  return {.body = "{}"};
}

void Reloader::Stir() {
  stirred_ = true;
  changed_.notify_one();
  if (!thread_.joinable() && !stop_.stop_requested()) {
    thread_ = std::jthread([this](const std::stop_token& stop) { Loop(stop); });
  }
}

void Reloader::Loop(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    Duration rest = settings_.interval;
    if (absl::IsUnavailable(trouble_) && (rest == Duration::zero() || rest > kSourceRetry)) {
      rest = kSourceRetry;
    }
    const auto is_stirred = [&] { return stirred_; };
    const bool stirred = rest == Duration::zero() ? changed_.wait(lock, stop, is_stirred)
                                                  : changed_.wait_for(lock, stop, rest, is_stirred);
    stirred_ = false;
    if (stop.stop_requested() || (stirred && !wanted_)) continue;
    const bool even_if_unchanged = std::exchange(wanted_, std::nullopt).value_or(false);
    lock.unlock();
    Reload(even_if_unchanged).IgnoreError();
    lock.lock();
  }
}

}  // namespace armada
