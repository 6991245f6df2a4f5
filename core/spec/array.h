#pragma once

// An array is one spec that stands for many jobs, its elements. They are numbered by the annotation
// kArray, as in "1-100:2,200%4", or there is one for each line of kArrayItems.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "core/base/status.h"
#include "core/spec/job_spec.h"

namespace armada {

inline constexpr std::string_view kArrayIndexVariable = "ARMADA_ARRAY_INDEX";
inline constexpr std::string_view kArrayItemVariable = "ARMADA_ARRAY_ITEM";

class Array {
 public:
  // Errors are kInvalidArgument, and name neither a flag nor a field.
  static StatusOr<Array> FromRanges(std::string_view text);
  // An element's index is its line's number. Empty lines have none. CRLF and a BOM are dropped.
  static StatusOr<Array> FromLines(std::string text);

  std::uint32_t size() const { return size_; }
  // In the order written. `item` is empty in an array of ranges.
  void Visit(absl::FunctionRef<void(std::uint32_t index, std::string_view item)> visit) const;

 private:
  struct Range {
    std::uint32_t first = 0;
    std::uint32_t last = 0;
    std::uint32_t step = 1;
  };

  static StatusOr<Range> ParseRange(std::string_view text);

  std::vector<Range> ranges_;
  std::string lines_;
  std::uint32_t size_ = 0;
};

bool IsArray(const api::JobSubmitRequestItem& job);

// Of a valid job that IsArray. `more_items` is added to those of its annotation.
StatusOr<Array> ArrayOf(const api::JobSubmitRequestItem& job, std::string more_items = "");

// How many elements of a valid job may run at once; 0 for any number.
std::uint32_t MaxRunningOf(const api::JobSubmitRequestItem& job);

// For a job whose gang annotations are valid. ValidateJob includes it.
std::optional<Problem> ValidateArray(const api::JobSubmitRequestItem& job);

}  // namespace armada
