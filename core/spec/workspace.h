#pragma once

// What a job says about its files: the git checkout that it runs in, and the outputs to keep.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/spec/job_spec.h"

namespace armada {

struct GitAddress {
  std::string url;
  std::string ref;  // HEAD if none was written.
};

// URL@REF. The ref follows the last @ that comes after the host.
StatusOr<GitAddress> ParseGitAddress(std::string_view text);

// What others may see of a URL.
std::string WithoutCredentials(std::string_view url);

// All 40 digits, in either case.
bool IsCommitId(std::string_view text);

// The value of armadactl/gitSnapshot that asks armadactl to take one.
inline constexpr std::string_view kTakeSnapshot = "true";

struct JobSource {
  std::optional<GitAddress> address;
  std::string snapshot;  // Its id, kTakeSnapshot, or empty.
  std::string commit;    // Empty if not known, or if the branch had none.
  std::string folder;    // Where in the checkout the job starts.
  bool dirty = false;    // The snapshot differs from its commit.
};

// Each of a valid job.
std::optional<JobSource> SourceOf(const api::JobSubmitRequestItem& job);
std::vector<std::string> OutputsOf(const api::JobSubmitRequestItem& job);

// ValidateJob includes it.
std::optional<Problem> ValidateWorkspace(const api::JobSubmitRequestItem& job);

}  // namespace armada
