#include "daemon/describe_flags.h"

#include <string_view>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "core/api/codec/emit.h"
#include "core/base/text.h"

namespace armada {

std::string DescribeCommandLine(const CLI::App& app, const std::string& path) {
  std::vector<std::string> options;
  std::vector<std::string> arguments;
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty() || option == app.get_help_ptr()) continue;
    const std::vector<std::string>& letters = option->get_snames();
    (option->get_positional() ? arguments : options)
        .push_back(fmt::format(
            R"({{"name":{},"shortName":{},"type":{},"help":{},"heading":"","repeats":false}})",
            JsonString(option->get_name()), JsonString(letters.empty() ? "" : "-" + letters[0]),
            JsonString(option->get_items_expected_max() > 0 ? option->get_type_name() : ""),
            JsonString(option->get_description())));
  }
  std::vector<std::string> commands;
  for (const CLI::App* sub : app.get_subcommands({})) {
    commands.push_back(DescribeCommandLine(*sub, path + " " + sub->get_name()));
  }
  std::vector<std::string> examples;
  const std::string footer = app.get_footer();
  for (const std::string_view line : Split(footer, '\n')) {
    if (line.starts_with("  ")) examples.push_back(JsonString(Trim(line)));
  }
  return fmt::format(
      R"({{"path":{},"summary":{},"aliases":[],"examples":[{}],"options":[{}],"arguments":[{}],)"
      R"("takesCommand":false,"runs":true,"commands":[{}]}})",
      JsonString(path), JsonString(app.get_description()), Join(examples, ","), Join(options, ","),
      Join(arguments, ","), Join(commands, ","));
}

}  // namespace armada
