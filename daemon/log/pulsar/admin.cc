#include "daemon/log/pulsar/admin.h"

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "core/base/text.h"
#include "core/http/fetch.h"
#include "daemon/log/pulsar/client.h"
#include "daemon/log/pulsar/entries.pb.h"

namespace armada::pulsar {
namespace {

constexpr std::string_view kPersistent = "persistent://";
constexpr int kMaxRedirects = 5;

bool IsPlainName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  });
}

Status CheckAdminUrl(std::string_view url, const LogSettings& settings) {
  return WithContext(settings.token_file.empty() ? CheckUrl(url) : CheckSecureUrl(url),
                     "log.adminUrl");
}

Status ExplainReply(const FetchRequest& request, const FetchReply& reply) {
  const std::string reason = JsonValue::ParseObject(reply.body)["reason"].Text();
  const std::string text =
      fmt::format("Pulsar answers {} {} with {}{}{}", request.method, ShowUrl(request.url),
                  reply.status, reason.empty() ? "" : ": ", Excerpt(reason, 200));
  switch (reply.status) {
    case 401:
    case 403:
      return Error(StatusCode::kPermissionDenied,
                   "{}; put a token of the tenant's admin in log.tokenPath", text);
    case 404:
      return NotFound("{}", text);
    case 409:
      return Error(StatusCode::kAlreadyExists, "{}", text);
    case 400:
    case 405:
      return FailedPrecondition("{}", text);
    default:
      return Unavailable("{}", text);
  }
}

Status UnlessItExists(const Status& status) {
  return absl::IsAlreadyExists(status) ? OkStatus() : status;
}

}  // namespace

std::optional<Place> PlaceOf(const std::string& message_id) {
  MessageId id;
  if (message_id.empty() || !id.ParseFromString(message_id)) return std::nullopt;
  return Place{id.ledger(), id.entry()};
}

StatusOr<Admin> Admin::Make(const LogSettings& settings, const std::atomic<bool>& abandoned) {
  std::vector<std::string_view> names;
  if (settings.topic.starts_with(kPersistent)) {
    names = Split(std::string_view(settings.topic).substr(kPersistent.size()), '/');
  }
  if (names.size() != 3 || !std::ranges::all_of(names, IsPlainName) ||
      names[2].find("-partition-") != std::string_view::npos) {
    return InvalidArgument(
        "log.topic is '{}'; write it as persistent://TENANT/NAMESPACE/NAME, in letters, digits and "
        "-_. and without '-partition-'",
        Excerpt(settings.topic, 200));
  }
  if (settings.admin_url.empty()) {
    return InvalidArgument(
        "a log in Pulsar needs its admin API; set log.adminUrl, such as http://HOST:8080");
  }
  RETURN_IF_ERROR(CheckAdminUrl(settings.admin_url, settings));
  Admin admin(settings, abandoned);
  admin.space_ = fmt::format("{}/{}", names[0], names[1]);
  admin.log_topic_ = names[2];
  return admin;
}

std::string Admin::FullName(std::string_view topic) const {
  return fmt::format("{}{}/{}", kPersistent, space_, topic);
}

StatusOr<JsonValue> Admin::Call(std::string_view method, std::string_view path,
                                std::optional<std::string> body, Duration at_most) const {
  std::string_view root = settings_->admin_url;
  if (root.ends_with('/')) root.remove_suffix(1);
  FetchRequest request{.url = fmt::format("{}/admin/v2/{}", root, path),
                       .headers = {{"Content-Type", "application/json"}},
                       .body = std::move(body),
                       .method = std::string(method),
                       .ca_file = settings_->ca_file,
                       .timeout = std::chrono::ceil<std::chrono::milliseconds>(at_most),
                       .max_body_bytes = 64U << 20U,
                       .cancelled = abandoned_};
  if (!settings_->token_file.empty()) {
    ASSIGN_OR_RETURN(const std::string token, ReadToken(settings_->token_file));
    request.headers.emplace_back("Authorization", "Bearer " + token);
  }
  // A broker sends a call about a topic on to the broker that owns it.
  for (int redirects = 0;; ++redirects) {
    ASSIGN_OR_RETURN(const FetchReply reply, Fetch(request));
    if (reply.status / 100 == 2) {
      return JsonValue::ParseObject(fmt::format(R"({{"reply":{}}})", reply.body))["reply"];
    }
    if (reply.location.empty() || redirects == kMaxRedirects) return ExplainReply(request, reply);
    RETURN_IF_ERROR(CheckAdminUrl(reply.location, *settings_));
    request.url = reply.location;
  }
}

StatusOr<JsonValue> Admin::CallTopic(std::string_view method, std::string_view topic,
                                     std::string_view rest, std::optional<std::string> body,
                                     Duration at_most) const {
  return Call(method, fmt::format("persistent/{}/{}{}", space_, topic, rest), std::move(body),
              at_most);
}

Status Admin::EnsureTopic(std::string_view topic) const {
  Status made = CallTopic("PUT", topic, "", "{}").status();
  if (absl::IsNotFound(made)) {
    return FailedPrecondition("{}; check log.adminUrl, or run: pulsar-admin namespaces create {}",
                              Message(made), space_);
  }
  if (!absl::IsAlreadyExists(made)) return made;
  ASSIGN_OR_RETURN(const JsonValue layout, CallTopic("GET", topic, "/partitions"));
  if (layout["partitions"].Number().value_or(0) == 0) return OkStatus();
  return FailedPrecondition(
      "{0} is partitioned, and the event log needs one order; name another in log.topic, or, if it "
      "holds nothing of value, run: pulsar-admin topics delete-partitioned-topic {0}",
      FullName(topic));
}

Status Admin::Keep(std::string_view topic) const {
  return UnlessItExists(CallTopic("PUT", topic, fmt::format("/subscription/{}", kKeeper),
                                  R"({"ledgerId":-1,"entryId":-1})")
                            .status());
}

Status Admin::KeepFrom(std::string_view topic, const std::string& message_id) const {
  const std::optional<Place> place = PlaceOf(message_id);
  if (!place) return OkStatus();
  return CallTopic("POST", topic, fmt::format("/subscription/{}/resetcursor", kKeeper),
                   fmt::format(R"({{"ledgerId":{},"entryId":{}}})", place->ledger, place->entry))
      .status();
}

std::optional<Place> Admin::FindLastMessage(std::string_view topic) const {
  const JsonValue id =
      CallTopic("GET", topic, "/lastMessageId", {}, std::chrono::seconds(1)).value_or(JsonValue());
  const double ledger = id["ledgerId"].Number().value_or(-1);
  const double entry = id["entryId"].Number().value_or(-1);
  if (std::min(ledger, entry) < 0 || std::max(ledger, entry) >= 0x1p53) return std::nullopt;
  return Place{static_cast<std::uint64_t>(ledger), static_cast<std::uint64_t>(entry)};
}

}  // namespace armada::pulsar
