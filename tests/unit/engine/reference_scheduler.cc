#include "reference_scheduler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <tuple>
#include <vector>

#include "core/scheduler/matching.h"

namespace armada {
namespace {

using Ground = Plan::Preemption::Ground;
using Bag = std::map<std::string, std::int64_t>;

std::int64_t Get(const Bag& bag, const std::string& name) {
  const auto found = bag.find(name);
  return found == bag.end() ? 0 : found->second;
}

void Add(Bag& to, const Bag& more, int sign = 1) {
  for (const auto& [name, amount] : more) to[name] += sign * amount;
}

Bag BagOf(const google::protobuf::RepeatedPtrField<logv1::Amount>& amounts) {
  Bag bag;
  for (const logv1::Amount& amount : amounts) bag[amount.resource()] = amount.amount();
  return bag;
}

struct Member {
  JobNumber job = 0;
  const logv1::Shape* shape = nullptr;
  Bag requests;
  NodeId node = 0;
};

// A job, or a gang.
struct Unit {
  std::vector<Member> members;
  Bag requests;
  std::string queue;
  std::string label;
  std::string kind;  // Equal for units of one shape.
  std::tuple<std::int64_t, std::uint32_t, JobNumber> turn;
  bool complete = true;
  const Run* run = nullptr;
  std::tuple<std::int64_t, std::uint32_t, Time, JobNumber> standing;

  const logv1::Shape& shape() const { return *members.front().shape; }
};

std::vector<Unit> UnitsOf(const JobDb& db) {
  std::map<JobNumber, std::set<JobNumber>> groups;
  for (const auto& [number, job] : db.jobs())
    groups[job.gang != 0 ? job.gang : number].insert(number);
  std::vector<Unit> units;
  for (const auto& [key, numbers] : groups) {
    Unit unit;
    std::multiset<std::string> kinds;
    for (const JobNumber number : numbers) {
      const Job& job = db.jobs().at(number);
      const logv1::Shape& shape = db.shape(job.shape).definition;
      const Run* run = db.FindRun(number);
      Member member{number, &shape, BagOf(shape.requests()), run != nullptr ? run->node : 0};
      member.requests["pods"] = 1;
      Add(unit.requests, member.requests);
      kinds.insert(shape.SerializeAsString());
      const decltype(unit.turn) turn{-shape.class_priority(), job.priority, number};
      if (unit.members.empty() || turn < unit.turn) unit.turn = turn;
      if (unit.members.empty()) {
        unit.queue = db.queues()[job.queue].name;
        unit.run = run;
        if (run != nullptr)
          unit.standing = {-std::int64_t{run->level}, job.priority, run->leased, key};
        if (job.gang != 0) {
          unit.label = db.gang(key).definition.uniformity_label();
          unit.complete = numbers.size() >= db.gang(key).definition.cardinality();
          unit.kind = "gang " + unit.label;
        }
      }
      unit.members.push_back(member);
    }
    for (const std::string& kind : kinds) unit.kind += '|' + kind;
    units.push_back(unit);
  }
  return units;
}

class Round {
 public:
  Round(const View& view, const Policy& policy, std::map<std::string, double>& tokens)
      : view_(view), db_(view.db), policy_(policy), tokens_(tokens), units_(UnitsOf(db_)) {
    for (const Node& node : db_.nodes()) {
      Bag& free = state_.free.emplace_back(BagOf(node.definition.capacity()));
      free.emplace("pods", std::numeric_limits<int>::max());
      if (node.present) pools_.insert(node.definition.pool());
    }
    for (const Unit& unit : units_) {
      if (!Holds(unit)) continue;
      for (const Member& member : unit.members) Add(state_.free[member.node], member.requests, -1);
    }
  }

  Plan Run() {
    std::vector<std::string> order;
    for (const PoolPolicy& pool : policy_.pools) {
      if (pools_.contains(pool.name)) order.push_back(pool.name);
    }
    for (const std::string& pool : pools_) {
      if (std::ranges::find(order, pool) == order.end()) order.push_back(pool);
    }
    for (const bool guests : {false, true}) {
      if (guests && capped_) break;
      for (const std::string& pool : order) Fill(pool, guests);
    }
    return plan_;
  }

