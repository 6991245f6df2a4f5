// armadactl lookout

#include "cli/lookout_command.h"

#include <unistd.h>

#include "cli/login_host.h"
#include "cli/ui/job_text.h"
#include "core/api/proto/armadad/lookout.pb.h"
#include "core/base/text.h"

namespace armada {
namespace {

struct LookoutFlags {
  bool no_browser = false;
  bool sign_out = false;
};

StatusOr<int> OpenLookout(Client& client, const LookoutFlags& flags) {
  if (flags.sign_out) {
    RETURN_IF_ERROR(
        client.Call<v1::SignOutReply>("/armadad.v1.LookoutLinks/SignOut", v1::SignOutRequest())
            .status());
    PrintLine("Every browser that a link from this machine had signed in is signed out");
    return kSuccess;
  }
  v1::CreateLinkRequest request;
  if (client.target().credentials != nullptr) {
    ASSIGN_OR_RETURN(*request.mutable_authorization(), client.target().credentials->Replace({}));
  }
  ASSIGN_OR_RETURN(const auto link,
                   client.Call<v1::LookoutLink>("/armadad.v1.LookoutLinks/CreateLink", request));
  // It goes to a program that would open a file or any other scheme as readily.
  RETURN_IF_ERROR(WithContext(CheckUrl(link.url()), "the server's link"));
  PrintLine("{}", Printable(link.url()));
  if (!flags.no_browser && isatty(STDOUT_FILENO) == 1) OpenBrowser(link.url());
  Note("the link signs one browser in, within ten minutes");
  return kSuccess;
}

}  // namespace

void AddLookoutCommand(Cli& cli) {
  auto& flags = cli.Keep<LookoutFlags>();
  cli.root()
      .Sub("lookout", "See and steer jobs in a browser, already signed in")
      .Flag("--no-browser", flags.no_browser, "Only print the link")
      .Flag("--sign-out", flags.sign_out, "End the sign-in of every browser that a link let in")
      .Examples({"armadactl lookout", "armadactl lookout --context team --no-browser"})
      .Does(cli.WithClient(OpenLookout, flags));
}

}  // namespace armada
