#pragma once

#include <atomic>

#include "daemon/http/routes.h"

namespace armada {

class EngineHost;
class MetricsRecorder;
class Replica;
class Views;

// Each must outlive the route.
struct MetricsSources {
  Guard& guard;
  const std::atomic<bool>& anonymous;  // Whether a scrape needs no credentials.
  MetricsRecorder& recorder;
  EngineHost& engine;
  Views& views;
  Replica* replica = nullptr;
};

// GET /metrics. Each replica answers for itself, and asks nothing of the log's store.
HttpRoute MetricsRoute(const MetricsSources& sources);

}  // namespace armada
