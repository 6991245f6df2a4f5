#include "core/spec/array.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/gang.h"
#include "core/spec/limits.h"
#include "core/spec/problems.h"

namespace armada {
namespace {

constexpr std::int64_t kLargest = std::numeric_limits<std::uint32_t>::max();

std::optional<std::uint32_t> ParseWhole(std::string_view text, std::int64_t least) {
  const std::int64_t number = ParseInt(Trim(text)).value_or(-1);
  if (number < least || number > kLargest) return std::nullopt;
  return static_cast<std::uint32_t>(number);
}

// What stands before the separator, and what after, if it is there.
std::pair<std::string_view, std::optional<std::string_view>> Cut(std::string_view text,
                                                                 char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, at), text.substr(at + 1)};
}

Status TooLarge() {
  return InvalidArgument("an array has at most {} elements; split it", kMaxElementsPerSubmit);
}

// The limit as it was written, in either of its places.
std::optional<std::string_view> LimitText(const api::JobSubmitRequestItem& job) {
  if (const std::string* text = FindAnnotation(job, annotation::kMaxRunning)) return *text;
  const std::string* ranges = FindAnnotation(job, annotation::kArray);
  return ranges == nullptr ? std::nullopt : Cut(*ranges, '%').second;
}

Verdict CheckLimit(const api::JobSubmitRequestItem& job, std::string_view text) {
  const std::string* ranges = FindAnnotation(job, annotation::kArray);
  if (!IsArray(job)) return Refuse("", "only an array has elements to limit; remove this");
  if (!ParseWhole(text, 1)) {
    return Refuse("", "'{}' is not a number of jobs to run at once; use a whole number from 1 up",
                  Excerpt(text));
  }
  if (GangOf(job)) return Refuse("", "a gang starts whole, so it cannot be limited; remove this");
  if (ranges != nullptr && Cut(*ranges, '%').second &&
      FindAnnotation(job, annotation::kMaxRunning) != nullptr) {
    return Refuse("", "the array has a limit after its %; keep one");
  }
  return std::nullopt;
}

}  // namespace

StatusOr<Array::Range> Array::ParseRange(std::string_view text) {
  const auto [bounds, step_text] = Cut(text, ':');
  const auto [first_text, last_text] = Cut(bounds, '-');
  const std::optional<std::uint32_t> first = ParseWhole(first_text, 0);
  const std::optional<std::uint32_t> last = last_text ? ParseWhole(*last_text, 0) : first;
  const std::optional<std::uint32_t> step = ParseWhole(step_text.value_or("1"), 1);
  if (!first || !last || (step_text && !last_text)) {
    return InvalidArgument(
        "'{}' is not a range of indexes from 0 to {}; write one such as 1-100, 0-90:10 or 1,5,9",
        Excerpt(text), kLargest);
  }
  if (!step) return InvalidArgument("'{}' has no valid step; use 1 or more", Excerpt(text));
  if (*first > *last) {
    return InvalidArgument("'{}' runs backwards; write {}-{}", Excerpt(text), *last, *first);
  }
  return Range{*first, *last, *step};
}

StatusOr<Array> Array::FromRanges(std::string_view text) {
  Array array;
  std::uint64_t size = 0;
  for (const std::string_view part : Split(Cut(text, '%').first, ',')) {
    ASSIGN_OR_RETURN(const Range range, ParseRange(part));
    size += std::uint64_t{(range.last - range.first) / range.step} + 1;
    if (size > kMaxElementsPerSubmit) return TooLarge();
    array.ranges_.push_back(range);
  }
  array.size_ = size;

  const auto overlap = [](const Range& a, const Range& b) { return a.last >= b.first; };
  if (std::ranges::adjacent_find(array.ranges_, overlap) == array.ranges_.end()) return array;
  std::vector<std::uint32_t> indexes;
  indexes.reserve(size);
  array.Visit([&](std::uint32_t index, std::string_view) { indexes.push_back(index); });
  std::ranges::sort(indexes);
  const auto repeated = std::ranges::adjacent_find(indexes);
  if (repeated == indexes.end()) return array;
  return InvalidArgument("the index {} is given twice; remove one", *repeated);
}

StatusOr<Array> Array::FromLines(std::string text) {
  Array array;
  array.lines_ = std::move(text);
  Status fault;
  array.Visit([&](std::uint32_t line, std::string_view item) {
    ++array.size_;
    if (!fault.ok()) return;
    if (item.find('\0') != std::string_view::npos) {
      fault = InvalidArgument(
          "line {} has a NUL byte, which no program can be given; give one item a line", line);
    } else if (item.size() > kMaxArrayItemBytes) {
      fault = InvalidArgument("line {} is longer than the limit of {}; give a file's name instead",
                              line, HumanBytes(kMaxArrayItemBytes));
    }
  });
  RETURN_IF_ERROR(fault);
  if (array.size_ > kMaxElementsPerSubmit) return TooLarge();
  if (array.size_ == 0) return InvalidArgument("there are no lines, and so no jobs; give some");
  return array;
}

void Array::Visit(absl::FunctionRef<void(std::uint32_t, std::string_view)> visit) const {
  for (const Range& range : ranges_) {
    for (std::uint64_t index = range.first; index <= range.last; index += range.step) {
      visit(index, "");
    }
  }
  std::string_view rest = lines_;
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  const char line_end = rest.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::uint32_t number = 1; !rest.empty(); ++number) {
    auto [line, after] = Cut(rest, line_end);
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!Trim(line).empty()) visit(number, line);
    rest = after.value_or("");
  }
}

bool IsArray(const api::JobSubmitRequestItem& job) {
  return FindAnnotation(job, annotation::kArray) != nullptr ||
         FindAnnotation(job, annotation::kArrayItems) != nullptr;
}

StatusOr<Array> ArrayOf(const api::JobSubmitRequestItem& job, std::string more_items) {
  const std::string* items = FindAnnotation(job, annotation::kArrayItems);
  if (items == nullptr) return Array::FromRanges(*FindAnnotation(job, annotation::kArray));
  return Array::FromLines(*items + std::move(more_items));
}

std::uint32_t MaxRunningOf(const api::JobSubmitRequestItem& job) {
  return ParseWhole(LimitText(job).value_or(""), 1).value_or(0);
}

std::optional<Problem> ValidateArray(const api::JobSubmitRequestItem& job) {
  const std::string* ranges = FindAnnotation(job, annotation::kArray);
  const std::string* items = FindAnnotation(job, annotation::kArrayItems);
  if (ranges != nullptr && items != nullptr) {
    return InAnnotation(annotation::kArray,
                        Refuse("", "an array has either indexes or lines; keep one"));
  }
  // Empty items may be followed by more, which only the server sees.
  if (ranges != nullptr || (items != nullptr && !items->empty())) {
    if (const Status status = ArrayOf(job).status(); !status.ok()) {
      return InAnnotation(ranges != nullptr ? annotation::kArray : annotation::kArrayItems,
                          Refuse("", "{}", Message(status)));
    }
  }
  const std::optional<std::string_view> limit = LimitText(job);
  if (!limit) return std::nullopt;
  const bool apart = FindAnnotation(job, annotation::kMaxRunning) != nullptr;
  return InAnnotation(apart ? annotation::kMaxRunning : annotation::kArray,
                      CheckLimit(job, *limit));
}

}  // namespace armada
