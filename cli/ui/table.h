#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/ui/terminal.h"

namespace armada {

// Aligned columns for standard output. Cells are made displayable, so no text can break a row.
class Table {
 public:
  struct Cell {
    std::string text;
    Colour colour = Colour::kNone;
  };
  struct Column {
    std::string title;
    // Where the table is too wide, columns are left out, from the highest rank down to 1.
    int spare_rank = 0;
    bool right_aligned = false;
  };

  Table() = default;
  // Begins with a row of the titles.
  explicit Table(std::vector<Column> columns);

  void AddRow(std::vector<Cell> cells);

  // On a terminal the last column is cut to fit. The others stay whole, even if rows then wrap.
  void Print() const;
  // With `width`, no line is wider.
  std::vector<std::string> Lines(std::optional<std::size_t> width) const;

 private:
  // The width of each column, or 0 for one that is left out.
  std::vector<std::size_t> Fit(std::optional<std::size_t> width) const;
  std::string Line(const std::vector<Cell>& row, const std::vector<std::size_t>& widths,
                   std::size_t room) const;

  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;
  std::vector<std::size_t> widths_;
};

// A "Label:  value" line of a description. Nothing if the value is empty.
void PrintField(std::string_view label, std::string_view value, Colour colour = Colour::kNone);

}  // namespace armada
