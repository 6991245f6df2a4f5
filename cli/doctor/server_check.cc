#include <array>

#include "cli/client/client.h"
#include "cli/doctor/checks.h"

namespace armada {
namespace {

Status Probe(const Connection& connection, const std::string& path, const std::string& header) {
  return connection.Call(
      path, std::array{std::string()}, std::chrono::steady_clock::now() + kAnswerTimeout,
      [](std::string_view) { return OkStatus(); }, header);
}

// With no `visit` or `ask_password`, a login that needs a person works from its cache alone.
StatusOr<std::string> Authorization(const Target& target) {
  if (!target.logs_in()) return std::string();
  LoginHost host;
  if (const StatusOr<Home> home = Home::Locate(); home.ok()) {
    host.cache_folder = home->tokens();
  }
  return Credentials::Create(target, std::move(host))->Header();
}

void CheckRemote(const Target& target, const Check& server, std::vector<Finding>& findings) {
  const Check login(findings, "login");
  const StatusOr<Connection> connection = Reach(target);
  if (!connection.ok()) return server.Fail(std::string(Message(connection.status())), "");
  const StatusOr<std::string> header = Authorization(target);

  // Neither call changes anything. One that finds fault with an empty request has let us in.
  const Status entry = Probe(*connection, "/api.Submit/GetQueue", header.value_or(""));
  if (absl::IsUnavailable(entry) || absl::IsDeadlineExceeded(entry) ||
      absl::IsUnimplemented(entry)) {
    return server.Fail(fmt::format("{} does not answer as Armada: {}", target.url, Message(entry)),
                       "check the address, which must be that of the gRPC port");
  }
  const std::string reached =
      fmt::format("{} answers, {} TLS", target.url, target.UsesTls() ? "with" : "without");
  if (absl::IsUnimplemented(
          Probe(*connection, "/armadad.v1.Batch/CountJobs", header.value_or("")))) {
    server.Note(reached +
                "; it has only Armada's own API, so run, wait and get jobs will not work");
  } else {
    server.Ok(reached);
  }

  const std::string& source = target.login_source;
  if (!header.ok()) {
    login.Fail(fmt::format("{}: {}", source, Message(header.status())),
               "check the context's login, and run `armadactl login`");
  } else if (absl::IsUnauthenticated(entry) && target.logs_in()) {
    login.Fail(fmt::format("the server refuses the login by {}: {}", source, Message(entry)),
               "check the context's login, and run `armadactl login`");
  } else if (absl::IsUnauthenticated(entry)) {
    login.Fail("the server wants a login, and none is configured",
               "add one to the context, or set ARMADA_TOKEN");
  } else if (target.logs_in() && !target.UsesTls() && !target.IsLoopback()) {
    login.Warn(fmt::format("the login by {} crosses the network in clear", source),
               "serve TLS, and remove forceNoTls");
  } else {
    login.Ok(target.logs_in() ? "the server accepts the login by " + source : "none is needed");
  }
  CheckExecutors(*connection, header.value_or(""), Check(findings, "executors"));
}

}  // namespace

bool CheckServer(const TargetFlags& flags, std::vector<Finding>& findings) {
  const Check server(findings, "server");
  std::vector<std::string> warnings;
  const StatusOr<Target> target = ResolveTarget(flags, warnings);
  for (std::string& warning : warnings) server.Warn(std::move(warning), "");
  if (!target.ok()) {
    server.Fail(std::string(Message(target.status())),
                "correct the client's configuration; --context local does without it");
    return false;
  }
  if (target->local()) {
    server.Ok("commands go to this machine's daemon");
  } else {
    CheckRemote(*target, server, findings);
  }
  return !target->local();
}

}  // namespace armada
