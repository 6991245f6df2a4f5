#include "cli/ui/table.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kGap = 2;
constexpr std::size_t kNarrowestLastColumn = 16;

std::size_t Width(std::string_view text) {
  return std::ranges::count_if(
      text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; });
}

}  // namespace

void Table::AddRow(std::vector<Cell> cells) {
  widths_.resize(std::max(widths_.size(), cells.size()));
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i].text = cells[i].text.empty() ? "-" : Printable(cells[i].text);
    widths_[i] = std::max(widths_[i], Width(cells[i].text));
  }
  rows_.push_back(std::move(cells));
}

void Table::Print() const {
  const std::optional<std::size_t> columns = TerminalWidth(STDOUT_FILENO);
  for (const std::vector<Cell>& row : rows_) {
    std::string line;
    std::size_t used = 0;
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      line += columns ? Paint(row[i].text, row[i].colour, STDOUT_FILENO) : row[i].text;
      line.append(widths_[i] - Width(row[i].text) + kGap, ' ');
      used += widths_[i] + kGap;
    }
    const std::string& last = row.back().text;
    const std::size_t room = std::max(columns.value_or(0), used + kNarrowestLastColumn) - used;
    line += !columns || Width(last) <= room ? last : Excerpt(last, room - 3);
    armada::Print(line + '\n');
  }
}

void PrintField(std::string_view label, std::string_view value, Colour colour) {
  if (value.empty()) return;
  PrintLine("{:<14}{}", fmt::format("{}:", label), Paint(Printable(value), colour, STDOUT_FILENO));
}

}  // namespace armada
