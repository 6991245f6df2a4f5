#include "daemon/server/log_lines.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kCharacterBytes = 4;
// A mark is read in blocks. A line is cut only after a whole block without a newline, so the lines
// of a block follow from its neighbours alone, and are the same wherever a reader begins.
constexpr std::size_t kBlockBytes = kWholeLineBytes + kCharacterBytes;
constexpr std::uint64_t kMaxTailBytes = std::uint64_t{256} << 20U;

// The lines that begin in one block of a mark.
struct Block {
  struct Line {
    std::size_t begin = 0;  // In `data`.
    std::size_t size = 0;
  };

  std::string data;
  std::int64_t time_ns = 0;  // Of the first byte of `data`.
  std::vector<Line> lines;

  std::int64_t TimeOf(const Line& line) const {
    return time_ns + static_cast<std::int64_t>(line.begin);
  }
};

// Where a line that begins at `begin` is cut if it has not ended by then: past the first block that
// it fills, at the start of a character. `data` begins with a block.
std::size_t CutOf(std::string_view data, std::size_t begin) {
  // A piece may begin a few bytes into its block, after the character that straddled the edge.
  const std::size_t edge =
      (((begin + kBlockBytes - kCharacterBytes) / kBlockBytes) + 1) * kBlockBytes;
  std::size_t cut = edge;
  while (cut < data.size() && cut - edge < kCharacterBytes - 1 && ContinuesCharacter(data[cut])) {
    ++cut;
  }
  return std::min(cut, data.size());
}

StatusOr<Block> ReadBlock(const LogMarks& marks, const LogMark& mark, std::uint64_t index) {
  const std::size_t lead = index == 0 ? 0 : kBlockBytes;
  const std::uint64_t from = (index * kBlockBytes) - lead;
  Block block{.time_ns = mark.time_ns + static_cast<std::int64_t>(from)};
  ASSIGN_OR_RETURN(block.data, marks.Read(mark, from, lead + (2 * kBlockBytes) + kCharacterBytes));

  const std::string_view data = block.data;
  for (std::size_t begin = 0; begin < std::min(data.size(), lead + kBlockBytes);) {
    const std::size_t cut = CutOf(data, begin);
    const std::size_t newline = data.substr(0, cut + 1).find('\n', begin);
    const bool ended = newline != std::string_view::npos;
    if (begin >= lead) block.lines.push_back({begin, (ended ? newline : cut) - begin});
    begin = ended ? newline + 1 : cut;
  }
  return block;
}

std::uint64_t BlocksIn(const LogMark& mark) { return (mark.size + kBlockBytes - 1) / kBlockBytes; }

// The first block that may have a line of this time or later.
std::uint64_t FirstBlock(const LogMark& mark, std::int64_t since_ns) {
  return since_ns <= mark.time_ns ? 0 : (since_ns - mark.time_ns) / kBlockBytes;
}

// The time of the first of the last `wanted` lines, but none before the query's.
StatusOr<std::int64_t> FindTail(const LogMarks& marks, const LineQuery& query, std::uint64_t first,
                                std::uint64_t end, std::uint64_t wanted) {
  std::uint64_t bytes = 0;
  for (std::uint64_t index = end; index-- > first;) {
    ASSIGN_OR_RETURN(const LogMark mark, marks.At(index));
    if (!query.streams.at(mark.stream)) continue;
    for (std::uint64_t at = BlocksIn(mark); at-- > FirstBlock(mark, query.since_ns);) {
      ASSIGN_OR_RETURN(const Block block, ReadBlock(marks, mark, at));
      if (wanted <= block.lines.size()) {
        return std::max(query.since_ns, block.TimeOf(block.lines[block.lines.size() - wanted]));
      }
      wanted -= block.lines.size();
      bytes += std::min<std::uint64_t>(mark.size, kBlockBytes);
      if (bytes <= kMaxTailBytes) continue;
      return Error(StatusCode::kOutOfRange,
                   "that many lines are over {}; ask for fewer, or read from the start",
                   HumanBytes(kMaxTailBytes));
    }
  }
  return query.since_ns;
}

}  // namespace

Status VisitLines(const LogMarks& marks, const LineQuery& query,
                  absl::FunctionRef<bool(std::int64_t time_ns, std::string_view line)> visit) {
  if (query.tail == 0U) return OkStatus();
  std::int64_t since_ns = query.since_ns;
  const auto too_early = [&](const LogMark& mark) {
    return mark.attempt < query.first_attempt || mark.end_ns() <= since_ns;
  };
  ASSIGN_OR_RETURN(std::uint64_t first, marks.Find(too_early));
  ASSIGN_OR_RETURN(const std::uint64_t end, marks.Find([&](const LogMark& mark) {
    return mark.attempt <= query.last_attempt;
  }));
  if (query.tail) {
    ASSIGN_OR_RETURN(since_ns, FindTail(marks, query, first, end, *query.tail));
    ASSIGN_OR_RETURN(first, marks.Find(too_early));
  }

  for (std::uint64_t index = first; index < end; ++index) {
    ASSIGN_OR_RETURN(const LogMark mark, marks.At(index));
    if (!query.streams.at(mark.stream)) continue;
    for (std::uint64_t at = FirstBlock(mark, since_ns); at < BlocksIn(mark); ++at) {
      ASSIGN_OR_RETURN(const Block block, ReadBlock(marks, mark, at));
      if (block.data.empty()) break;  // The file is gone, or shorter than it was.
      for (const Block::Line& line : block.lines) {
        const std::string_view text = std::string_view(block.data).substr(line.begin, line.size);
        if (block.TimeOf(line) >= since_ns && !visit(block.TimeOf(line), text)) return OkStatus();
      }
    }
  }
  return OkStatus();
}

}  // namespace armada
