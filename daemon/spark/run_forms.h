#pragma once

// A stored run, as the runs API shows it.

#include <string>

#include "core/api/proto/armadad/spark_runs.pb.h"
#include "daemon/views/spark_rows.h"

namespace armada {

// How a run went whose tasks have all completed.
sparkv1::Verdict VerdictOfRun(const SparkRunRow& run);

// `origin` is that of Lookout, or empty. Neither gives the ids of jobs.
v1::SparkRun DescribeSparkRun(const SparkRunRow& run, const std::string& origin);
v1::SparkRun DescribeSparkTask(const SparkRunRow& run, int place, const std::string& origin);

}  // namespace armada
