// armadactl config

#include <algorithm>

#include "cli/cli.h"
#include "cli/client/config_files.h"
#include "cli/ui/terminal.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {
namespace {

StatusOr<int> UseContext(const TargetFlags& flags, const std::string& typed) {
  ASSIGN_OR_RETURN(const ConfigFiles config, ConfigFiles::Load(flags.config));
  const std::optional<std::string> defined = config.FindContext(typed);
  if (!defined && typed != kLocalContext) {
    return InvalidArgument("there is no context '{}' in the configuration; {}", Excerpt(typed),
                           config.Choices());
  }
  const std::string name = defined.value_or(typed);
  RETURN_IF_ERROR(config.UseContext(name));
  // Armada's armadactl prints nothing when it is given a file.
  if (flags.config.empty()) PrintLine("Current context set to {}", Printable(name));
  for (const char* variable : {"CURRENTCONTEXT", "ARMADAURL"}) {
    if (const std::string value = GetEnv(variable); !value.empty() && value != name) {
      Warn(fmt::format("{} is set, and wins over the file; unset it", variable));
    }
  }
  return kSuccess;
}

StatusOr<int> GetContexts(const TargetFlags& flags) {
  ASSIGN_OR_RETURN(const ConfigFiles config, ConfigFiles::Load(flags.config));
  const std::string chosen = ChosenContext(flags, config);
  const std::optional<std::string> current = config.FindContext(chosen);
  std::vector<std::string> names = config.Contexts();
  if (chosen == kLocalContext && !current) {
    names.insert(std::ranges::lower_bound(names, chosen), chosen);
  }
  for (std::string& name : names) {
    name = Printable(name) + (name == current.value_or(chosen) ? " (current)" : "");
  }
  PrintLine("Available contexts: {}", Join(names, ", "));
  return kSuccess;
}

StatusOr<int> ShowCurrentContext(const TargetFlags& flags) {
  ASSIGN_OR_RETURN(const ConfigFiles config, ConfigFiles::Load(flags.config));
  const std::string name = ChosenContext(flags, config);
  if (!name.empty() && name != kLocalContext && !config.FindContext(name)) {
    return InvalidArgument("the current context is '{}', which the configuration lacks; {}",
                           Excerpt(name), config.Choices());
  }
  PrintLine("Current context: {}", Printable(name));
  return kSuccess;
}

}  // namespace

void AddConfigCommands(Cli& cli) {
  const TargetFlags& flags = cli.target_flags();
  Command& config = cli.root()
                        .Sub("config", "List the configured servers, and choose one")
                        .Examples({"armadactl config get-contexts"});

  auto& name = cli.Keep<std::string>();
  config.Sub("use-context", "Choose the context for later commands")
      .Argument("CONTEXT", name, "One of the configuration's, or `local` for this machine")
      .Examples({"armadactl config use-context team", "armadactl config use-context local"})
      .Does([&flags, &name] { return UseContext(flags, name); });
  config.Sub("get-contexts", "List the configuration's contexts")
      .Examples({"armadactl config get-contexts"})
      .Does([&flags] { return GetContexts(flags); });
  config.Sub("current-context", "Print the context that commands use")
      .Examples({"armadactl config current-context"})
      .Does([&flags] { return ShowCurrentContext(flags); });
}

}  // namespace armada
