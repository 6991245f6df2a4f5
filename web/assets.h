#pragma once

#include <span>
#include <string_view>

namespace armada {

// A file of the web page, which is built into the program.
struct WebAsset {
  std::string_view path;  // As in "index.html" or "assets/index-1a2b3c.js".
  std::string_view gzipped;
};

// Empty in a build without Lookout.
std::span<const WebAsset> WebAssets();

}  // namespace armada
