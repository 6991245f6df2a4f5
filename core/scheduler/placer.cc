#include "core/scheduler/placer.h"

#include <algorithm>
#include <utility>

namespace armada {
namespace {

auto NodesFor(const Party::Member& member, const Terms& terms) {
  return terms.guest_way ? &member.reach->guest[*terms.guest_way].nodes : &member.reach->home;
}

bool PlaceOne(Room& room, const Terms& terms, Room::Search search, Evictor* evictor,
              Party::Member& member) {
  search.request = member.requests->amounts();
  search.nodes = NodesFor(member, terms);
  if (!search.nodes->pools[terms.pool]) return false;
  std::optional<NodeId> node = room.Find(search);
  if (!node && evictor != nullptr) node = evictor->MakeRoom(search, terms.claim);
  if (!node) return false;
  member.node = *node;
  room.Take(*node, *member.requests);
  return true;
}

bool PlaceAll(Room& room, const Terms& terms, const Room::Search& search, Evictor* evictor,
              Party& party) {
  const std::size_t victims = evictor != nullptr ? evictor->count() : 0;
  room.Begin();
  for (Party::Member& member : party.members) {
    if (PlaceOne(room, terms, search, evictor, member)) continue;
    room.Undo();
    if (evictor != nullptr) evictor->Undo(victims);
    return false;
  }
  room.Commit();
  return true;
}

}  // namespace

Party Party::Of(Fleet& fleet, JobNumber job, const Shape& shape) {
  const JobDb& db = fleet.db();
  Party party;
  if (shape.members.empty()) {
    party.members.push_back({job, &shape.requests, &fleet.ReachOf(shape.selection)});
    return party;
  }
  party.uniformity_label = shape.uniformity_label;
  for (const JobNumber member : db.gang(db.jobs().at(job).gang).members) {
    const Shape& own = db.shape(db.jobs().at(member).shape);
    party.members.push_back({member, &own.requests, &fleet.ReachOf(own.selection)});
  }
  return party;
}

void Party::SortFor(const Fleet& fleet, PoolId pool) {
  if (members.size() == 1) return;
  std::ranges::sort(members, {}, [&](const Member& member) {
    return std::pair(-fleet.Share(pool, *member.requests), member.job);
  });
}

std::size_t Party::GuestWays() const {
  std::size_t ways = members.front().reach->guest.size();
  for (const Member& member : members) ways = std::min(ways, member.reach->guest.size());
  return ways;
}

bool Place(Fleet& fleet, Room& room, const Terms& terms, Party& party) {
  Room::Search search{.pool = terms.pool, .reserved = terms.reserved};
  if (party.members.size() == 1 && party.uniformity_label.empty()) {
    return PlaceOne(room, terms, search, terms.evictor, party.members.front());
  }

  party.SortFor(fleet, terms.pool);
  if (party.uniformity_label.empty()) return PlaceAll(room, terms, search, terms.evictor, party);

  search.groups = &fleet.GroupsOf(terms.pool, party.uniformity_label);
  // In a full cluster, this rules most groups out without a look at their nodes.
  const Resources* largest = party.members.front().requests;
  search.request = largest->amounts();
  search.nodes = NodesFor(party.members.front(), terms);
  const std::vector<std::int64_t> fits = room.CountByGroup(search);
  const std::int64_t alike = std::ranges::count(party.members, largest, &Party::Member::requests);
  const auto in_some_group = [&](Evictor* evictor) {
    for (search.group = 0; search.group < search.groups->groups.size(); ++search.group) {
      if (evictor == nullptr && !fits.empty() && fits[search.group] < alike) continue;
      if (PlaceAll(room, terms, search, evictor, party)) return true;
    }
    return false;
  };
  return in_some_group(nullptr) ||
         (terms.evictor != nullptr &&
          terms.evictor->HasCandidates(terms.claim.priority, terms.claim.queue) &&
          in_some_group(terms.evictor));
}

}  // namespace armada
