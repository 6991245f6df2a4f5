#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace armada {

inline constexpr std::string_view kHealthPath = "/health";
inline constexpr std::string_view kSwaggerPath = "/swagger.json";
inline constexpr std::string_view kOpenApiPath = "/openapi.json";

enum class OpenApiVersion : std::uint8_t { k2, k3 };

// The endpoints and the paths above, with each message in the form that the codec gives it. As
// JSON.
std::string DescribeApi(OpenApiVersion version);

}  // namespace armada
