#pragma once

#include <map>
#include <string>

#include "core/base/files.h"
#include "core/git/parts.h"

namespace armada {

// A snapshot with all of its parts open, so that using it needs no right to where they are kept.
struct OpenSnapshot {
  v1::Snapshot snapshot;
  std::map<std::string, Fd> parts;
};

// Makes a checkout in the empty `folder`, which nobody else may write to meanwhile: the files as
// they were, in a repository with the same HEAD and index and no history. It shares nothing with
// the parts. Whatever they hold, nothing outside `folder` is written.
Status RestoreSnapshot(const OpenSnapshot& source, const std::string& folder);

}  // namespace armada
