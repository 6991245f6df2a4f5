#include "daemon/executor/container_plan.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

using supervisor::Image;
using supervisor::Mount;
using Spec = supervisor::ContainerSpec;

constexpr std::string_view kHolder = "pod";
constexpr std::string_view kWorkspace = "/armada";

Image::Pull PullOf(const k8s::Container& container) {
  const std::string& policy = container.imagepullpolicy();
  return policy == "Always"  ? Image::ALWAYS
         : policy == "Never" ? Image::NEVER
                             : Image::IF_NOT_PRESENT;
}

Mount::Kind MountKindOf(const std::string& type) {
  if (type == "Directory") return Mount::FOLDER;
  if (type == "DirectoryOrCreate") return Mount::FOLDER_OR_CREATE;
  if (type == "File") return Mount::FILE;
  return type == "FileOrCreate" ? Mount::FILE_OR_CREATE : Mount::ANY;
}

std::string JsonListOf(std::string_view word) {
  std::string json = "[\"";
  for (const char c : word) {
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      json += c;
    }
  }
  return json + "\"]";
}

// With no ".", ".." or doubled slash, and a slash after every name.
std::string PlainFolder(std::string_view path) {
  std::string plain = "/";
  for (const std::string_view part : Split(path, '/')) {
    if (part == "..") {
      if (plain.size() > 1) plain.resize(plain.rfind('/', plain.size() - 2) + 1);
    } else if (!part.empty() && part != ".") {
      plain.append(part) += '/';
    }
  }
  return plain;
}

std::string OwnEnvironment() {
  std::string environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    // podman would hand the daemon's line to systemd on to the container.
    if (!text.starts_with("NOTIFY_SOCKET=") && !text.starts_with("LISTEN_")) {
      environment.append(text) += '\0';
    }
  }
  return environment;
}

// A program takes the first entry of a name, and the job's come last.
void DropEntry(std::string_view name, std::string& environment) {
  const std::size_t start = ('\0' + environment).find(fmt::format("{}{}=", '\0', name));
  if (start != std::string::npos) {
    environment.erase(start, environment.find('\0', start) + 1 - start);
  }
}

}  // namespace

std::int64_t LimitOf(const k8s::ResourceRequirements& resources, std::string_view resource) {
  const auto limit = resources.limits().find(std::string(resource));
  if (limit == resources.limits().end()) return 0;
  return ParseAmount(resource, limit->second.string()).value_or(0);
}

// Containers that run at the same time reach each other on localhost. Neither engine keeps a
// network that the first of them leaves, so one that only sleeps holds it.
bool ContainerPlanner::NeedsHolder() const {
  return !pod_.hostnetwork() && options_.network != "host" &&
         (pod_.containers_size() > 1 || std::ranges::any_of(pod_.initcontainers(), IsSidecar));
}

std::string ContainerPlanner::NameOf(std::string_view part) const {
  return fmt::format("armada-{}-{}", facts_.run_id, part);
}

void ContainerPlanner::Begin(std::string_view part, Spec& spec) const {
  spec.set_folder(fmt::format("{}/engine-{}", scratch_, part));
  Image& image = *spec.mutable_image();
  image.set_container(NameOf(part));
  // The daemon's proxy settings can hold a password. The last of an option counts.
  if (engine_.podman) image.add_options("--http-proxy=false");
  for (const std::string& word : options_.extra_arguments) image.add_options(word);
  image.add_options("--label=armadactl/job=" + facts_.job_id);
  if (!rights_.confined_to) return;
  image.add_options("--cap-drop=ALL");
  image.add_options("--security-opt=no-new-privileges");
  if (engine_.podman) image.add_options("--http-proxy=false");  // Whatever extraArgs says.
}

