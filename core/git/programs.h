#pragma once

// Other programs: git, for what libgit2 cannot do, and the one that clears up after us.

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/files.h"

namespace armada {

// Whether the variable would point git at some other repository than the one it is run in.
bool NamesARepository(std::string_view variable);

struct GitResult {
  int exit_code = 0;
  std::string output;
  std::string complaint;  // Its standard error, as one line.
};

// Runs git in `folder`, with the user's configuration and credentials. Fails if there is no git.
// It is killed once `give_up`, which is asked many times a second, says so.
StatusOr<GitResult> RunGit(const std::string& folder, const std::vector<std::string>& arguments,
                           const std::function<bool()>& give_up = {});

// A private folder that goes with all that it holds, even if this process is killed.
class TemporaryFolder {
 public:
  // In $TMPDIR.
  static StatusOr<TemporaryFolder> Create();

  TemporaryFolder(TemporaryFolder&& other) noexcept
      : path_(std::move(other.path_)),
        lifeline_(std::move(other.lifeline_)),
        remover_(std::exchange(other.remover_, 0)) {}
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  TemporaryFolder() = default;

  std::string path_;
  Fd lifeline_;  // When it closes, the remover sets to work.
  pid_t remover_ = 0;
};

}  // namespace armada
