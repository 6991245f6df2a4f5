#include "core/http/urls.h"

#include <arpa/inet.h>

#include <algorithm>

#include <absl/strings/ascii.h>

#include "core/base/text.h"

namespace armada {
namespace {

bool IsHttps(std::string_view url) { return EqualsIgnoringCase(url.substr(0, 8), "https://"); }

// HOST or HOST:PORT. Empty if the scheme is neither http nor https.
std::string_view AuthorityOf(std::string_view url) {
  if (!IsHttps(url) && !EqualsIgnoringCase(url.substr(0, 7), "http://")) return {};
  url.remove_prefix(url.find("//") + 2);
  return url.substr(0, url.find_first_of("/?#"));
}

}  // namespace

Status CheckUrl(std::string_view url) {
  const std::string_view authority = AuthorityOf(url);
  if (url.substr(0, url.find_first_of("/?#", url.find("//") + 2)).find('@') != std::string::npos) {
    return InvalidArgument("the URL has a user or a password in it; leave them out");
  }
  const bool has_gaps = std::ranges::any_of(
      url, [](unsigned char c) { return c == ' ' || c == '\\' || absl::ascii_iscntrl(c); });
  if (authority.empty() || authority.starts_with(':') || has_gaps) {
    return InvalidArgument("'{}' is not an http or https URL; write one such as {}", ShowUrl(url),
                           "https://example.com/path");
  }
  return OkStatus();
}

Status CheckSecureUrl(std::string_view url) {
  RETURN_IF_ERROR(CheckUrl(url));
  if (IsHttps(url) || IsLoopbackUrl(url)) return OkStatus();
  return InvalidArgument("{} is not encrypted, which is safe on loopback only; use https",
                         ShowUrl(url));
}

bool IsLoopbackUrl(std::string_view url) {
  if (!CheckUrl(url).ok()) return false;
  const std::string_view authority = AuthorityOf(url);
  if (authority == "[::1]" || authority.starts_with("[::1]:")) return true;
  const std::string host = Lower(authority.substr(0, authority.find(':')));
  in_addr address{};
  return host == "localhost" ||
         (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &address) == 1);
}

std::string ShowUrl(std::string_view url) {
  constexpr std::size_t kMaxShownBytes = 200;
  return Excerpt(url.substr(0, url.find_first_of("?#")), kMaxShownBytes);
}

std::string PercentEncode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (absl::ascii_isalnum(byte) || c == '-' || c == '.' || c == '_' || c == '~') {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned>(byte));
    }
  }
  return encoded;
}

std::string EncodeForm(const NamedValues& fields) {
  std::string form;
  for (const auto& [name, value] : fields) {
    if (!form.empty()) form += '&';
    form.append(PercentEncode(name)).append("=").append(PercentEncode(value));
  }
  return form;
}

}  // namespace armada