void ContainerPlanner::AddNetwork(Image& image) const {
  const std::string network = pod_.hostnetwork() ? "host" : options_.network;
  const bool joins = NeedsHolder() && !image.holds_network();
  if (joins) {
    image.add_options("--network=container:" + NameOf(kHolder));
  } else if (!network.empty()) {
    image.add_options("--network=" + network);
  }
  if (pod_.hostipc()) {
    image.add_options("--ipc=host");
  } else if (NeedsHolder()) {
    image.add_options(joins ? "--ipc=container:" + NameOf(kHolder) : "--ipc=shareable");
  }
  // docker shares the name along with the network, and refuses another.
  if (network != "host" && (!joins || engine_.podman)) {
    image.add_options("--hostname=" +
                      (pod_.hostname().empty() ? PodName(facts_.job_id) : pod_.hostname()));
  }
  if (joins) return;
  for (const k8s::HostAlias& alias : pod_.hostaliases()) {
    for (const std::string& name : alias.hostnames()) {
      image.add_options(fmt::format("--add-host={}:{}", name, alias.ip()));
    }
  }
}

// As in Kubernetes, command replaces the image's entry point and its arguments, and args only the
// arguments. Both engines follow that rule for --entrypoint.
void ContainerPlanner::AddCommand(const k8s::Container& container, std::vector<std::string> argv,
                                  Spec& spec) const {
  const bool replaces = !container.command().empty();
  if (replaces) {
    // podman reads the value as JSON if it can.
    spec.mutable_image()->add_options("--entrypoint=" +
                                      (engine_.podman ? JsonListOf(argv.front()) : argv.front()));
  }
  for (std::size_t i = replaces ? 1 : 0; i < argv.size(); ++i) spec.add_argv(std::move(argv[i]));
}

Status ContainerPlanner::AddVariables(const ContainerCommand& command, Spec& spec) const {
  Image& image = *spec.mutable_image();
  for (const auto& [name, whole] : command.variables) {
    // A label can hold a NUL.
    const std::string_view value = std::string_view(whole).substr(0, whole.find('\0'));
    // The job's own text was checked at submit. Anything else reaches an argument only from here.
    if (!IsUtf8(value)) {
      return InvalidArgument(
          "the value of {} is not UTF-8, so podman or docker would alter it; convert it, or encode "
          "it, as with base64",
          Excerpt(name));
    }
    if (FitsOnALine(value)) {
      image.mutable_variables()->append(fmt::format("{}={}\n", name, value));
      continue;
    }
    if (const std::optional<Problem> problem = CheckEngineVariable(name, rights_)) {
      return InvalidArgument("{}", problem->message);
    }
    image.add_options("--env=" + name);
    spec.mutable_environment()->append(fmt::format("{}={}", name, value)) += '\0';
  }
  return OkStatus();
}

void ContainerPlanner::AddLimits(const k8s::Container& container, Spec& spec) const {
  const auto limit = [&](std::string_view resource) {
    const std::int64_t own = LimitOf(container.resources(), resource);
    return own > 0 ? own : LimitOf(pod_.resources(), resource);
  };
  Image& image = *spec.mutable_image();
  if (const std::int64_t bytes = limit(kMemory); bytes > 0) {
    spec.set_memory_limit_bytes(bytes);
    image.add_options(fmt::format("--memory={}", bytes));
    image.add_options(fmt::format("--memory-swap={}", bytes));  // Memory and swap together.
  }
  if (const std::int64_t stated = limit(kCpu); stated > 0) {
    // The kernel's least, and docker's most.
    const auto millis = std::clamp<std::int64_t>(stated, 10, sysconf(_SC_NPROCESSORS_ONLN) * 1000);
    image.add_options(fmt::format("--cpus={}.{:03}", millis / 1000, millis % 1000));
  }
}

