#pragma once

// The jobs of a sweep differ only in a few words. This tells so from their bytes, for a fraction of
// what it costs to parse, check and complete each.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace armada {

// A serialised api.JobSubmitRequestItem, split into its *words* and its *frame*. The words are its
// containers' commands, arguments and variables' values; init containers belong to the frame.
//
// A word of up to 4 KiB of printable ASCII is *plain*, and so is a client id of that kind within
// its own limit. No check, default or choice of place may tell one plain word from another. So
// what holds for one job holds for all that have its frame.
class JobOutline {
 public:
  // Nothing if the job is large or oddly encoded; it may be valid all the same. `job` must outlive
  // the result.
  static std::optional<JobOutline> Of(std::string_view job);

  // The job with one letter in place of all that is plain.
  const std::string& frame() const { return frame_; }
  std::string_view client_id() const { return client_id_; }
  // The first container's command, and then its arguments, if they were written in that order.
  std::vector<std::string_view> CommandLine() const;

  // Whether `job` has the same words in the same places and order.
  bool HasWordsOf(std::string_view job) const;
  // `model` with our words for its own. HasWordsOf(model) must hold for some job with our frame.
  std::string Fill(std::string_view model) const;

 private:
  enum class Part : std::uint8_t;
  struct Word {
    int container = 0;
    Part part{};
    std::string_view text;

    bool operator==(const Word&) const = default;
  };
  class Rewriter;

  std::string frame_;
  std::string_view client_id_;
  std::vector<Word> words_;
};

}  // namespace armada