 private:
  using QueueAccount = std::pair<std::string, bool>;  // A queue, and whether it is away.
  using Where = std::function<bool(const Member&, NodeId)>;

  struct Victim {
    const Unit* unit = nullptr;
    Plan::Preemption preemption;
  };

  // All that a gang which does not fit must put back.
  struct State {
    std::vector<Bag> free;
    std::map<QueueAccount, Bag> held;
    std::vector<Victim> victims;
  };

  static bool Holds(const Unit& unit) { return unit.run != nullptr && !unit.run->preempted; }
  const logv1::Node& NodeOf(NodeId id) const { return db_.nodes()[id].definition; }
  bool InPool(const Unit& unit) const { return NodeOf(unit.run->node).pool() == pool_; }
  const Queue& QueueOf(const std::string& name) const { return *db_.FindQueue(name); }

  PoolPolicy PolicyOf(const std::string& pool) const {
    const auto found = std::ranges::find(policy_.pools, pool, &PoolPolicy::name);
    return found == policy_.pools.end() ? PoolPolicy() : *found;
  }

  double Share(const Bag& bag) const {
    double share = 0;
    for (const std::string& name : policy_.fairness_resources) {
      if (Get(total_, name) == 0) continue;
      share = std::max(
          share, static_cast<double>(Get(bag, name)) / static_cast<double>(Get(total_, name)));
    }
    return share;
  }

  double Cost(const std::string& queue, const Bag& bag) const {
    return Share(bag) * QueueOf(queue).priority_factor;
  }

  bool Supplies(const std::string& pool, const logv1::Shape& shape) const {
    return std::ranges::all_of(shape.requests(), [&](const logv1::Amount& request) {
      return policy_.floating.contains(request.resource()) ||
             std::ranges::any_of(db_.nodes(), [&](const Node& node) {
               return node.definition.pool() == pool &&
                      BagOf(node.definition.capacity()).contains(request.resource());
             });
    });
  }

  bool AtHome(const logv1::Shape& shape, const std::string& pool) const {
    return Supplies(pool, shape) && std::ranges::any_of(db_.nodes(), [&](const Node& node) {
             return node.present && node.definition.pool() == pool &&
                    Matches(shape, node.definition);
           });
  }

  // The ways to use a node, each with the priority of a guest.
  std::vector<std::pair<Where, std::optional<std::int32_t>>> Ways(const Unit& unit) const {
    const Where home = [this](const Member& m, NodeId n) { return Matches(*m.shape, NodeOf(n)); };
    if (!guests_) return {{home, std::nullopt}};
    if (!unit.shape().preemptible()) return {};
    const auto& types = policy_.classes.at(unit.shape().priority_class()).away;
    std::vector<std::pair<Where, std::optional<std::int32_t>>> ways;
    ways.reserve(types.size() + 1);
    for (const PriorityClass::Away& type : types) {
      ways.emplace_back(
          [this, home, &type](const Member& m, NodeId n) {
            return !home(m, n) && Matches(*m.shape, NodeOf(n), {type.tolerations});
          },
          type.priority);
    }
    const Where borrowed = [this, home, &types](const Member& m, NodeId n) {
      bool lent = false;
      for (const PoolPolicy& pool : policy_.pools) {
        if (!AtHome(*m.shape, pool.name) || std::ranges::count(pool.away_pools, pool_) == 0)
          continue;
        lent = lent || Matches(*m.shape, NodeOf(n), {{}, &pool.name});
        for (const auto& type : types) {
          lent = lent || Matches(*m.shape, NodeOf(n), {type.tolerations, &pool.name});
        }
      }
      return lent && !home(m, n);
    };
    ways.emplace_back(borrowed, std::numeric_limits<std::int32_t>::min());
    return ways;
  }

