#pragma once

// The engine's part in making jobs wait for others.

#include <deque>

#include "core/engine/journal.h"

namespace armada {

// Brings a new hold's counts up to date with the ends that `db` has seen since its submit read the
// history. The submit's own jobs begin at `first_job`. False if one of those ends is forgotten.
bool CatchUp(const JobDb& db, JobNumber first_job, logv1::JobsHeld& hold);

// Adds the jobs that must end before those of `jobs` that are held can start. It stays in order.
void AddAncestors(const JobDb& db, std::deque<JobNumber>& jobs);

// Lifts each hold whose conditions are met, and skips the jobs of each whose conditions never will
// be, and so on for the jobs that come after those.
void SettleHolds(Journal& journal);

}  // namespace armada
