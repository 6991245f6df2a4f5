#pragma once

// Results and samples as text for other programs. Times are in seconds.

#include <span>
#include <string>

#include "core/simulator/results.h"

namespace armada {

// On one line.
std::string ResultsJson(const Results& results);

// Lines of CSV, with their ends. `resources` are those of SampledResources.
std::string CsvHeader(std::span<const std::string> resources);
std::string CsvRow(const Sample& sample, std::span<const std::string> resources);

}  // namespace armada
