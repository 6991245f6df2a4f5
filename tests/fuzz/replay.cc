// In place of libFuzzer: gives a target each file of a folder, and every beginning of it. The whole
// file must be accepted, or refused if its name begins with "refused-". A seed that has fallen out
// of date would leave the fuzzer at the reader's first error.

#include <filesystem>
#include <span>
#include <string>

#include "core/base/check.h"
#include "core/base/files.h"
#include "target.h"

int main(int argc, char** argv) {
  CHECK(argc == 2, "give a folder of inputs");
  int files = 0;
  int wrong = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(std::span(argv, 2)[1], error)) {
    const std::string path = entry.path();
    const armada::StatusOr<std::string> text = armada::ReadFile(path);
    CHECK(text.ok(), "cannot read {}", path);
    for (std::size_t size = 0; size < text->size(); ++size) {
      armada::Fuzz(text->substr(0, size)).IgnoreError();
    }
    ++files;
    const armada::Status verdict = armada::Fuzz(*text);
    if (verdict.ok() != entry.path().filename().string().starts_with("refused-")) continue;
    fmt::print(stderr, "{} is {}{}\n", path,
               verdict.ok() ? "accepted" : "refused: ", armada::Message(verdict));
    ++wrong;
  }
  return files > 0 && wrong == 0 ? 0 : 1;
}
