// In place of libFuzzer: gives a target each file of a folder, and every beginning of it.

#include <filesystem>
#include <span>
#include <string>

#include "core/base/check.h"
#include "core/base/files.h"
#include "target.h"

int main(int argc, char** argv) {
  CHECK(argc == 2, "give a folder of inputs");
  int files = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(std::span(argv, 2)[1], error)) {
    const armada::StatusOr<std::string> text = armada::ReadFile(entry.path());
    CHECK(text.ok(), "cannot read {}", entry.path().string());
    for (std::size_t size = 0; size <= text->size(); ++size) armada::Fuzz(text->substr(0, size));
    ++files;
  }
  return files > 0 ? 0 : 1;
}