void ContainerPlanner::AddMounts(const k8s::Container& container, Image& image) const {
  for (const k8s::VolumeMount& wanted : container.volumemounts()) {
    const k8s::Volume& volume = *FindVolume(pod_, wanted.name());
    const k8s::VolumeSource& source = volume.volumesource();
    if (!source.has_hostpath() && IsPrivateMemory(pod_, volume)) {
      const std::int64_t size =
          ParseAmount(kMemory, source.emptydir().sizelimit().string()).value_or(0);
      image.add_options(fmt::format(
          "--tmpfs={}:{},exec,mode=1777{}{}", wanted.mountpath(), wanted.readonly() ? "ro" : "rw",
          size > 0 ? fmt::format(",size={}", size) : "", engine_.podman ? ",notmpcopyup" : ""));
      continue;
    }
    Mount& mount = *image.add_mounts();
    if (source.has_hostpath()) {
      mount.set_kind(MountKindOf(source.hostpath().type()));
      mount.set_source(source.hostpath().path());
    } else {
      // By its place, since its name is the job's text.
      const auto place = std::ranges::find(pod_.volumes(), wanted.name(), &k8s::Volume::name);
      mount.set_kind(Mount::EMPTY_DIR);
      mount.set_source(fmt::format("{}/volume-{}", scratch_, place - pod_.volumes().begin()));
    }
    mount.set_sub_path(wanted.subpath());
    mount.set_target(wanted.mountpath());
    mount.set_read_only(wanted.readonly());
  }
}

void ContainerPlanner::MountWorkspace(std::string folder, std::string_view start) {
  start_ = fmt::format("{}{}", kWorkspace, start.substr(folder.size()));
  workspace_ = std::move(folder);
}

void ContainerPlanner::AddWorkingFolder(const k8s::Container& container, Image& image) const {
  if (!workspace_.empty()) {
    // The whole of it, and not the checkout inside, which an account could swap for a link.
    Mount& mount = *image.add_mounts();
    mount.set_kind(Mount::EMPTY_DIR);
    mount.set_source(workspace_);
    mount.set_target(std::string(kWorkspace));
  }
  const std::string& stated = container.workingdir();
  const std::string folder = stated.empty()            ? start_
                             : stated.starts_with('/') ? stated
                                                       : start_ + "/" + stated;
  if (folder.empty()) return;
  image.add_options("--workdir=" + folder);
  const std::string plain = PlainFolder(folder);
  Mount* innermost = nullptr;
  std::size_t length = 0;
  for (Mount& mount : *image.mutable_mounts()) {
    const std::string target = PlainFolder(mount.target());
    if (target.size() <= length || !plain.starts_with(target)) continue;
    innermost = &mount;
    length = target.size();
  }
  if (innermost == nullptr) {
    image.set_working_folder(folder);
  } else if (innermost->kind() == Mount::EMPTY_DIR) {
    innermost->set_working_folder(plain.substr(length));  // An engine would make it root's.
  }
}

void ContainerPlanner::AddIdentity(const k8s::SecurityContext& own, Image& image) const {
  const k8s::PodSecurityContext& shared = pod_.securitycontext();
  std::optional<std::int64_t> user;
  std::optional<std::int64_t> group;
  std::set<std::int64_t> groups(shared.supplementalgroups().begin(),
                                shared.supplementalgroups().end());
  if (const std::optional<SystemAccount>& account = rights_.confined_to) {
    user = account->uid;
    group = account->gid;
    groups.insert(account->groups.begin(), account->groups.end());
  }
  const auto take = [&](const auto& context) {
    if (context.has_runasuser()) user = context.runasuser();
    if (context.has_runasgroup()) group = context.runasgroup();
    if (context.has_runasnonroot()) image.set_refuse_root(context.runasnonroot());
  };
  take(shared);
  take(own);
  if (shared.has_fsgroup()) groups.insert(shared.fsgroup());

  if (user) {
    image.add_options(group ? fmt::format("--user={}:{}", *user, *group)
                            : fmt::format("--user={}", *user));
    image.set_refuse_root(false);
  } else if (group) {
    groups.insert(*group);  // An engine takes no group without its user.
  }
  for (const std::int64_t id : groups) image.add_options(fmt::format("--group-add={}", id));
}

