#pragma once

#include "daemon/blobs/blob_store.h"
#include "daemon/host/engine_host.h"
#include "daemon/rpc/router.h"
#include "daemon/views/views.h"

namespace armada {

class Claims;
class ExecutorHub;
class Federation;
struct ProcessRuntimeOptions;

// What handlers work on: commands go to the engine, and reads to the views. Cheap to copy.
struct Backend {
  EngineHost& engine;
  Views& views;
  BlobStore& blobs;
  Claims& claims;
  const ProcessRuntimeOptions& runtime;
  ExecutorHub& hub;
  Federation& federation;
  bool runs_jobs = true;  // On this machine.
};

// Adds all of the groups below.
void AddJobMethods(Router& router, const Backend& backend);

// Each adds one group of methods. Armada's own:
void AddArmadaBulk(Router& router, const Backend& backend);
void AddArmadaControl(Router& router, const Backend& backend);
void AddArmadaEvents(Router& router, const Backend& backend);
void AddArmadaExecutors(Router& router, const Backend& backend);
void AddArmadaQueries(Router& router, const Backend& backend);
void AddArmadaQueues(Router& router, const Backend& backend);
void AddArmadaReports(Router& router, const Backend& backend);
void AddArmadaRetryPolicies(Router& router, const Backend& backend);
// And ours:
void AddLink(Router& router, const Backend& backend);
void AddFleetListing(Router& router, const Backend& backend);
void AddRemoteMethods(Router& router, const Backend& backend);
void AddBatchControl(Router& router, const Backend& backend);
void AddBatchQueries(Router& router, const Backend& backend);
void AddBatchRerun(Router& router, const Backend& backend);
void AddBatchSubmit(Router& router, const Backend& backend);

}  // namespace armada
