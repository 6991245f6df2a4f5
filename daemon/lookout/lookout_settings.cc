#include "daemon/lookout/lookout_settings.h"

#include "core/base/text.h"
#include "core/http/urls.h"

namespace armada {

std::string OriginOf(std::string_view url) {
  if (!CheckUrl(url).ok()) return "";
  std::string origin = Lower(url.substr(0, url.find_first_of("/?#", url.find("//") + 2)));
  const bool plain =
      origin.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:/[]") == std::string::npos;
  return plain ? origin : "";
}

LookoutSettings ReadLookoutSettings(const Setting& setting) {
  const Section fields = setting.Map({"enabled", "port", "url", "openId"});
  const auto read_origin = [](const Setting& given) {
    std::string_view text = given.node()->text;
    const std::string origin = OriginOf(given.Text());
    if (text.ends_with('/')) text.remove_suffix(1);
    if (origin.empty() || origin.size() != text.size()) {
      given.Refuse("write only a scheme, a host and perhaps a port, as in https://example.com");
    }
    return origin;
  };
  LookoutSettings settings;
  settings.enabled = fields["enabled"].Bool(true);
  settings.port = static_cast<std::uint16_t>(fields["port"].Integer(settings.port, 0, 65'535));
  if (fields["url"].present()) settings.url = read_origin(fields["url"]);

  const Section open_id = fields["openId"].Map({"clientId", "scopes", "origins"});
  settings.client_id = open_id["clientId"].Text();
  if (open_id["scopes"].present()) settings.scopes.clear();
  for (const Setting& scope : open_id["scopes"].Items()) settings.scopes.push_back(scope.Name());
  for (const Setting& origin : open_id["origins"].Items()) {
    settings.provider_origins.push_back(read_origin(origin));
  }
  return settings;
}

}  // namespace armada