  bool MayEnter(const Unit& unit) const {
    return std::ranges::all_of(unit.members, [&](const Member& member) {
      if (!Supplies(pool_, *member.shape)) return false;
      for (const auto& [where, priority] : Ways(unit)) {
        for (NodeId n = 0; n < db_.nodes().size(); ++n) {
          if (db_.nodes()[n].present && NodeOf(n).pool() == pool_ && where(member, n)) return true;
        }
      }
      return false;
    });
  }

  Bag Caps(const std::string& queue, const std::string& name) const {
    const PriorityClass& priority_class = policy_.classes.at(name);
    Fractions fractions = priority_class.limit_per_queue;
    for (const auto& [pool, own] : priority_class.limit_per_queue_by_pool) {
      for (const auto& [resource, fraction] : pool == pool_ ? own : Fractions()) {
        fractions[resource] = fraction;
      }
    }
    for (const std::string& pool : {std::string(), pool_}) {
      for (const auto& limit : QueueOf(queue).settings.limits()) {
        if (limit.priority_class() == name && limit.pool() == pool) {
          fractions[limit.resource()] = limit.fraction();
        }
      }
    }
    Bag caps;
    for (const auto& [resource, fraction] : fractions) {
      const auto total = static_cast<double>(Get(total_, resource));
      if (fraction < 1 && total > 0) caps[resource] = static_cast<std::int64_t>(total * fraction);
    }
    return caps;
  }

  std::set<std::string> FindUnprotected() {
    std::map<std::string, std::map<std::string, Bag>> wanted;
    for (const Unit& unit : units_) {
      for (const Member& member : unit.members) {
        if (unit.run != nullptr ? Holds(unit) && InPool(unit) && !unit.run->away
                                : !QueueOf(unit.queue).cordoned && AtHome(*member.shape, pool_)) {
          Add(wanted[unit.queue][member.shape->priority_class()], member.requests);
        }
      }
    }
    std::map<std::string, double> demand;
    for (auto& [queue, by_class] : wanted) {
      Bag sum;
      for (auto& [name, bag] : by_class) {
        for (const auto& [resource, cap] : Caps(queue, name))
          bag[resource] = std::min(bag[resource], cap);
        Add(sum, bag);
      }
      demand[queue] = Share(sum);
    }

    std::map<std::string, double> fair;
    std::map<std::string, double> capped;
    std::set<std::string> sated;
    double left = 1;
    for (int pass = 0; pass < 10 && left > 0.01; ++pass) {
      double weights = 0;
      for (const auto& [queue, unused] : demand) {
        if (!sated.contains(queue)) weights += 1 / QueueOf(queue).priority_factor;
      }
      double surplus = 0;
      for (const auto& [queue, most] : demand) {
        if (sated.contains(queue)) continue;
        capped[queue] += left / QueueOf(queue).priority_factor / weights;
        if (pass == 0) fair[queue] = capped[queue];
        if (capped[queue] <= most) continue;
        surplus += capped[queue] - most;
        capped[queue] = most;
        sated.insert(queue);
      }
      left = surplus;
    }

    std::set<std::string> unprotected;
    const double fraction = PolicyOf(pool_).protected_fraction.value_or(policy_.protected_fraction);
    for (const auto& [queue, unused] : demand) {
      const double due = fraction * std::max(fair[queue], capped[queue]);
      if (Share(state_.held[{queue, false}]) > due * (1 + 1e-9)) unprotected.insert(queue);
    }
    return unprotected;
  }

  bool Fits(const Bag& free, const Bag& requests) const {
    return std::ranges::all_of(requests, [&](const auto& request) {
      return policy_.floating.contains(request.first) || request.second <= Get(free, request.first);
    });
  }

