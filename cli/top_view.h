#pragma once

// One frame of `armadactl top`, as lines for standard output.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/ui/job_text.h"
#include "cli/ui/screen.h"
#include "core/api/proto/armadad/monitor.pb.h"

namespace armada {

struct TopFrame {
  std::vector<std::string> lines;
  std::size_t first_job = 0;  // What was asked for, or less at the end of the list.
  std::size_t job_rows = 0;
};

// Everything, for printing once.
std::vector<std::string> WholeOverview(const v1::Overview& overview, const std::string& server,
                                       std::optional<std::size_t> width);

// What fits the screen, with the jobs from `first_job` on. A `warning` replaces the keys' legend.
TopFrame OverviewOnScreen(const v1::Overview& overview, const std::string& server,
                          Screen::Size size, std::size_t first_job, const std::string& warning);

}  // namespace armada
