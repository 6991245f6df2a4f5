#include "daemon/log/pulsar/client.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <functional>
#include <mutex>
#include <set>
#include <utility>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/http/urls.h"
#include "daemon/log/pulsar/libpulsar.h"
#include "daemon/logging/logging.h"

namespace armada::pulsar {
namespace {

constexpr Duration kClosePatience = std::chrono::milliseconds(500);

const Libpulsar& Api() { return *LoadLibpulsar(); }

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

Status Explain(pulsar_result result, std::string_view topic) {
  const std::string_view name = Api().result_str(result);
  switch (result) {
    case pulsar_result_Ok:
      return OkStatus();
    case pulsar_result_ProducerBusy:
    case pulsar_result_ProducerFenced:
      return Error(StatusCode::kAborted, "another replica writes to {}", topic);
    case pulsar_result_AuthenticationError:
    case pulsar_result_AuthorizationError:
      return Error(StatusCode::kPermissionDenied,
                   "Pulsar denies the use of {} ({}); put a token of its tenant's admin in "
                   "log.tokenPath",
                   topic, name);
    case pulsar_result_MessageTooBig:
      return FailedPrecondition(
          "Pulsar refuses a message to {} as too large; raise maxMessageSize to 1 MiB or more",
          topic);
    case pulsar_result_ProducerBlockedQuotaExceededError:
    case pulsar_result_ProducerBlockedQuotaExceededException:
      return Unavailable("{} has reached its backlog quota; remove the quota", topic);
    default:
      return Unavailable("cannot use {} at Pulsar: {}", topic, name);
  }
}

// The outcome of a call that answers on one of the library's threads, perhaps after we have left.
template <typename Value>
class Answer {
 public:
  // For the library to hand to Give.
  void* Ticket() const { return new std::shared_ptr<Box>(box_); }

  // A value that nobody waits for is destroyed.
  static void Give(void* ticket, pulsar_result result, Value value) {
    const std::unique_ptr<std::shared_ptr<Box>> box(static_cast<std::shared_ptr<Box>*>(ticket));
    const std::scoped_lock lock((*box)->mutex);
    (*box)->result = result;
    (*box)->value = std::move(value);
    (*box)->given.notify_all();
  }

  std::pair<pulsar_result, Value> Await(Duration at_most, const std::atomic<bool>& abandoned) {
    const Clock::time_point deadline = Clock::now() + at_most;
    std::unique_lock lock(box_->mutex);
    while (!box_->result && !abandoned && Clock::now() < deadline) {
      box_->given.wait_for(lock, kGlance);
    }
    return {box_->result.value_or(pulsar_result_Timeout), std::move(box_->value)};
  }

 private:
  struct Box {
    std::mutex mutex;
    std::condition_variable given;
    std::optional<pulsar_result> result;
    Value value{};
  };

  std::shared_ptr<Box> box_ = std::make_shared<Box>();
};

void IgnoreResult(pulsar_result /*result*/, void* /*context*/) {}

// Returns whether it was closed in time.
template <typename Object>
bool CloseAndWait(void (*close)(Object*, pulsar_close_callback, void*), Object* object) {
  Answer<bool> answer;
  close(
      object, [](pulsar_result result, void* ticket) { Answer<bool>::Give(ticket, result, true); },
      answer.Ticket());
  return answer.Await(kClosePatience, false).second;
}

class LibraryReader final : public TopicReader {
 public:
  explicit LibraryReader(pulsar_reader_t* reader) : reader_(reader, Api().reader_free) {}
  ~LibraryReader() override { Api().reader_close_async(reader_.get(), IgnoreResult, nullptr); }

  void set_topic(const std::string& topic) { topic_ = topic; }

  StatusOr<std::optional<Received>> Next(Duration at_most) override {
    pulsar_message_t* next = nullptr;
    const auto millis = std::chrono::ceil<std::chrono::milliseconds>(at_most).count();
    const pulsar_result result =
        Api().reader_read_next_with_timeout(reader_.get(), &next, static_cast<int>(millis));
    if (result == pulsar_result_Timeout) {
      RETURN_IF_ERROR(CheckConnected());
      return std::nullopt;
    }
    RETURN_IF_ERROR(Explain(result, topic_));
    const Owned<pulsar_message_t> message(next, Api().message_free);
    const Owned<pulsar_message_id_t> id(Api().message_get_message_id(next), Api().message_id_free);
    int size = 0;
    const Owned<void> bytes(Api().message_id_serialize(id.get(), &size), std::free);
    return Received{
        {static_cast<const char*>(bytes.get()), static_cast<std::size_t>(size)},
        {static_cast<const char*>(Api().message_get_data(next)), Api().message_get_length(next)}};
  }

  StatusOr<bool> HasMore() override {
    RETURN_IF_ERROR(CheckConnected());
    int more = 0;
    RETURN_IF_ERROR(Explain(Api().reader_has_message_available(reader_.get(), &more), topic_));
    return more != 0;
  }

