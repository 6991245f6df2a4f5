#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/git/libgit2.h"

namespace armada {

// What a working tree's ignore and attribute rules say of its paths, which are from its top. Tell
// it of each file of rules before asking about what that covers.
class PathRules {
 public:
  explicit PathRules(git_repository* repository) : repository_(repository) {}

  // First, once AdoptGitsRuleFiles has been called.
  void NoteFiltersOutsideTheTree();
  // `attributes` is the whole path of a file such as .gitattributes.
  void NoteFilters(const std::string& attributes);
  // Reads the .gitignore in `folder`.
  void NoteExceptions(int folder);

  bool HasFilter(const std::string& path) const;
  // Ask about a folder before what is in it.
  bool IsIgnored(const std::string& path, bool is_folder);

 private:
  git_repository* const repository_;
  bool may_have_filters_ = false;
  std::set<std::string> exceptions_;
  std::vector<std::string> excepted_;
};

}  // namespace armada
