#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/ui/terminal.h"

namespace armada {

// Aligned columns on standard output. Cells are made printable, so no text can break a row.
// On a terminal the last column is cut to fit.
class Table {
 public:
  struct Cell {
    std::string text;
    Colour colour = Colour::kNone;
  };

  void AddRow(std::vector<Cell> cells);
  void Print() const;

 private:
  std::vector<std::vector<Cell>> rows_;
  std::vector<std::size_t> widths_;
};

// A "Label:  value" line of a description. Nothing if the value is empty.
void PrintField(std::string_view label, std::string_view value, Colour colour = Colour::kNone);

}  // namespace armada