 private:
  Status CheckConnected() const {
    if (Api().reader_is_connected(reader_.get()) != 0) return OkStatus();
    return Explain(pulsar_result_NotConnected, topic_);
  }

  const Owned<pulsar_reader_t> reader_;
  std::string topic_;
};

class LibraryProducer final : public Producer {
 public:
  explicit LibraryProducer(pulsar_producer_t* producer)
      : producer_(producer, Api().producer_free) {}
  ~LibraryProducer() override {
    if (!closed_) Api().producer_close_async(producer_.get(), IgnoreResult, nullptr);
  }

  void set_topic(const std::string& topic) { topic_ = topic; }

  void Send(std::string_view body) override {
    const Owned<pulsar_message_t> message(Api().message_create(), Api().message_free);
    Api().message_set_content(message.get(), body.data(), body.size());
    Api().producer_send_async(producer_.get(), message.get(), OnSent,
                              new std::shared_ptr<Tally>(tally_));
  }

  std::uint64_t acknowledged() const override { return tally_->acknowledged; }

  Status Health() const override {
    RETURN_IF_ERROR(Explain(tally_->refusal, topic_));
    if (Api().producer_is_connected(producer_.get()) != 0) return OkStatus();
    return Explain(pulsar_result_NotConnected, topic_);
  }

  void Close() override {
    if (!closed_.exchange(true)) CloseAndWait(Api().producer_close_async, producer_.get());
  }

 private:
  struct Tally {
    std::atomic<std::uint64_t> acknowledged = 0;
    std::atomic<pulsar_result> refusal = pulsar_result_Ok;
  };

  static void OnSent(pulsar_result result, pulsar_message_id_t* id, void* context) {
    const std::unique_ptr<std::shared_ptr<Tally>> tally(
        static_cast<std::shared_ptr<Tally>*>(context));
    if (result == pulsar_result_Ok) {
      Api().message_id_free(id);
      ++(*tally)->acknowledged;
    } else {
      (*tally)->refusal = result;
    }
  }

  const Owned<pulsar_producer_t> producer_;
  const std::shared_ptr<Tally> tally_ = std::make_shared<Tally>();
  std::atomic<bool> closed_ = false;
  std::string topic_;
};

class LibraryClient final : public Client {
 public:
  LibraryClient(pulsar_client_t* client, Duration patience, const std::atomic<bool>& abandoned)
      : client_(client), patience_(patience), abandoned_(abandoned) {}
  ~LibraryClient() override {
    // If its threads are still at work, it is safer left to them.
    if (CloseAndWait(Api().client_close_async, client_)) Api().client_free(client_);
  }

  StatusOr<std::unique_ptr<TopicReader>> Read(const std::string& topic, std::string_view after,
                                              int ahead) override {
    RETURN_IF_ERROR(CheckWanted());
    Owned<pulsar_message_id_t> id(nullptr, Api().message_id_free);
    const pulsar_message_id_t* start = Api().message_id_earliest();
    if (after == kLatest) {
      start = Api().message_id_latest();
    } else if (after != kEarliest) {
      try {
        id.reset(Api().message_id_deserialize(after.data(), after.size()));
      } catch (const std::exception&) {
        return Error(StatusCode::kDataLoss, "a message id in the event log is damaged");
      }
      start = id.get();
    }
    const Owned<pulsar_reader_configuration_t> options(Api().reader_configuration_create(),
                                                       Api().reader_configuration_free);
    Api().reader_configuration_set_receiver_queue_size(options.get(), ahead);
    Answer<std::unique_ptr<LibraryReader>> answer;
    Api().client_create_reader_async(client_, topic.c_str(), start, options.get(),
                                     OnMade<LibraryReader>, answer.Ticket());
    return Finish(answer, topic);
  }

  StatusOr<std::unique_ptr<Producer>> Produce(const std::string& topic, Access access) override {
    RETURN_IF_ERROR(CheckWanted());
    const Owned<pulsar_producer_configuration_t> options(Api().producer_configuration_create(),
                                                         Api().producer_configuration_free);
    Api().producer_configuration_set_batching_enabled(options.get(), 0);
    Api().producer_configuration_set_send_timeout(options.get(), 0);
    if (access != Access::kShared) {
      Api().producer_configuration_set_access_mode(
          options.get(), access == Access::kFencing ? pulsar_ProducerAccessModeExclusiveWithFencing
                                                    : pulsar_ProducerAccessModeExclusive);
    }
    Answer<std::unique_ptr<LibraryProducer>> answer;
    Api().client_create_producer_async(client_, topic.c_str(), options.get(),
                                       OnMade<LibraryProducer>, answer.Ticket());
    return Finish(answer, topic);
  }

  Duration patience() const override { return patience_; }

  Status CheckWanted() const override {
    return abandoned_ ? Unavailable("the event log is being closed") : OkStatus();
  }

 private:
  template <typename Wrapper, typename Object>
  static void OnMade(pulsar_result result, Object* made, void* ticket) {
    Answer<std::unique_ptr<Wrapper>>::Give(
        ticket, result, result == pulsar_result_Ok ? std::make_unique<Wrapper>(made) : nullptr);
  }