void ContainerPlanner::AddPrivileges(const k8s::SecurityContext& own, Image& image) const {
  if (pod_.hostpid()) image.add_options("--pid=host");
  if (own.privileged()) image.add_options("--privileged");
  image.set_sees_all_devices(own.privileged());
  if (own.readonlyrootfilesystem()) {
    image.add_options("--read-only");
    if (engine_.podman) image.add_options("--read-only-tmpfs=false");
  }
  if (rights_.confined_to) return;
  for (const std::string& name : own.capabilities().drop()) image.add_options("--cap-drop=" + name);
  for (const std::string& name : own.capabilities().add()) image.add_options("--cap-add=" + name);
  if (own.has_allowprivilegeescalation() && !own.allowprivilegeescalation()) {
    image.add_options("--security-opt=no-new-privileges");
  }
  const k8s::SeccompProfile& seccomp =
      own.has_seccompprofile() ? own.seccompprofile() : pod_.securitycontext().seccompprofile();
  if (seccomp.type() == "Unconfined") image.add_options("--security-opt=seccomp=unconfined");
}

Status ContainerPlanner::PlanContainer(const k8s::Container& container, ContainerCommand command,
                                       std::size_t index, Spec& spec) const {
  Begin(std::to_string(index), spec);
  spec.set_name(Printable(container.name()));
  Image& image = *spec.mutable_image();
  image.set_reference(container.image());
  image.set_pull(PullOf(container));
  // Where NVIDIA's runtime is the default, this variable alone would give a container devices.
  const std::string devices = "NVIDIA_VISIBLE_DEVICES";
  if (spec.gpu_count() > 0) {
    command.variables.erase(devices);
  } else if (facts_.node_capacity.contains(std::string(kGpu)) || !rights_.privileges) {
    command.variables[devices] = "void";
  }
  AddNetwork(image);
  AddCommand(container, std::move(command.argv), spec);
  AddLimits(container, spec);
  AddMounts(container, image);
  AddWorkingFolder(container, image);
  AddIdentity(container.securitycontext(), image);
  AddPrivileges(container.securitycontext(), image);
  return AddVariables(command, spec);
}

void ContainerPlanner::PlanHolder(Spec& spec) const {
  Begin(kHolder, spec);
  spec.set_role(Spec::SIDECAR);
  spec.set_output_file(spec.folder() + "/output");
  spec.set_error_file(spec.folder() + "/errors");
  Image& image = *spec.mutable_image();
  image.set_holds_network(true);
  image.set_variables("NVIDIA_VISIBLE_DEVICES=void\n");
  if (options_.pause_image.empty()) {
    image.set_reference(pod_.containers(0).image());
    image.set_pull(PullOf(pod_.containers(0)));
    image.add_options("--entrypoint=sleep");
    spec.add_argv("2147483647");
  } else {
    image.set_reference(options_.pause_image);
  }
  AddNetwork(image);
  AddIdentity(k8s::SecurityContext::default_instance(), image);
  image.set_refuse_root(false);
}

void ContainerPlanner::Complete(supervisor::PodSpec& plan) const {
  plan.set_memory_limit_bytes(0);  // Each container has it.
  std::string environment = OwnEnvironment();
  for (const Spec& spec : plan.containers()) {
    for (const std::string_view entry : Split(spec.environment(), '\0')) {
      if (!entry.empty()) DropEntry(entry.substr(0, entry.find('=')), environment);
    }
  }
  supervisor::Engine& engine = *plan.mutable_engine();
  engine.set_program(engine_.program);
  engine.set_podman(engine_.podman);
  engine.set_scratch(scratch_);
  engine.set_environment(std::move(environment));

  if (!NeedsHolder()) return;
  PlanHolder(*plan.add_containers());
  auto& containers = *plan.mutable_containers();
  std::rotate(containers.pointer_begin(), containers.pointer_end() - 1, containers.pointer_end());
}

}  // namespace armada