  // The running units that `unit` may preempt, in the order to take them.
  std::vector<Victim> Candidates(const Unit& unit, double cost) const {
    const std::int32_t priority = unit.shape().class_priority();
    std::map<QueueAccount, Bag> held = state_.held;
    std::set<const Unit*> taken;
    for (const Victim& victim : state_.victims) taken.insert(victim.unit);
    for (std::vector<Victim> order;;) {
      std::optional<Victim> next;
      std::tuple<int, std::int64_t, double, std::string, decltype(unit.standing)> best;
      for (const Unit& other : units_) {
        if (!Holds(other) || !InPool(other) || !other.shape().preemptible() ||
            taken.contains(&other)) {
          continue;
        }
        const bool open = unprotected_.contains(other.queue);
        const double its_cost = Cost(other.queue, held[{other.queue, other.run->away}]);
        const std::int32_t level = other.run->level;
        if (level > priority || (level == priority && !other.run->away &&
                                 !(open && other.queue != unit.queue && its_cost > cost))) {
          continue;
        }
        const int group = other.run->away ? 2 : open ? 1 : 0;
        const decltype(best) key{group, -std::int64_t{level}, its_cost, other.queue,
                                 other.standing};
        if (next && key < best) continue;
        best = key;
        const Ground ground = other.run->away    ? Ground::kAway
                              : level < priority ? Ground::kUrgency
                                                 : Ground::kFairShare;
        next = {&other, {other.members.front().job, std::get<2>(unit.turn), ground}};
      }
      if (!next) return order;
      order.push_back(*next);
      taken.insert(next->unit);
      Add(held[{next->unit->queue, next->unit->run->away}], next->unit->requests, -1);
    }
  }

  bool FitsWithout(const std::vector<Victim>& victims, NodeId node, const Bag& requests) const {
    Bag free = state_.free[node];
    for (const Victim& victim : victims) {
      for (const Member& member : victim.unit->members) {
        if (member.node == node) Add(free, member.requests);
      }
    }
    return Fits(free, requests);
  }

  std::optional<NodeId> Preempt(const Unit& unit, double cost, const Bag& requests,
                                const std::vector<NodeId>& nodes) {
    std::vector<Victim> victims;
    for (const Victim& candidate : Candidates(unit, cost)) {
      victims.push_back(candidate);
      for (const NodeId node : nodes) {
        if (!FitsWithout(victims, node, requests)) continue;
        for (auto i = std::ssize(victims); i-- > 0;) {
          std::vector<Victim> fewer = victims;
          fewer.erase(fewer.begin() + i);
          if (FitsWithout(fewer, node, requests)) victims = fewer;
        }
        for (const Victim& victim : victims) {
          for (const Member& member : victim.unit->members)
            Add(state_.free[member.node], member.requests);
          Add(state_.held[{victim.unit->queue, victim.unit->run->away}], victim.unit->requests, -1);
          state_.victims.push_back(victim);
        }
        return node;
      }
    }
    return std::nullopt;
  }

  std::optional<NodeId> Fullest(const Bag& requests, const std::vector<NodeId>& nodes) const {
    std::set<std::vector<std::int64_t>> fitting;
    for (const NodeId node : nodes) {
      if (!Fits(state_.free[node], requests)) continue;
      std::vector<std::int64_t> key;
      key.reserve(policy_.packing_resources.size() + 1);
      for (const std::string& name : policy_.packing_resources)
        key.push_back(Get(state_.free[node], name));
      key.push_back(node);
      fitting.insert(key);
    }
    return fitting.empty() ? std::nullopt : std::optional<NodeId>(fitting.begin()->back());
  }

  bool SeatAll(const Unit& unit, const Where& where, std::optional<std::int32_t> away,
               std::optional<double> preempt_at_cost) {
    std::multimap<double, Member> largest_first;
    for (const Member& member : unit.members)
      largest_first.emplace(-Share(member.requests), member);
    const State before = state_;
    std::vector<Plan::Placement> placements;
    for (const auto& [size, member] : largest_first) {
      std::vector<NodeId> nodes;
      for (NodeId n = 0; n < db_.nodes().size(); ++n) {
        if (db_.nodes()[n].present && view_.online[n] != 0 && !NodeOf(n).cordoned() &&
            NodeOf(n).pool() == pool_ && where(member, n)) {
          nodes.push_back(n);
        }
      }
      std::optional<NodeId> node = Fullest(member.requests, nodes);
      if (!node && preempt_at_cost) node = Preempt(unit, *preempt_at_cost, member.requests, nodes);
      if (!node) {
        state_ = before;
        return false;
      }
      Add(state_.free[*node], member.requests, -1);
      placements.push_back({member.job, *node, away});
    }
    std::ranges::copy(placements, std::back_inserter(plan_.placements));
    return true;
  }

