#pragma once

#include <string>

namespace CLI {
class App;
}

namespace armada {

// In the form of `armadactl __describe`, for scripts/generate to make the manual page from.
std::string DescribeCommandLine(const CLI::App& app, const std::string& path);

}  // namespace armada
