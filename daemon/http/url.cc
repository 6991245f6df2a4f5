#include "daemon/http/url.h"

#include <boost/url/authority_view.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/pchars.hpp>
#include <boost/url/url_view.hpp>

#include "core/base/text.h"

namespace armada {
namespace {

namespace urls = boost::urls;

// Clients leave brackets, braces and UTF-8 as they are, and Armada's server takes them.
std::string EscapeStrays(std::string_view text) {
  constexpr auto kAllowed = urls::pchars + '/' + '?' + '%';
  std::string escaped;
  for (const char c : text) {
    if (kAllowed(c)) {
      escaped += c;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

}  // namespace

StatusOr<HttpTarget> ParseTarget(std::string_view text) {
  HttpTarget target;
  if (text.starts_with("http://") || text.starts_with("https://")) {
    text.remove_prefix(text.find("//") + 2);
    target.authority = text.substr(0, text.find('/'));
    text.remove_prefix(target.authority.size());
    if (text.empty()) text = "/";
  }
  const std::string escaped = EscapeStrays(text);
  const auto url = urls::parse_origin_form(escaped);
  if (!url) {
    // The query is not quoted, as it may hold a secret.
    return InvalidArgument("the URL of '{}' is malformed; begin it with /, and write each % as %25",
                           Excerpt(text.substr(0, text.find('?'))));
  }
  for (const urls::pct_string_view segment : url->encoded_segments()) {
    target.path.push_back(segment.decode());
  }
  if (target.path.empty()) target.path.emplace_back();
  const urls::encoding_opts form(/*space_as_plus_=*/true);
  for (const auto& parameter : url->encoded_params()) {
    if (parameter.key.empty()) continue;
    target.query.emplace_back(parameter.key.decode(form), parameter.value.decode(form));
  }
  return target;
}

std::optional<Authority> ParseAuthority(std::string_view text) {
  // Boost.URL 1.81 gives up on a name that begins with an address, such as 10.0.0.1.nip.io.
  auto parsed = urls::parse_authority(text);
  const std::string as_name = "x" + std::string(text);
  const std::size_t added = parsed ? 0 : 1;
  if (!parsed) parsed = urls::parse_authority(as_name);
  if (!parsed || parsed->has_userinfo() || parsed->encoded_host().empty()) return std::nullopt;
  const urls::pct_string_view host = parsed->encoded_host();
  Authority authority{.host = Lower({host.data() + added, host.size() - added}),
                      .port = std::string(parsed->port()),
                      .is_address = parsed->host_type() == urls::host_type::ipv4 ||
                                    parsed->host_type() == urls::host_type::ipv6};
  if (authority.host.ends_with('.')) authority.host.pop_back();
  return authority;
}

}  // namespace armada
