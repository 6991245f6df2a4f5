#include "cli/ui/table.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "cli/ui/display.h"

namespace armada {
namespace {

constexpr std::size_t kGap = 2;
constexpr std::size_t kNarrowestLastColumn = 16;
constexpr std::size_t kUnbounded = std::numeric_limits<std::size_t>::max();

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {
  std::vector<Cell> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.push_back({column.title});
  AddRow(std::move(titles));
}

void Table::AddRow(std::vector<Cell> cells) {
  widths_.resize(std::max(widths_.size(), cells.size()), 1);
  columns_.resize(std::max(columns_.size(), cells.size()));
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i].text = cells[i].text.empty() ? "-" : Displayable(cells[i].text);
    widths_[i] = std::max(widths_[i], DisplayWidth(cells[i].text));
  }
  rows_.push_back(std::move(cells));
}

std::vector<std::size_t> Table::Fit(std::optional<std::size_t> width) const {
  std::vector<std::size_t> widths = widths_;
  if (!width) return widths;
  while (true) {
    std::size_t last = 0;
    std::size_t total = 0;
    std::optional<std::size_t> spare;
    for (std::size_t i = 0; i < widths.size(); ++i) {
      if (widths[i] == 0) continue;
      last = i;
      total += widths[i] + kGap;
      if (columns_[i].spare_rank > (spare ? columns_[*spare].spare_rank : 0)) spare = i;
    }
    if (total == 0) return widths;
    const std::size_t before_last = total - widths[last] - kGap;
    const std::size_t needed = before_last + std::min(widths[last], kNarrowestLastColumn);
    if (needed <= *width || !spare) {
      widths[last] = std::min(widths[last], std::max(*width, needed) - before_last);
      return widths;
    }
    widths[*spare] = 0;
  }
}

std::string Table::Line(const std::vector<Cell>& row, const std::vector<std::size_t>& widths,
                        std::size_t room) const {
  std::string line;
  std::size_t start = 0;
  std::size_t written = 0;
  for (std::size_t i = 0; i < row.size() && start < room; ++i) {
    if (widths[i] == 0) continue;
    const std::size_t width = std::min(widths[i], room - start);
    const std::string text = Shorten(row[i].text, width);
    const std::size_t used = DisplayWidth(text);
    const std::size_t at = start + (columns_[i].right_aligned ? width - used : 0);
    line.append(at - written, ' ');
    line += Paint(text, row[i].colour, STDOUT_FILENO);
    written = at + used;
    start += width + kGap;
  }
  return line;
}

void Table::Print() const {
  const std::vector<std::size_t> widths = Fit(TerminalWidth(STDOUT_FILENO));
  for (const std::vector<Cell>& row : rows_) armada::Print(Line(row, widths, kUnbounded) + '\n');
}

std::vector<std::string> Table::Lines(std::optional<std::size_t> width) const {
  const std::vector<std::size_t> widths = Fit(width);
  std::vector<std::string> lines;
  lines.reserve(rows_.size());
  for (const std::vector<Cell>& row : rows_) {
    lines.push_back(Line(row, widths, width.value_or(kUnbounded)));
  }
  return lines;
}

void PrintField(std::string_view label, std::string_view value, Colour colour) {
  if (value.empty()) return;
  PrintLine("{:<13} {}", fmt::format("{}:", label),
            Paint(Displayable(value), colour, STDOUT_FILENO));
}

}  // namespace armada
