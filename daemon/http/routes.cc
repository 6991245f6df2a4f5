#include "daemon/http/routes.h"

#include <optional>
#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

std::optional<std::string_view> ParameterIn(std::string_view segment) {
  if (!segment.starts_with('{')) return std::nullopt;
  return segment.substr(1, segment.size() - 2);
}

std::optional<HttpFields> Match(std::string_view pattern, const std::vector<std::string>& path) {
  const std::vector<std::string_view> segments = Split(pattern.substr(1), '/');
  const bool open = segments.back() == "*";
  if (open ? path.size() < segments.size() : path.size() != segments.size()) return std::nullopt;
  HttpFields parameters;
  for (std::size_t i = 0; i < segments.size() - (open ? 1 : 0); ++i) {
    const std::optional<std::string_view> name = ParameterIn(segments[i]);
    if (name ? path[i].empty() : path[i] != segments[i]) return std::nullopt;
    if (name) parameters.emplace_back(*name, path[i]);
  }
  return parameters;
}

}  // namespace

std::vector<std::string> ParametersOf(std::string_view pattern) {
  std::vector<std::string> names;
  for (const std::string_view segment : Split(pattern, '/')) {
    if (const std::optional<std::string_view> name = ParameterIn(segment))
      names.emplace_back(*name);
  }
  return names;
}

std::variant<const HttpRoute*, HttpResponse> FindRoute(const std::vector<HttpRoute>& routes,
                                                       HttpRequest& request) {
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  std::vector<std::string> allowed;
  for (const HttpRoute& route : routes) {
    std::optional<HttpFields> parameters = Match(route.pattern, request.path);
    if (!parameters) continue;
    if (route.method == method || route.probe) {
      request.parameters = *std::move(parameters);
      return &route;
    }
    allowed.push_back(route.method);
    if (route.method == "GET") allowed.emplace_back("HEAD");
  }

  const std::string path = Excerpt("/" + Join(request.path, "/"), 200);
  if (allowed.empty()) {
    return HttpError(NotFound("nothing is served at {}; /openapi.json lists the routes", path));
  }
  HttpResponse refusal =
      HttpError(405, Error(StatusCode::kUnimplemented, "{} does not take {}; use {}", path,
                           Excerpt(request.method), Join(allowed, " or ")));
  refusal.headers.emplace_back("Allow", Join(allowed, ", "));
  return refusal;
}

}  // namespace armada