  template <typename Wrapper>
  StatusOr<std::unique_ptr<Wrapper>> Finish(Answer<std::unique_ptr<Wrapper>>& answer,
                                            const std::string& topic) {
    // The library's own time-out comes first, and says more.
    auto [result, made] = answer.Await(patience_ + std::chrono::seconds(1), abandoned_);
    RETURN_IF_ERROR(Explain(result, topic));
    made->set_topic(topic);
    return std::move(made);
  }

  pulsar_client_t* const client_;
  const Duration patience_;
  const std::atomic<bool>& abandoned_;
};

// A refused claim is an error to the library, and each attempt to reconnect makes several lines.
// What matters comes back as a result, but for the cause of a failed TLS handshake.
void OnLibraryLog(pulsar_logger_level_t /*level*/, const char* /*file*/, int /*line*/,
                  const char* text, void* /*context*/) {
  static std::atomic<Clock::time_point> quiet_until{};
  if (std::strstr(text, "andshake") == nullptr || Clock::now() < quiet_until.load()) return;
  quiet_until = Clock::now() + std::chrono::minutes(1);
  LogWarning("Pulsar's client: {}; check log.url and log.caPath", Excerpt(text, 300));
}

// The library asks at each connection and challenge, and frees the answer.
char* SupplyToken(void* path) {
  return strdup(ReadToken(*static_cast<const std::string*>(path)).value_or("").c_str());
}

// A copy for the library's threads, which may outlive the client.
void* KeepForever(const std::string& text) {
  static std::mutex mutex;
  static auto* const kept = new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  return const_cast<std::string*>(&*kept->insert(text).first);
}

Status CheckTokenIsSafe(const LogSettings& settings) {
  constexpr std::string_view kPlain = "pulsar://";
  if (settings.token_file.empty() || !settings.url.starts_with(kPlain)) return OkStatus();
  const std::string_view hosts = std::string_view(settings.url).substr(kPlain.size());
  for (const std::string_view host : Split(hosts, ',')) {
    if (IsLoopbackUrl(fmt::format("http://{}", host))) continue;
    return InvalidArgument(
        "log.tokenPath would be sent in the clear; use pulsar+ssl:// in log.url");
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<Client>> Client::Make(const LogSettings& settings,
                                               const std::atomic<bool>& abandoned) {
  using std::chrono::seconds;
  RETURN_IF_ERROR(CheckTokenIsSafe(settings));
  RETURN_IF_ERROR(LoadLibpulsar().status());
  const seconds patience =
      std::clamp(std::chrono::ceil<seconds>(settings.failover_timeout), seconds(5), seconds(15));

  const Owned<pulsar_client_configuration_t> options(Api().client_configuration_create(),
                                                     Api().client_configuration_free);
  const auto is_wanted = [](pulsar_logger_level_t level, void*) { return level >= pulsar_WARN; };
  Api().client_configuration_set_logger_t(options.get(), {nullptr, is_wanted, OnLibraryLog});
  Api().client_configuration_set_stats_interval_in_seconds(options.get(), 0);
  Api().client_configuration_set_operation_timeout_seconds(options.get(),
                                                           static_cast<int>(patience.count()));
  Api().client_configuration_set_validate_hostname(options.get(), 1);
  if (!settings.ca_file.empty()) {
    RETURN_IF_ERROR(WithContext(ReadFile(settings.ca_file).status(), "log.caPath"));
    Api().client_configuration_set_tls_trust_certs_file_path(options.get(),
                                                             settings.ca_file.c_str());
  }
  if (!settings.token_file.empty()) {
    RETURN_IF_ERROR(ReadToken(settings.token_file).status());
    const Owned<pulsar_authentication_t> login(Api().authentication_token_create_with_supplier(
                                                   SupplyToken, KeepForever(settings.token_file)),
                                               Api().authentication_free);
    Api().client_configuration_set_auth(options.get(), login.get());
  }
  try {
    return std::make_unique<LibraryClient>(Api().client_create(settings.url.c_str(), options.get()),
                                           patience, abandoned);
  } catch (const std::exception&) {
    return InvalidArgument("log.url is malformed; write it as pulsar://HOST:6650,HOST:6650");
  }
}

StatusOr<std::optional<Received>> NextStored(const Client& client, TopicReader& reader) {
  const Clock::time_point deadline = Clock::now() + client.patience();
  for (;;) {
    ASSIGN_OR_RETURN(std::optional<Received> next, reader.Next(kGlance));
    if (next) return next;
    RETURN_IF_ERROR(client.CheckWanted());
    ASSIGN_OR_RETURN(const bool more, reader.HasMore());
    if (!more) return std::nullopt;
    if (Clock::now() > deadline) return Unavailable("Pulsar does not deliver the event log");
  }
}

StatusOr<std::string> ReadToken(const std::string& path) {
  const StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return FailedPrecondition("log.tokenPath: {}", Message(text.status()));
  return std::string(Trim(*text));
}

}  // namespace armada::pulsar