  bool Seat(const Unit& unit, double cost) {
    const auto preempting = guests_ ? std::nullopt : std::optional(cost);
    std::set<std::string> values;
    for (const Node& node : db_.nodes()) {
      if (const std::string* value = FindLabel(node.definition, unit.label)) values.insert(*value);
    }
    for (const auto& way : Ways(unit)) {
      if (unit.label.empty() && SeatAll(unit, way.first, way.second, preempting)) return true;
      for (const std::optional<double> at_cost : {std::optional<double>(), preempting}) {
        for (const std::string& value : values) {
          const Where within = [&](const Member& member, NodeId node) {
            const std::string* has = FindLabel(NodeOf(node), unit.label);
            return has != nullptr && *has == value && way.first(member, node);
          };
          if (SeatAll(unit, within, way.second, at_cost)) return true;
        }
      }
    }
    return false;
  }

  bool IsOverLimit(const Unit& unit, const std::vector<const Unit*>& placed_here) const {
    const std::string& name = unit.shape().priority_class();
    Bag held = unit.requests;
    for (const Unit& other : units_) {
      const bool counts = Holds(other) ? InPool(other) && !other.run->away
                                       : std::ranges::count(placed_here, &other) > 0;
      if (counts && other.queue == unit.queue && other.shape().priority_class() == name) {
        Add(held, other.requests);
      }
    }
    return std::ranges::any_of(Caps(unit.queue, name), [&](const auto& cap) {
      return Get(unit.requests, cap.first) > 0 && Get(held, cap.first) > cap.second;
    });
  }

  bool HasFloating(const Unit& unit) {
    Bag taken = added_[pool_];
    Add(taken, unit.requests);
    for (const Unit& other : units_) {
      if (other.run != nullptr && InPool(other)) Add(taken, other.requests);
    }
    return std::ranges::all_of(policy_.floating, [&](const auto& entry) {
      return Get(unit.requests, entry.first) == 0 ||
             Get(taken, entry.first) <= Get(total_, entry.first);
    });
  }

  void Open(const std::string& pool, bool guests) {
    pool_ = pool;
    guests_ = guests;
    total_.clear();
    for (const Node& node : db_.nodes()) {
      if (node.present && node.definition.pool() == pool)
        Add(total_, BagOf(node.definition.capacity()));
    }
    for (const auto& [name, by_pool] : policy_.floating) total_[name] = Get(by_pool, pool);
    state_.held.clear();
    for (const Unit& unit : units_) {
      if (Holds(unit) && InPool(unit))
        Add(state_.held[{unit.queue, unit.run->away}], unit.requests);
    }
    unprotected_ = FindUnprotected();
  }

