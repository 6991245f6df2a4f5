#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

#include "core/base/check.h"

namespace armada {

class TempFolder {
 public:
  TempFolder() : path_(std::filesystem::temp_directory_path() / "armada-test-XXXXXX") {
    CHECK(mkdtemp(path_.data()) != nullptr, "cannot make {}", path_);
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace armada
