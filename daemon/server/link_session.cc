// armadad.link.v1.Link/Connect, Report and Answer

#include <utility>

#include "daemon/cluster/assignments.h"
#include "daemon/cluster/hub.h"
#include "daemon/server/backend.h"

namespace armada {
namespace {

constexpr std::size_t kOrdersPerLook = 2000;

StatusOr<std::vector<RunReport>> ReadReports(
    const google::protobuf::RepeatedPtrField<linkv1::RunReport>& runs) {
  std::vector<RunReport> reports;
  reports.reserve(runs.size());
  for (const linkv1::RunReport& run : runs) {
    if (run.run().size() != sizeof(Id)) {
      return InvalidArgument("a run's id has {} bytes; send it as it was given", sizeof(Id));
    }
    RunReport& report = reports.emplace_back();
    report.run = Id::FromBytes(run.run());
    report.started_us = run.started_us();
    if (run.has_outcome()) report.outcome = run.outcome();
    if (run.has_detail()) report.detail = run.detail();
  }
  return reports;
}

logv1::NodesDeclared ReadNodes(const linkv1::Nodes& nodes) {
  logv1::NodesDeclared declared;
  *declared.mutable_nodes() = nodes.nodes();
  return declared;
}

class OrderStream final : public ReplyStream {
 public:
  OrderStream(const Backend& backend, SessionId session) : backend_(backend), session_(session) {}
  OrderStream(const OrderStream&) = delete;
  OrderStream& operator=(const OrderStream&) = delete;
  ~OrderStream() override { backend_.hub.Disconnect(session_); }

  StatusOr<Flow> Produce(Replies& replies) override {
    if (!std::exchange(welcomed_, true)) replies.push_back(Welcome().SerializeAsString());
    ASSIGN_OR_RETURN(const ExecutorHub::Work work, backend_.hub.TakeWork(session_, kOrdersPerLook));
    ASSIGN_OR_RETURN(std::vector<linkv1::Orders> messages,
                     DescribeOrders(backend_.views, work.orders));
    if (!work.logs.empty() || !work.calls.empty()) messages.emplace_back();
    for (const linkv1::PortCall& call : work.calls) *messages.back().add_calls() = call;
    for (const auto& [run, follow] : work.logs) {
      linkv1::Order& order = *messages.back().add_orders();
      order.set_kind(follow ? linkv1::Order::FOLLOW : linkv1::Order::UNFOLLOW);
      order.set_run(run.Bytes());
    }
    for (const linkv1::Orders& message : messages) replies.push_back(message.SerializeAsString());
    return work.more ? Flow::kMore : Flow::kIdle;
  }

 private:
  linkv1::Orders Welcome() const {
    constexpr std::chrono::microseconds kUnit(1);
    const LeaseTerms terms = backend_.hub.terms();
    linkv1::Orders message;
    message.mutable_welcome()->set_session(session_);
    message.mutable_welcome()->set_lease_us(terms.lease / kUnit);
    message.mutable_welcome()->set_heartbeat_us(terms.heartbeat() / kUnit);
    message.mutable_welcome()->set_term(backend_.hub.term());
    return message;
  }

  const Backend backend_;
  const SessionId session_;
  bool welcomed_ = false;
};

OpenedStream Connect(const Backend& backend, const Caller& caller, const linkv1::Hello& hello,
                     const Waker& waker) {
  ExecutorHub::Introduction introduction{.executor = hello.executor(),
                                         .instance = hello.instance(),
                                         .sequence = hello.sequence(),
                                         .version = hello.version(),
                                         .address = caller.local ? "the socket" : caller.address,
                                         .epoch = hello.epoch(),
                                         .nodes = ReadNodes(hello.nodes())};
  ASSIGN_OR_RETURN(introduction.runs, ReadReports(hello.runs()));
  ASSIGN_OR_RETURN(const SessionId session,
                   backend.hub.Connect(caller, std::move(introduction), waker));
  // A former leader may have taken its last files even after we took over.
  backend.blobs.DropCache();
  return std::make_unique<OrderStream>(backend, session);
}

StatusOr<linkv1::Receipt> Report(const Backend& backend, const Caller& caller,
                                 const linkv1::Reports& reports) {
  ASSIGN_OR_RETURN(std::vector<RunReport> runs, ReadReports(reports.runs()));
  std::optional<logv1::NodesDeclared> nodes;
  if (reports.has_nodes()) nodes = ReadNodes(reports.nodes());
  RETURN_IF_ERROR(backend.hub.Report(caller, reports.session(), std::move(runs), std::move(nodes),
                                     /*durably=*/false));
  return linkv1::Receipt();
}

}  // namespace

void AddLink(Router& router, const Backend& backend) {
  router.AddStream<linkv1::Hello>("/armadad.link.v1.Link/Connect",
                                  std::bind_front(Connect, backend));
  router.AddUnary<linkv1::Reports>("/armadad.link.v1.Link/Report",
                                   std::bind_front(Report, backend));
  router.AddUnary<linkv1::PortAnswer>(
      "/armadad.link.v1.Link/Answer",
      [backend](const Caller& caller,
                const linkv1::PortAnswer& answer) -> StatusOr<linkv1::Receipt> {
        RETURN_IF_ERROR(backend.hub.Answer(caller, answer));
        return linkv1::Receipt();
      });
}

}  // namespace armada
