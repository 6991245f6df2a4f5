#include "daemon/log/pulsar/fold.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace armada::pulsar {
namespace {

constexpr std::string_view kMagic = "ARMADA";

// What a message costs beyond its records, in storage and in time to read.
constexpr std::uint64_t kBytesPerMessage = 128;
constexpr std::uint64_t kBytesPerMark = 128U << 10U;
constexpr int kMaxMarks = 48;

// Drops the mark whose neighbours are closest for their distance from the end, so that the way from
// a mark to a position stays a fraction of the way from there to the end.
void ThinMarks(State& state) {
  int least_missed = 1;
  double least = std::numeric_limits<double>::max();
  for (int i = 1; i + 1 < state.marks_size(); ++i) {
    const std::uint64_t before = state.marks(i - 1).bytes();
    const double gap = static_cast<double>(state.marks(i + 1).bytes() - before) /
                       static_cast<double>(state.cursor().bytes() - before);
    if (gap < least) {
      least = gap;
      least_missed = i;
    }
  }
  state.mutable_marks()->DeleteSubrange(least_missed, 1);
}

void Mark(State& state) {
  const Cursor& last = state.marks().empty() ? state.start() : *state.marks().rbegin();
  if (state.cursor().in_batch() || state.cursor().bytes() < last.bytes() + kBytesPerMark) return;
  *state.add_marks() = state.cursor();
  if (state.marks_size() > kMaxMarks) ThinMarks(state);
}

void StartAtBase(State& state) {
  if (state.snapshot().position() < state.base().position()) state.clear_snapshot();
  const Cursor& start = state.base().start();
  *state.mutable_start() = start;
  const auto passed = std::ranges::count_if(
      state.marks(), [&](const Cursor& mark) { return !IsAfter(mark, start); });
  state.mutable_marks()->DeleteSubrange(0, static_cast<int>(passed));
}

}  // namespace

Status CheckFormat(std::uint32_t format) {
  if (format <= kFormat) return OkStatus();
  return Error(StatusCode::kUnimplemented,
               "the event log has format {}, which a later armadad wrote, and this one reads up to "
               "{}; upgrade it",
               format, kFormat);
}

std::string Encode(Entry& entry) {
  entry.set_format(kFormat);
  std::string message(kMagic);
  entry.AppendToString(&message);
  return message;
}

std::optional<Entry> Decode(std::string_view message) {
  if (!message.starts_with(kMagic)) return std::nullopt;
  message.remove_prefix(kMagic.size());
  Entry entry;
  if (!entry.ParseFromArray(message.data(), static_cast<int>(message.size()))) return std::nullopt;
  return entry;
}

bool IsAfter(const Cursor& a, const Cursor& b) {
  return std::pair(a.term(), a.sequence()) > std::pair(b.term(), b.sequence());
}

StatusOr<bool> Advance(Cursor& cursor, const Entry& entry) {
  RETURN_IF_ERROR(CheckFormat(entry.format()));
  if (std::pair(entry.seen_term(), entry.seen_sequence()) >
      std::pair(cursor.term(), cursor.sequence())) {
    return Error(StatusCode::kDataLoss,
                 "Pulsar no longer has the event log's messages after position {}", cursor.end());
  }
  if (entry.has_claim()) {
    // Of the claims that would end one term, the first wins.
    if (entry.seen_term() != cursor.term()) return false;
    cursor.set_term(entry.claim().term());
    cursor.set_writer(entry.writer());
    cursor.set_in_batch(false);
  } else if (cursor.writer() == 0 || entry.writer() != cursor.writer() ||
             entry.sequence() != cursor.sequence() + 1) {
    return false;
  }
  cursor.set_sequence(entry.sequence());
  cursor.set_bytes(cursor.bytes() + entry.ByteSizeLong() + kBytesPerMessage);
  if (entry.has_piece()) {
    cursor.set_in_batch(!entry.piece().last());
    cursor.set_end(cursor.end() + entry.piece().count());
  } else if (entry.has_base()) {
    cursor.set_end(std::max(cursor.end(), entry.base().position()));
  } else if (entry.has_resignation()) {
    cursor.set_writer(0);
    cursor.set_in_batch(false);
  }
  return true;
}

StatusOr<bool> Fold(State& state, const Entry& entry, std::string_view message_id) {
  ASSIGN_OR_RETURN(const bool counts, Advance(*state.mutable_cursor(), entry));
  state.mutable_cursor()->set_message_id(std::string(message_id));
  if (state.id().empty()) state.set_id(entry.origin());
  if (!counts) return false;
  if (entry.has_claim()) *state.mutable_claim() = entry.claim();
  if (entry.has_note()) state.mutable_claim()->set_note(entry.note());
  if (entry.has_snapshot()) *state.mutable_snapshot() = entry.snapshot();
  if (entry.has_base()) *state.mutable_base() = entry.base();
  if (entry.has_trim()) StartAtBase(state);
  Mark(state);
  return true;
}

const Cursor& PlaceBefore(const State& state, Position position) {
  const auto beyond = std::ranges::upper_bound(state.marks(), position, {}, &Cursor::end);
  return beyond == state.marks().begin() ? state.start() : *std::prev(beyond);
}

}  // namespace armada::pulsar
