#include "cli/client/target.h"

#include "cli/client/config_files.h"
#include "core/api/codec/scalars.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

constexpr std::string_view kArmadaDefaultUrl = "localhost:50051";

std::string FirstOf(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

StatusOr<Target> RemoteTarget(std::string url, RemoteSettings settings) {
  // Only Go's gRPC has this scheme, for an address that is dialled as it is.
  constexpr std::string_view kPassthrough = "passthrough:///";
  if (url.starts_with(kPassthrough)) url.erase(0, kPassthrough.size());
  RETURN_IF_ERROR(CheckRemoteAddress(url));
  settings.url = std::move(url);
  if (const std::string force = Lower(GetEnv("FORCENOTLS")); !force.empty()) {
    settings.force_no_tls = force == "1" || ParseYamlBool(force).value_or(false);
  }
  if (std::string token = GetEnv("ARMADA_TOKEN"); !token.empty()) {
    settings.login = TokenLogin{.token = std::move(token)};
    settings.login_source = "ARMADA_TOKEN";
  }
  return Target{std::move(settings)};
}

}  // namespace

std::string ChosenContext(const TargetFlags& flags, const ConfigFiles& config) {
  return FirstOf({flags.context, GetEnv("CURRENTCONTEXT"), config.CurrentContext()});
}

StatusOr<Target> ResolveTarget(const TargetFlags& flags, std::vector<std::string>& warnings) {
  if (flags.context == kLocalContext) {
    if (flags.url.empty()) return Target();
    return InvalidArgument("--context local and --armadaUrl name different servers; drop one");
  }

  ASSIGN_OR_RETURN(const ConfigFiles config, ConfigFiles::Load(flags.config));
  std::string url = FirstOf({flags.url, GetEnv("ARMADAURL")});
  const std::string name = ChosenContext(flags, config);
  if (!name.empty() && config.FindContext(name)) {
    ASSIGN_OR_RETURN(RemoteSettings settings, config.Settings(name, warnings));
    url = FirstOf({url, settings.url, config.TopUrl(), std::string(kArmadaDefaultUrl)});
    return RemoteTarget(std::move(url), std::move(settings));
  }
  if (name == kLocalContext && url.empty()) return Target();
  if (name != kLocalContext && !name.empty()) {
    return InvalidArgument("there is no context '{}' in the configuration; {}", Excerpt(name),
                           config.Choices());
  }

  ASSIGN_OR_RETURN(RemoteSettings settings, config.Settings("", warnings));
  url = FirstOf({url, settings.url});
  if (!url.empty()) return RemoteTarget(std::move(url), std::move(settings));
  if (!config.Contexts().empty()) {
    return InvalidArgument(
        "the configuration has contexts but no currentContext; with `armadactl config "
        "use-context` or --context, {}",
        config.Choices());
  }
  return Target();
}

}  // namespace armada
