#include "cli/doctor_command.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/cli.h"
#include "cli/doctor/checks.h"
#include "cli/ui/job_text.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Level = Finding::Level;

struct DoctorFlags {
  std::string output = "text";
  bool strict = false;
};

struct Label {
  const char* name;
  Colour colour;
};

Label LabelOfLevel(Level level) {
  constexpr auto kLabels = std::to_array<Label>({{"ok", Colour::kGreen},
                                                 {"note", Colour::kCyan},
                                                 {"warning", Colour::kYellow},
                                                 {"error", Colour::kRed}});
  return kLabels[static_cast<std::size_t>(level)];
}

std::vector<Finding> Examine(const TargetFlags& target) {
  std::vector<Finding> findings;
  const bool remote = CheckServer(target, findings);
  const StatusOr<Home> home = Home::Locate();
  if (remote && (!home.ok() || !Exists(home->socket()))) {
    Check(findings, "daemon").Note("not in use here; --context local checks this machine");
  } else if (!home.ok()) {
    Check(findings, "state-folder").Fail(std::string(Message(home.status())), "");
  } else {
    CheckStateFolder(*home, Check(findings, "state-folder"));
    if (CheckDaemon(*home, findings)) CheckContainerEngine(*home, Check(findings, "containers"));
  }
  CheckGit(Check(findings, "git"));
  return findings;
}

void PrintFindingsAsJson(const std::vector<Finding>& findings) {
  JsonArrayPrinter array;
  for (const Finding& finding : findings) {
    array.Add(JsonObject()
                  .Text("check", finding.check)
                  .Text("status", LabelOfLevel(finding.level).name)
                  .Text("message", finding.message)
                  .TextOrNull("fix", finding.fix));
  }
  array.Close();
}

// On a terminal it wraps at spaces, under its own start.
void PrintHanging(std::string lead, std::string_view text) {
  constexpr std::size_t kIndent = 24;
  constexpr std::size_t kNarrowest = 30;
  const std::size_t width = TerminalWidth(STDOUT_FILENO).value_or(0);
  const std::size_t room = width >= kIndent + kNarrowest ? width - kIndent : text.size();
  while (text.size() > room) {
    std::size_t end = text.rfind(' ', room);
    if (end == std::string_view::npos) end = text.find(' ');
    if (end == std::string_view::npos) break;
    PrintLine("{}{}", std::exchange(lead, std::string(kIndent, ' ')), text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  PrintLine("{}{}", lead, text);
}

void PrintFindings(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    const auto [name, colour] = LabelOfLevel(finding.level);
    PrintHanging(fmt::format("{}{:<15}", Paint(fmt::format("{:<9}", name), colour, STDOUT_FILENO),
                             finding.check),
                 Printable(finding.message));
    if (!finding.fix.empty()) PrintHanging(fmt::format("{:>24}", "fix: "), Printable(finding.fix));
  }
}

}  // namespace

void AddDoctorCommand(Cli& cli) {
  auto& flags = cli.Keep<DoctorFlags>();
  cli.root()
      .Sub("doctor", "Check the set-up and say what to fix; exit 1 on an error")
      .Flag("--strict", flags.strict, "Exit 1 on a warning too")
      .Choice("-o,--output", {"text", "json"}, flags.output, "What to print")
      .Examples({"armadactl doctor", "armadactl doctor --strict -o json"})
      .Does([&] {
        const std::vector<Finding> findings = Examine(cli.target_flags());
        (flags.output == "json" ? PrintFindingsAsJson : PrintFindings)(findings);
        const Level worst = std::ranges::max(findings, {}, &Finding::level).level;
        return worst >= (flags.strict ? Level::kWarning : Level::kError) ? kFailure : kSuccess;
      });
}

}  // namespace armada
