#pragma once

// Where --junit writes: a file, a device, or one of our own streams.

#include <string>

#include <absl/functional/function_ref.h>

#include "core/base/status.h"

namespace armada {

// kInvalidArgument if no report could be written there: better known before a wait than after it.
Status CheckReportPath(const std::string& path);

// Whether a later report would replace an earlier one, as it would not in a pipe or a device.
bool CanRewriteReport(const std::string& path);

// Gives `write` the descriptor to write to. Readers of a file see the old content or the new.
Status ReplaceReport(const std::string& path, absl::FunctionRef<Status(int)> write);

}  // namespace armada
