#include "daemon/server/backend.h"

namespace armada {

void AddJobMethods(Router& router, const Backend& backend) {
  for (const auto add :
       {AddArmadaBulk, AddArmadaControl, AddArmadaEvents, AddArmadaExecutors, AddArmadaLogs,
        AddArmadaQueries, AddArmadaQueues, AddArmadaReports, AddArmadaRetryPolicies,
        AddBatchControl, AddBatchLogs, AddBatchQueries, AddBatchRerun, AddBatchSubmit}) {
    add(router, backend);
  }
}

}  // namespace armada
