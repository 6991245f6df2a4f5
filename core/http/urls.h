#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace armada {

using NamedValues = std::vector<std::pair<std::string, std::string>>;

// Refuses all but an http or https URL with a host, and with no user or password.
Status CheckUrl(std::string_view url);

// As CheckUrl, and refuses http too unless the host is loopback. For where secrets or keys travel.
Status CheckSecureUrl(std::string_view url);

bool IsLoopbackUrl(std::string_view url);

// For a message: printable, and with no query.
std::string ShowUrl(std::string_view url);

// All but letters, digits and -._~ becomes %XX.
std::string PercentEncode(std::string_view text);

// "a=1&b=2", for a query or an application/x-www-form-urlencoded body.
std::string EncodeForm(const NamedValues& fields);

}  // namespace armada
