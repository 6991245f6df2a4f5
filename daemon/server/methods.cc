#include "daemon/server/backend.h"
#include "daemon/server/files.h"
#include "daemon/server/monitor.h"

namespace armada {

void AddJobMethods(Router& router, const Backend& backend) {
  for (const auto add :
       {AddArmadaBulk, AddArmadaControl, AddArmadaEvents, AddArmadaExecutors, AddArmadaLogs,
        AddArmadaQueries, AddArmadaQueues, AddArmadaReports, AddArmadaRetryPolicies,
        AddBatchControl, AddBatchLogs, AddBatchQueries, AddBatchRerun, AddBatchSubmit,
        AddMonitorJobs, AddMonitorOverview, AddFileMethods, AddLink}) {
    add(router, backend);
  }
}

}  // namespace armada
