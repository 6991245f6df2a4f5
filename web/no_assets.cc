#include "web/assets.h"

namespace armada {

std::span<const WebAsset> WebAssets() { return {}; }

}  // namespace armada
