#include "daemon/server/backend.h"

namespace armada {

void AddJobMethods(Router& router, const Backend& backend) {
  for (const auto add :
       {AddArmadaControl, AddArmadaEvents, AddArmadaQueries, AddArmadaQueues, AddArmadaReports,
        AddBatchControl, AddBatchLogs, AddBatchQueries, AddBatchSubmit}) {
    add(router, backend);
  }
}

}  // namespace armada
