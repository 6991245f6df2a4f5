#include "daemon/agent/agent_files.h"

#include <fcntl.h>

#include <cerrno>

#include "core/api/codec/emit.h"
#include "core/api/codec/yaml.h"
#include "core/base/text.h"
#include "core/os/system.h"

namespace armada {

StatusOr<AgentFiles> AgentFiles::In(const Home& home) {
  ASSIGN_OR_RETURN(Home own, Home::Locate(home.folder() + "/executor"));
  return AgentFiles(home, std::move(own));
}

Status AgentFiles::Prepare() const {
  RETURN_IF_ERROR(outer_.Prepare());
  return own_.Prepare();
}

// A record lock and not flock, since the kernel then says who holds it, and asking takes nothing.
StatusOr<Fd> AgentFiles::Lock() const {
  ASSIGN_OR_RETURN(Fd file, OpenFile(own_.daemon_lock(), O_RDWR | O_CREAT));
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), F_SETLK, &whole) == 0) return file;
  if (errno != EAGAIN && errno != EACCES) return SystemError(errno, "cannot lock the state folder");
  return Error(StatusCode::kAlreadyExists,
               "an executor already runs in {}; `armadad executor stop` stops it", outer_.folder());
}

std::optional<pid_t> AgentFiles::Holder() const {
  const StatusOr<Fd> file = OpenFile(own_.daemon_lock(), O_RDONLY);
  struct flock whole{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  if (!file.ok() || fcntl(file->get(), F_GETLK, &whole) != 0 || whole.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return whole.l_pid;
}

Status AgentFiles::WriteState(const AgentState& now) const {
  return ReplaceFile(
      state(),
      fmt::format("pid: {}\nversion: {}\nname: {}\naddress: {}\nkubernetes: {}\nconnected: {}\n"
                  "code: {}\nproblem: {}\nsince: {}\n",
                  now.pid, JsonString(now.version), JsonString(now.name), JsonString(now.address),
                  now.kubernetes, now.connected, static_cast<int>(now.problem.code()),
                  JsonString(Message(now.problem)), ToMicros(now.since)));
}

std::optional<AgentState> AgentFiles::ReadState() const {
  const std::optional<pid_t> pid = Holder();
  if (!pid) return std::nullopt;
  const StatusOr<YamlNode::Ptr> root = ParseYaml(ReadFile(state()).value_or(""), state());
  const auto text = [&](std::string_view key) {
    const YamlNode* value = root.ok() ? (*root)->Find(key) : nullptr;
    return value == nullptr ? std::string() : value->text;
  };
  const auto number = [&](std::string_view key) { return ParseInt(text(key)).value_or(0); };
  // It has only just started, and the file is that of an earlier one.
  if (*pid != 0 && number("pid") != *pid) return AgentState{.pid = *pid, .since = Now()};
  return AgentState{.pid = *pid,
                    .version = text("version"),
                    .name = text("name"),
                    .address = text("address"),
                    .kubernetes = text("kubernetes") == "true",
                    .connected = text("connected") == "true",
                    .problem = {static_cast<StatusCode>(number("code")), text("problem")},
                    .since = FromMicros(number("since"))};
}

}  // namespace armada
