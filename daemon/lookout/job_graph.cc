#include "daemon/lookout/job_graph.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/api/proto/armadad/log.pb.h"
#include "daemon/lookout/job_search.h"

namespace armada {
namespace {

constexpr std::size_t kMostNodes = 300;
constexpr int kMostEdges = 3000;

// A job or an array, with its reruns.
struct Unit {
  JobNumber first_job = 0;
  JobNumber hold = 0;  // That it was first submitted with.
  bool array = false;
  bool has_outside_parents = false;
  StateTally states;
};

class GraphMaker {
 public:
  explicit GraphMaker(ViewReader& views) : views_(views) {}

  Status ReadJobs(JobSetId job_set) {
    return views_.db().Query(
        "SELECT number, state, hold, array_first, supersedes, superseded_by"
        " FROM jobs INDEXED BY jobs_by_set WHERE job_set = ? ORDER BY number",
        [&](sqlite::Row row) {
          const auto number = static_cast<JobNumber>(row.Int());
          const auto state = static_cast<int>(row.Int());
          const auto hold = static_cast<JobNumber>(row.Int());
          const auto array = static_cast<JobNumber>(row.Int());
          const auto supersedes = static_cast<JobNumber>(row.Int());
          const auto kin = Find(supersedes != 0 ? supersedes : array);
          const bool known = kin != members_.end() && (supersedes != 0 || array != 0) &&
                             (supersedes == 0 || kin->first == supersedes);
          const std::size_t unit = known ? kin->second : units_.size();
          if (!known) units_.push_back({.first_job = number, .hold = hold, .array = array != 0});
          members_.emplace_back(number, unit);
          if (row.Int() == 0) units_[unit].states.Add(state);
        },
        job_set);
  }

  // Until there are too many nodes or edges.
  Status FindEdges() {
    for (std::size_t child = 0; child < units_.size() && !cut_short_; ++child) {
      if (units_[child].hold == 0) continue;
      ASSIGN_OR_RETURN(const std::string bytes, views_.HoldConditions(units_[child].hold));
      armadad::log::v1::JobsHeld hold;
      hold.ParseFromString(bytes);
      Show(child);
      for (const auto& condition : hold.conditions()) {
        for (const auto& parents : condition.parents()) {
          AddParents(child, parents.first(), parents.count(), condition.rule());
        }
      }
    }
    return OkStatus();
  }

  StatusOr<v1::JobGraph> Finish() {
    v1::JobGraph graph;
    graph.set_cut_short(cut_short_);
    std::map<std::size_t, std::uint32_t> index_of;
    for (const std::size_t shown : shown_) {
      const Unit& unit = units_[shown];
      index_of[shown] = graph.nodes_size();
      ASSIGN_OR_RETURN(const JobLinkRow latest, views_.LatestOf(unit.first_job));
      ASSIGN_OR_RETURN(const JobRow job, views_.Job(latest.number));
      v1::JobGraph::Node& node = *graph.add_nodes();
      node.set_id(job.id.Ulid());
      node.set_name(job.name);
      node.set_array(unit.array);
      node.set_has_outside_parents(unit.has_outside_parents);
      unit.states.WriteTo(*node.mutable_states());
    }
    for (const auto& [ends, rule] : edges_) {
      v1::JobGraph::Edge& edge = *graph.add_edges();
      edge.set_parent(index_of.at(ends.first));
      edge.set_child(index_of.at(ends.second));
      edge.set_rule(v1::Rule_Name(rule));
    }
    return graph;
  }

 private:
  using Members = std::vector<std::pair<JobNumber, std::size_t>>;  // In order, with their units.

  // The first that is not before `job`.
  Members::const_iterator Find(JobNumber job) const {
    return std::ranges::lower_bound(members_, job, {}, &Members::value_type::first);
  }

  bool Show(std::size_t unit) {
    if (shown_.size() < kMostNodes) shown_.insert(unit);
    cut_short_ = cut_short_ || !shown_.contains(unit);
    return shown_.contains(unit);
  }

  void AddParents(std::size_t child, JobNumber first, std::uint64_t count, v1::Rule rule) {
    const auto begin = Find(first);
    const auto end = Find(first + count);
    if (std::cmp_less(end - begin, count)) units_[child].has_outside_parents = true;
    for (auto member = begin; member != end && !cut_short_; ++member) {
      if (member != begin && member->second == std::prev(member)->second) continue;
      cut_short_ = std::cmp_greater_equal(edges_.size(), kMostEdges);
      if (!cut_short_ && Show(child) && Show(member->second)) {
        edges_.try_emplace({member->second, child}, rule);
      }
    }
  }

  ViewReader& views_;
  std::vector<Unit> units_;
  Members members_;
  std::set<std::size_t> shown_;
  std::map<std::pair<std::size_t, std::size_t>, v1::Rule> edges_;
  bool cut_short_ = false;
};

}  // namespace

StatusOr<v1::JobGraph> GraphOf(ViewReader& views, JobSetId job_set) {
  GraphMaker maker(views);
  RETURN_IF_ERROR(maker.ReadJobs(job_set));
  RETURN_IF_ERROR(maker.FindEdges());
  return maker.Finish();
}

}  // namespace armada
