#include "cli/attempts.h"

#include <algorithm>

#include "cli/ui/display.h"
#include "core/base/text.h"

namespace armada {
namespace {

constexpr auto kAttemptsTimeout = std::chrono::seconds(30);
constexpr std::size_t kWidestLine = 400;

}  // namespace

StatusOr<Attempts> ReadAttempts(Client& client, std::span<const Id> jobs, std::size_t tail_bytes,
                                std::size_t attempts_with_output) {
  Attempts attempts;
  if (jobs.empty()) return attempts;
  v1::ReadAttemptsRequest request;
  for (const Id id : jobs) request.add_ids(id.Ulid());
  request.set_tail_bytes(tail_bytes);
  request.set_attempts_with_output(attempts_with_output);
  RETURN_IF_ERROR(client.Stream<v1::AttemptEnding>(
      "/armadad.v1.Monitor/ReadAttempts", request,
      [&](const v1::AttemptEnding& attempt) {
        auto& known = attempts[Id::FromUlid(attempt.id()).value_or(Id())];
        // A stream that is resumed starts over.
        if (known.empty() || known.back().attempt() < attempt.attempt()) known.push_back(attempt);
        return OkStatus();
      },
      std::chrono::steady_clock::now() + kAttemptsTimeout));
  return attempts;
}

std::string_view WholeLines(const v1::AttemptEnding::Tail& tail) {
  std::string_view text = tail.data();
  if (tail.offset() == 0) return text;
  // Not at the cost of most of it, as when all is one long line and a short one.
  if (const std::size_t end = text.find('\n'); end < text.size() / 2) return text.substr(end + 1);
  for (int i = 0; i < 3 && !text.empty() && (static_cast<unsigned char>(text[0]) & 0xC0U) == 0x80;
       ++i) {
    text.remove_prefix(1);
  }
  return text;
}

std::vector<std::string> LastLines(const v1::AttemptEnding& attempt, std::size_t count) {
  std::vector<std::string> shown;
  for (const v1::AttemptEnding::Tail& tail : attempt.tails()) {
    std::vector<std::string_view> lines = Split(WholeLines(tail), '\n');
    while (!lines.empty() && Trim(lines.back()).empty()) lines.pop_back();
    const std::string label = tail.container().empty() ? "" : Displayable(tail.container()) + ": ";
    for (const std::string_view line : std::span(lines).last(std::min(count, lines.size()))) {
      shown.push_back(label + Shorten(TameLine(line, /*keep_colours=*/false), kWidestLine));
    }
  }
  return shown;
}

}  // namespace armada
