#include "daemon/metrics/metrics_page.h"

#include <memory>

#include "core/os/system.h"
#include "daemon/metrics/census_taker.h"
#include "daemon/metrics/process_metrics.h"
#include "daemon/metrics/recorder.h"
#include "daemon/replica/replica.h"

namespace armada {
namespace {

constexpr const char* kMetricsPath = "/metrics";

Status AdmitScrape(const MetricsSources& sources, const HttpRequest& request) {
  const Peer peer{.authorization = std::string(request.Header("authorization"))};
  if (sources.anonymous && peer.authorization.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const Caller caller, sources.guard.Admit(kMetricsPath, peer));
  // The header has got the request past the check of Host, and any web page could have sent it.
  if (!peer.authorization.empty() && caller.user == kAnonymousUser) {
    return Error(StatusCode::kUnauthenticated,
                 "the Authorization header names no user; correct it, or leave it out");
  }
  return OkStatus();
}

void AddStanding(Exposition& page, const MetricsSources& sources) {
  bool leads = true;
  bool ready = sources.views.Trouble().ok();
  if (sources.replica != nullptr) {
    v1::DaemonStatus daemon;
    sources.replica->Describe(daemon);
    const v1::DaemonStatus::Replica& status = daemon.replica();
    leads = status.leads();
    ready = status.problem().empty();
    page.Gauge("armada_replica_term", "The latest term that this replica knows of.")
        .Add(static_cast<double>(status.term()));
    page.Gauge("armada_replica_log_records", "How far this replica knows the event log to reach.")
        .Add(static_cast<double>(status.position()));
  }
  page.Gauge("armada_leader", "1 if this daemon schedules and writes, and 0 if it follows.")
      .Add(leads ? 1 : 0);
  page.Gauge("armada_ready", "1 if this daemon can serve calls.").Add(ready ? 1 : 0);
  page.Gauge("armada_views_lag_records", "Records of the event log that the history lacks.")
      .Add(static_cast<double>(sources.views.Lag()));
}

HttpResponse Scrape(const MetricsSources& sources, CensusTaker& taker) {
  Exposition page;
  page.Gauge("armada_build_info", "Always 1.").Add({{"version", Version()}}, 1);
  const std::shared_ptr<const Census> census = taker.Take();
  page.Gauge("armada_state_readable", "0 if the gauges of jobs, pools and nodes are left out.")
      .Add(census != nullptr ? 1 : 0);
  if (census != nullptr) census->AddTo(page, sources.recorder.labels());
  AddStanding(page, sources);
  sources.recorder.AddTo(page);
  AddProcessMetrics(page, sources.recorder.started());
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .headers = {{"Cache-Control", "no-store"}},
          .body = page.Text()};
}

}  // namespace

HttpRoute MetricsRoute(const MetricsSources& sources) {
  const auto taker = std::make_shared<CensusTaker>(sources.engine, sources.replica);
  const auto admit = [sources, taker](const HttpRequest& request, const Waker&) -> HttpAdmission {
    if (const Status status = AdmitScrape(sources, request); !status.ok()) return HttpError(status);
    return HttpResponder([sources, taker](const std::string&) { return Scrape(sources, *taker); });
  };
  return {.method = "GET", .pattern = kMetricsPath, .handler = admit, .any_host_with_login = true};
}

}  // namespace armada
