#include "daemon/auth/waiting_room.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace armada {
namespace {

constexpr std::chrono::seconds kPatience(2);   // A check that takes longer drags on.
constexpr std::chrono::seconds kSuspicion(5);  // How long a failure is held against a party.
constexpr std::size_t kPlacesPerSuspect = 2;

}  // namespace

Status WaitingRoom::Run(const std::string& party, const std::function<bool()>& needless,
                        const std::function<Status()>& check) {
  std::unique_lock lock(mutex_);
  const auto place = line_.insert(line_.end(), Visitor{&party});
  while (true) {
    const bool done = needless();
    if (done || MustLeave(place)) {
      Leave(place);
      return done ? OkStatus() : options_.turned_away;
    }
    if (MayStart(place)) break;
    const Clock::time_point now = Clock::now();
    const Clock::time_point late_at = line_.front().late_at;
    changed_.wait_until(lock, late_at > now ? std::min(late_at, now + kPatience) : now + kPatience);
  }

  place->late_at = Clock::now() + kPatience;
  lock.unlock();
  Status status = check();
  lock.lock();
  if (!status.ok()) suspect_until_[party] = Clock::now() + kSuspicion;
  Leave(place);
  return status;
}

bool WaitingRoom::MustLeave(Place place) {
  const Clock::time_point now = Clock::now();
  std::erase_if(suspect_until_, [&](const auto& entry) { return entry.second <= now; });
  const auto drags_on = [&](const std::string& party) {
    return std::any_of(line_.begin(), place, [&](const Visitor& visitor) {
      return visitor.late_at <= now && *visitor.party == party;
    });
  };
  if (suspect_until_.empty() && line_.front().late_at > now) return false;

  // Those ahead who must leave too, and have yet to notice, take no place.
  std::map<std::string, std::size_t> held;
  std::size_t taken = 0;
  for (auto visitor = line_.begin(); taken < options_.places; ++visitor) {
    const std::string& party = *visitor->party;
    const bool running = visitor->late_at != Clock::time_point::max();
    const bool stays = running || held[party] < kPlacesPerSuspect ||
                       !(suspect_until_.contains(party) || drags_on(party));
    if (visitor == place) return !stays;
    held[party] += stays ? 1 : 0;
    taken += stays ? 1 : 0;
  }
  return true;
}

bool WaitingRoom::MayStart(Place place) {
  return std::cmp_less(std::distance(line_.begin(), place), options_.at_once);
}

void WaitingRoom::Leave(Place place) {
  // A newcomer who is turned away changes nothing for the others.
  const bool matters = std::next(place) != line_.end();
  line_.erase(place);
  if (matters) changed_.notify_all();
}

}  // namespace armada
