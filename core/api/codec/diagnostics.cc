#include "core/api/codec/diagnostics.h"

#include <algorithm>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kMaxKinds = 20;

}  // namespace

Diagnostics::Diagnostics(std::string_view name, bool strict)
    : name_(Printable(name)), strict_(strict) {}

Status Diagnostics::Error(int line, std::string_view message) const {
  return InvalidArgument("{}:{}: {}", name_, line, message);
}

void Diagnostics::Warn(std::string_view kind, int line, LazyMessage message) {
  if (const auto same = std::ranges::find(warnings_, kind, &Warning::kind);
      same != warnings_.end()) {
    ++same->repeats;
  } else if (warnings_.size() < kMaxKinds) {
    warnings_.push_back({.kind = std::string(kind), .line = line, .message = message()});
  } else if (overflow_.repeats++ == 0) {
    overflow_.line = line;
  }
}

Status Diagnostics::Object(std::string_view kind, int line, LazyMessage message) {
  if (strict_) return Error(line, message());
  Warn(kind, line, message);
  return OkStatus();
}

std::vector<std::string> Diagnostics::Warnings() const {
  std::vector<Warning> sorted = warnings_;
  std::ranges::sort(sorted, [](const Warning& a, const Warning& b) {
    return a.line != b.line ? a.line < b.line : a.kind < b.kind;
  });
  std::vector<std::string> lines;
  for (const Warning& warning : sorted) {
    lines.push_back(fmt::format("{}:{}: {}", name_, warning.line, warning.message));
    if (warning.repeats > 0) {
      lines.back() += fmt::format(" (and {} more like it)", Thousands(warning.repeats));
    }
  }
  if (overflow_.repeats > 0) {
    lines.push_back(fmt::format("{}:{}: further warnings are not shown ({} in all)", name_,
                                overflow_.line, Thousands(overflow_.repeats)));
  }
  return lines;
}

std::string Thousands(std::uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", Thousands(number / 1000), number % 1000);
}

}  // namespace armada
