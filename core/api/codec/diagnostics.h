#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "core/base/status.h"

namespace armada {

// Words the errors, and gathers the warnings, about one file. Each begins "<name>:<line>: ".
class Diagnostics {
 public:
  // Called only if the message will be shown: a generated file repeats one slip in every job.
  using LazyMessage = absl::FunctionRef<std::string()>;

  Diagnostics(std::string_view name, bool strict);

  bool strict() const { return strict_; }

  // kInvalidArgument.
  Status Error(int line, std::string_view message) const;

  // Only the first warning of each `kind` is kept; the others are counted.
  void Warn(std::string_view kind, int line, LazyMessage message);

  // An error if strict, and otherwise a warning.
  Status Object(std::string_view kind, int line, LazyMessage message);

  // In the order of their lines. There are never many.
  std::vector<std::string> Warnings() const;

 private:
  struct Warning {
    std::string kind;
    int line = 0;
    std::string message;
    std::uint64_t repeats = 0;
  };

  std::string name_;
  bool strict_;
  std::vector<Warning> warnings_;
  Warning overflow_;  // Stands for all kinds after the first few.
};

// "250,000".
std::string Thousands(std::uint64_t number);

}  // namespace armada
