#include "daemon/server/backend.h"
#include "daemon/server/files.h"
#include "daemon/server/monitor.h"
#include "daemon/server/remote_logs.h"

namespace armada {

void AddJobMethods(Router& router, const Backend& backend) {
  for (const auto add :
       {AddArmadaBulk, AddArmadaControl, AddArmadaEvents, AddArmadaExecutors, AddArmadaQueries,
        AddArmadaQueues, AddArmadaReports, AddArmadaRetryPolicies, AddBatchControl, AddBatchQueries,
        AddBatchRerun, AddBatchSubmit, AddMonitorJobs, AddMonitorOverview, AddFileMethods, AddLink,
        AddRemoteMethods}) {
    add(router, backend);
  }
  AddFleetListing(router, backend);
  AddMonitorHoldUps(router, backend);
  const auto remote = std::make_shared<RemoteLogs>(backend.hub);
  AddArmadaLogs(router, backend, remote);
  AddBatchLogs(router, backend, remote);
  AddLinkFiles(router, backend, remote);
}

}  // namespace armada
