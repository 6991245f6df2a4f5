#include "daemon/lookout/job_search.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "core/base/text.h"

namespace armada {
namespace {

using Field = v1::JobField;

constexpr std::uint32_t kNoGroup = ~std::uint32_t{0};

const TextTable& StateNames() {
  static const TextTable names = [] {
    TextTable table;
    for (int state = 0; state < api::JobState_ARRAYSIZE; ++state) {
      table.Set(state, api::JobState_Name(state));
    }
    return table;
  }();
  return names;
}

class TextMatcher {
 public:
  explicit TextMatcher(const v1::FieldFilter& filter) : match_(filter.match()) {
    for (const std::string& text : filter.any_of()) {
      exact_.insert(text);
      lowered_.push_back(Lower(text));
    }
  }

  bool Matches(std::string_view text) {
    if (match_ == v1::FieldFilter::EXACT) return exact_.contains(text);
    scratch_ = text;
    for (char& c : scratch_) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return std::ranges::any_of(lowered_, [&](const std::string& wanted) {
      return match_ == v1::FieldFilter::CONTAINS ? scratch_.find(wanted) != std::string::npos
                                                 : scratch_.starts_with(wanted);
    });
  }

 private:
  const v1::FieldFilter::Match match_;
  absl::flat_hash_set<std::string_view> exact_;
  std::vector<std::string> lowered_;
  std::string scratch_;
};

// Puts those of `items` that belong on the page in order, and returns them.
template <typename Item, typename Before>
std::span<Item> SortPage(std::vector<Item>& items, std::size_t skip, std::size_t take,
                         const Before& before) {
  skip = std::min(skip, items.size());
  const auto first = items.begin() + static_cast<std::ptrdiff_t>(skip);
  const auto last = first + static_cast<std::ptrdiff_t>(std::min(take, items.size() - skip));
  std::nth_element(items.begin(), last, items.end(), before);
  if (skip > 0) std::nth_element(items.begin(), first, last, before);
  std::sort(first, last, before);
  return {first, last};
}

struct GroupTotals {
  std::uint32_t key = 0;
  std::uint32_t first_job = 0;
  std::uint32_t last_job = 0;
  std::uint32_t jobs = 0;
  std::int64_t last_changed_us = 0;
  StateTally states;
};

}  // namespace

void StateTally::WriteTo(google::protobuf::RepeatedPtrField<v1::StateCount>& counts) const {
  for (int state = 0; state < api::JobState_ARRAYSIZE; ++state) {
    if (jobs_.at(state) == 0) continue;
    v1::StateCount& count = *counts.Add();
    count.set_state(static_cast<api::JobState>(state));
    count.set_jobs(jobs_.at(state));
  }
}

inline std::uint32_t JobSearch::Column::Key(std::uint32_t job) const {
  switch (name) {
    case Field::QUEUE:
    case Field::JOB_SET:
      return jobs[job].job_set;
    case Field::OWNER:
      return jobs[job].owner;
    case Field::STATE:
      return jobs[job].state;
    default:
      return runs != nullptr ? runs[job].node : jobs[job].spec;
  }
}

inline std::int64_t JobSearch::Column::Number(std::uint32_t job) const {
  switch (name) {
    case Field::SUPERSEDED:
      return jobs[job].superseded ? 1 : 0;
    case Field::CHANGED:
      return jobs[job].changed_us;
    case Field::PRIORITY:
      return jobs[job].priority;
    case Field::ATTEMPTS:
      return jobs[job].attempts;
    case Field::STARTED:
      return runs[job].started_us;
    case Field::DURATION:
      if (runs[job].started_us == kNoNumber) return kNoNumber;
      return (runs[job].ended_us == kNoNumber ? now_us : runs[job].ended_us) - runs[job].started_us;
    case Field::EXIT_CODE:
      return runs[job].exit_code < 0 ? kNoNumber : runs[job].exit_code;
    case Field::PEAK_MEMORY:
      return runs[job].peak_memory_bytes;
    case Field::CPU_TIME:
      return runs[job].cpu_time_us;
    default:
      return jobs[job].submitted_us;
  }
}

JobSearch::JobSearch(JobTable& table, ViewReader& views, Time now)
    : table_(table), views_(views), now_(now), found_(table.jobs().size()) {
  std::iota(found_.begin(), found_.end(), 0);
}

StatusOr<JobSearch::Column> JobSearch::Load(const Field& field) {
  using SpecText = JobTable::SpecText;
  const Field::Name name = field.name();
  if (name == Field::NAME_UNSPECIFIED || !Field::Name_IsValid(name) ||
      (name == Field::ANNOTATION) == field.annotation().empty()) {
    return InvalidArgument("name a field, and give a key with ANNOTATION alone");
  }
  Column column{.name = name, .jobs = table_.jobs().data(), .now_us = ToMicros(now_)};
  const bool of_node = name == Field::NODE || name == Field::EXECUTOR || name == Field::POOL;
  if (of_node || name >= Field::STARTED) {
    ASSIGN_OR_RETURN(const std::vector<RunFacts>* runs, table_.Runs(views_));
    column.runs = runs->data();
  }
  if (of_node) {
    ASSIGN_OR_RETURN(const JobTable::NodeTexts* nodes, table_.Nodes(views_));
    column.texts = name == Field::NODE   ? &nodes->names
                   : name == Field::POOL ? &nodes->pools
                                         : &nodes->executors;
  } else if (name == Field::NAME || name == Field::NAMESPACE || name == Field::ANNOTATION) {
    const SpecText kind = name == Field::NAME        ? SpecText::kName
                          : name == Field::NAMESPACE ? SpecText::kNamespace
                                                     : SpecText::kAnnotation;
    ASSIGN_OR_RETURN(column.texts, table_.SpecTexts(views_, kind, field.annotation()));
  }
  if (name == Field::QUEUE) column.texts = &table_.queues();
  if (name == Field::JOB_SET) column.texts = &table_.set_names();
  if (name == Field::OWNER) column.texts = &table_.owners();
  if (name == Field::STATE) column.texts = &StateNames();
  return column;
}

Status JobSearch::Keep(const v1::FieldFilter& filter) {
  ASSIGN_OR_RETURN(const Column column, Load(filter.field()));
  const bool is_text = column.texts != nullptr || column.name == Field::ID;
  if (is_text ? filter.has_at_least() || filter.has_at_most() : !filter.any_of().empty()) {
    return InvalidArgument(
        "{} is {}", Field::Name_Name(column.name),
        is_text ? "a text; filter it by any_of" : "a number; filter it by at_least and at_most");
  }
  if (column.name == Field::ID) return KeepIds(filter);
  if (!is_text) {
    const std::int64_t least = filter.has_at_least() ? filter.at_least() : kNoNumber;
    const std::int64_t most =
        filter.has_at_most() ? filter.at_most() : std::numeric_limits<std::int64_t>::max();
    std::erase_if(found_, [&](std::uint32_t job) {
      const std::int64_t number = column.Number(job);
      return number == kNoNumber || number < least || number > most;
    });
    return OkStatus();
  }

  enum Verdict : std::uint8_t { kUnknown, kPasses, kFails };
  TextMatcher matcher(filter);
  // The last stands for every key that has no text.
  std::vector<Verdict> verdicts(column.texts->size() + 1, kUnknown);
  std::erase_if(found_, [&](std::uint32_t job) {
    const std::uint32_t key = std::min(column.Key(job), column.texts->size());
    Verdict& verdict = verdicts[key];
    if (verdict == kUnknown) verdict = matcher.Matches((*column.texts)[key]) ? kPasses : kFails;
    return verdict == kFails;
  });
  return OkStatus();
}

Status JobSearch::KeepIds(const v1::FieldFilter& filter) {
  absl::flat_hash_set<std::uint32_t> wanted;
  for (const std::string& id : filter.any_of()) {
    ASSIGN_OR_RETURN(const std::optional<JobRow> job, views_.FindJob(Trim(id)));
    if (job) wanted.insert(static_cast<std::uint32_t>(table_.LowerBound(job->number)));
  }
  std::erase_if(found_, [&](std::uint32_t job) { return !wanted.contains(job); });
  return OkStatus();
}

StatusOr<std::vector<JobNumber>> JobSearch::Page(const Field& order, bool descending,
                                                 std::size_t skip, std::size_t take) {
  std::vector<JobNumber> page;
  const auto add = [&](std::uint32_t job) { page.push_back(table_.jobs()[job].number); };
  if (order.name() == Field::NAME_UNSPECIFIED || order.name() == Field::SUBMITTED ||
      order.name() == Field::ID) {
    for (std::size_t at = skip; at < found_.size() && page.size() < take; ++at) {
      add(found_[descending ? found_.size() - 1 - at : at]);
    }
    return page;
  }

  ASSIGN_OR_RETURN(const Column column, Load(order));
  const auto sort_by = [&](const auto& value_of, const auto& lacks) {
    using Item = std::pair<decltype(value_of(0)), std::uint32_t>;
    std::vector<Item> items;
    items.reserve(found_.size());
    for (const std::uint32_t job : found_) items.emplace_back(value_of(job), job);
    const auto before = [&](const Item& a, const Item& b) {
      if (lacks(a.first) != lacks(b.first)) return lacks(b.first);
      return descending ? b < a : a < b;
    };
    for (const Item& item : SortPage(items, skip, take, before)) add(item.second);
  };
  if (column.texts != nullptr) {
    sort_by([&](std::uint32_t job) { return (*column.texts)[column.Key(job)]; },
            [](std::string_view text) { return text.empty(); });
  } else {
    sort_by([&](std::uint32_t job) { return column.Number(job); },
            [](std::int64_t number) { return number == kNoNumber; });
  }
  return page;
}

Status JobSearch::Group(const v1::GroupJobsRequest& request, v1::JobGroups& groups) {
  ASSIGN_OR_RETURN(const Column column, Load(request.by()));
  if (column.texts == nullptr) {
    return InvalidArgument("jobs cannot be grouped by {}; choose a text, such as QUEUE or STATE",
                           Field::Name_Name(column.name));
  }
  const TextTable& texts = *column.texts;
  const std::vector<JobFacts>& jobs = table_.jobs();
  std::vector<GroupTotals> totals;
  std::vector<std::uint32_t> group_of_key(texts.size() + 1, kNoGroup);
  absl::flat_hash_map<std::string_view, std::uint32_t> group_of_text;
  for (const std::uint32_t job : found_) {
    const std::uint32_t key = std::min(column.Key(job), texts.size());
    std::uint32_t& index = group_of_key[key];
    if (index == kNoGroup) {
      index = static_cast<std::uint32_t>(totals.size());
      // Sets of one name in two queues are two.
      if (column.name != Field::JOB_SET) {
        index = group_of_text.try_emplace(texts[key], index).first->second;
      }
      if (index == totals.size()) totals.push_back({.key = key, .first_job = job});
    }
    GroupTotals& group = totals[index];
    group.last_job = job;
    ++group.jobs;
    group.last_changed_us = std::max(group.last_changed_us, jobs[job].changed_us);
    group.states.Add(jobs[job].state);
  }

  const auto ascending = [&](const GroupTotals& a, const GroupTotals& b) {
    if (request.order() == v1::GroupJobsRequest::VALUE && texts[a.key] != texts[b.key]) {
      return texts[a.key] < texts[b.key];
    }
    if (request.order() == v1::GroupJobsRequest::JOBS && a.jobs != b.jobs) return a.jobs < b.jobs;
    return a.last_job < b.last_job;
  };
  const auto before = [&](const GroupTotals& a, const GroupTotals& b) {
    return request.descending() ? ascending(b, a) : ascending(a, b);
  };
  groups.set_total(totals.size());
  for (const GroupTotals& total : SortPage(totals, request.skip(), request.take(), before)) {
    v1::JobGroups::Group& group = *groups.add_groups();
    const std::string_view value = texts[total.key];
    group.set_value(IsUtf8(value) ? std::string(value) : Printable(value));
    if (column.name == Field::JOB_SET) group.set_queue(std::string(table_.queues()[total.key]));
    group.set_jobs(total.jobs);
    total.states.WriteTo(*group.mutable_states());
    group.set_first_submitted_us(jobs[total.first_job].submitted_us);
    group.set_last_submitted_us(jobs[total.last_job].submitted_us);
    group.set_last_changed_us(total.last_changed_us);
  }
  return OkStatus();
}

}  // namespace armada
