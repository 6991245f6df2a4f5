// What only some jobs need, and whose absence is no fault.

#include "cli/doctor/checks.h"
#include "cli/doctor/programs.h"
#include "core/api/codec/yaml.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/git/libgit2.h"
#include "core/os/home.h"
#include "core/os/system.h"

namespace armada {
namespace {

// Empty also if the file is at fault, which another check reports.
std::string ConfiguredEngine(const Home& home) {
  const std::string path = DaemonConfigPath(home);
  const StatusOr<YamlNode::Ptr> root =
      ParseYaml(ReadFile(path, kMaxConfigBytes).value_or(""), path);
  const YamlNode* section = root.ok() ? (*root)->Find("container") : nullptr;
  const YamlNode* engine = section != nullptr ? section->Find("engine") : nullptr;
  if (engine == nullptr || engine->kind != YamlNode::Kind::kScalar) return "";
  const std::string lower = Lower(engine->text);
  return lower == "podman" || lower == "docker" || lower == "none" ? lower : engine->text;
}

std::string OnPath(std::string_view name) { return FindProgramIn(GetEnv("PATH"), name); }

}  // namespace

void CheckContainerEngine(const Home& home, const Check& check) {
  const std::string chosen = ConfiguredEngine(home);
  if (chosen == "none") return check.Ok("turned off by container.engine");
  std::string program =
      chosen.starts_with('/') ? chosen : OnPath(chosen.empty() ? "podman" : chosen);
  if (program.empty() && chosen.empty()) program = OnPath("docker");
  if (program.empty() && chosen.empty()) {
    return check.Note("there is no podman or docker, so jobs can run only as processes",
                      "install podman");
  }
  if (program.empty()) {
    return check.Warn(fmt::format("{} is not on the PATH", Excerpt(chosen)),
                      "install it, or correct container.engine");
  }
  // Unlike --version, this needs the engine's storage or its daemon.
  const bool podman = program.find("podman", program.rfind('/')) != std::string::npos;
  const ProgramAnswer answer = AskProgram(
      {program, "info", "--format", podman ? "{{.Version.Version}}" : "{{.ServerVersion}}"});
  if (answer.succeeded && !answer.output.empty()) {
    return check.Ok(fmt::format("{} {} answers", program, Excerpt(answer.output)));
  }
  check.Warn(fmt::format("{} does not work: {}", program, answer.Complaint()),
             fmt::format("jobs in containers need it; `{} info` says more", ShellQuote(program)));
}

void CheckGit(const Check& check) {
  if (const Status loaded = LoadLibgit2(); !loaded.ok()) {
    return check.Warn(std::string(Message(loaded)), "--git and --git-snapshot need it");
  }
  const std::string program = OnPath("git");
  if (program.empty())
    return check.Note("there is no git program, which --git needs", "install git");
  const ProgramAnswer answer = AskProgram({program, "--version"});
  if (!answer.succeeded) {
    return check.Warn(fmt::format("{} does not work: {}", program, answer.Complaint()),
                      "install git again");
  }
  check.Ok(Excerpt(answer.output) +
           (OnPath("git-lfs").empty() ? "; --git cannot fetch LFS files without git-lfs" : ""));
}

}  // namespace armada
