#pragma once

#include "core/login/credentials.h"

namespace armada {

// Does nothing where there is neither $BROWSER nor a display.
void OpenBrowser(const std::string& url);

// Logins talk to the user on standard error, open their browser if they have one, and keep their
// tokens in the state folder.
LoginHost TerminalLoginHost(bool open_browser);

}  // namespace armada