  void Fill(const std::string& pool, bool guests) {
    Open(pool, guests);
    std::map<std::string, std::vector<const Unit*>> lines;
    for (const Unit& unit : units_) {
      if (unit.run == nullptr && unit.complete && !placed_.contains(&unit) &&
          !QueueOf(unit.queue).cordoned && MayEnter(unit)) {
        lines[unit.queue].push_back(&unit);
      }
    }
    for (auto& [queue, line] : lines) std::ranges::sort(line, {}, &Unit::turn);

    std::set<std::pair<std::string, std::string>> closed;  // A queue, or "" for all; and a kind.
    const auto is_closed = [&](const Unit* unit) {
      return closed.contains({"", unit->kind}) || closed.contains({unit->queue, unit->kind});
    };
    std::vector<const Unit*> placed_here;
    while (!lines.empty()) {
      std::set<std::tuple<std::int64_t, double, std::string>> offers;
      for (const auto& [queue, line] : lines) {
        Bag with = state_.held[{queue, guests}];
        Add(with, line.front()->requests);
        offers.emplace(std::get<0>(line.front()->turn), Cost(queue, with), queue);
      }
      const auto [priority, cost, queue] = *offers.begin();
      std::vector<const Unit*>& line = lines[queue];
      const Unit& unit = *line.front();
      const auto jobs = static_cast<double>(unit.members.size());
      line.erase(line.begin());

      if (is_closed(&unit)) {
        // It was offered before its shape was passed over.
      } else if ((!guests && IsOverLimit(unit, placed_here)) ||
                 jobs > std::min(policy_.rate.burst, policy_.rate_per_queue.burst)) {
        closed.emplace(queue, unit.kind);
      } else if (tokens_.at(queue) < jobs) {
        line.clear();
      } else if (tokens_.at("") < jobs) {
        break;
      } else if (!HasFloating(unit) || !Seat(unit, cost)) {
        closed.emplace("", unit.kind);
      } else {
        placed_here.push_back(&unit);
        if (NotePlaced(unit)) break;
      }
      line.erase(line.begin(), std::ranges::find_if_not(line, is_closed));
      if (line.empty()) lines.erase(queue);
    }
    SpareVictims();
  }

  // Returns whether the pool has had all that one round may give it.
  bool NotePlaced(const Unit& unit) {
    placed_.insert(&unit);
    unprotected_.erase(unit.queue);
    Add(state_.held[{unit.queue, guests_}], unit.requests);
    Add(added_[pool_], unit.requests);
    for (const std::string& bucket : {std::string(), unit.queue}) {
      tokens_.at(bucket) -= static_cast<double>(unit.members.size());
    }
    const bool enough = std::ranges::any_of(policy_.most_per_round, [&](const auto& most) {
      return static_cast<double>(Get(added_[pool_], most.first)) >
             most.second * static_cast<double>(Get(total_, most.first));
    });
    capped_ = capped_ || enough;
    return enough;
  }

  void SpareVictims() {
    std::vector<Plan::Preemption> needed;
    for (; !state_.victims.empty(); state_.victims.pop_back()) {
      std::vector<Bag> free = state_.free;
      bool fits = true;
      for (const Member& member : state_.victims.back().unit->members) {
        fits = fits && Fits(free[member.node], member.requests);
        Add(free[member.node], member.requests, -1);
      }
      if (fits) {
        state_.free = free;
      } else {
        needed.insert(needed.begin(), state_.victims.back().preemption);
      }
    }
    std::ranges::copy(needed, std::back_inserter(plan_.preemptions));
  }

  const View& view_;
  const JobDb& db_;
  const Policy& policy_;
  std::map<std::string, double>& tokens_;
  const std::vector<Unit> units_;
  std::set<std::string> pools_;
  State state_;
  std::set<const Unit*> placed_;
  std::map<std::string, Bag> added_;
  bool capped_ = false;
  Plan plan_;

  // Of the pool whose turn it is:
  std::string pool_;
  bool guests_ = false;
  Bag total_;
  std::set<std::string> unprotected_;
};

}  // namespace

Plan ReferenceScheduler::Schedule(const View& view, const Policy& policy) {
  const std::chrono::duration<double> passed = view.now - std::exchange(last_round_, view.now);
  const auto refill = [&](const std::string& bucket, const RateLimit& limit) {
    double& tokens = tokens_.emplace(bucket, limit.burst).first->second;
    if (passed.count() > 0)
      tokens = std::min(limit.burst, tokens + (passed.count() * limit.per_second));
  };
  refill("", policy.rate);
  for (const Queue& queue : view.db.queues()) refill(queue.name, policy.rate_per_queue);
  return Round(view, policy, tokens_).Run();
}

}  // namespace armada
