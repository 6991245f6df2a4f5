#pragma once

#include <span>
#include <string>
#include <vector>

#include "daemon/sqlite/database.h"
#include "daemon/views/rows.h"

namespace armada {

// Takes ended jobs out of the views' tables, with all that no other job uses. Client ids and submit
// ids stay until a removal finds them older than kClientIdLifetime. Adds the topics of the job
// sets.
Status RemoveJobs(sqlite::Database& db, std::span<const JobNumber> jobs, Time now,
                  std::vector<std::string>& topics);

}  // namespace armada
