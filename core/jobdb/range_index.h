#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <map>

#include <absl/container/btree_set.h>

#include "core/jobdb/waiting_jobs.h"

namespace armada {

// Ranges of jobs that may overlap, each with an owner, found by any job in them. It costs an entry
// for a range, however many jobs that has.
class RangeIndex {
 public:
  struct Entry {
    JobNumber first = 0;
    std::uint64_t count = 0;
    std::uint64_t owner = 0;
    std::uint32_t part = 0;  // Of the owner.

    auto operator<=>(const Entry&) const = default;
  };

  void Insert(const Entry& entry) { by_width_[WidthOf(entry)].insert(entry); }

  void Erase(const Entry& entry) {
    const auto alike = by_width_.find(WidthOf(entry));
    alike->second.erase(entry);
    if (alike->second.empty()) by_width_.erase(alike);
  }

  // `visit` must not change the index.
  template <typename Visit>
  void VisitHolders(JobNumber job, const Visit& visit) const {
    for (const auto& [width, entries] : by_width_) {
      const std::uint64_t longest = std::uint64_t{1} << width;
      for (auto entry = entries.lower_bound(Entry{.first = job < longest ? 0 : job - longest + 1});
           entry != entries.end() && entry->first <= job; ++entry) {
        if (job - entry->first < entry->count) visit(*entry);
      }
    }
  }

 private:
  static unsigned WidthOf(const Entry& entry) { return std::bit_width(entry.count - 1); }

  // Ranges of about one length are kept together, which bounds how far back a search must start.
  std::map<unsigned, absl::btree_set<Entry>> by_width_;
};

}  // namespace armada
