#include "daemon/executor/container_rules.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/ascii.h>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/annotations.h"
#include "core/spec/problems.h"
#include "daemon/executor/pod_variables.h"

namespace armada {
namespace {

constexpr std::size_t kMaxImageBytes = 512;
constexpr std::int64_t kMaxId = 2147483647;
constexpr std::string_view kNotUtf8 =
    "is not UTF-8, so podman or docker would alter it; convert it, or encode it, as with base64";

// podman reads what follows one of these and a colon as a path, or as another store's image.
constexpr std::array<std::string_view, 10> kTransports = {"atomic",        "containers-storage",
                                                          "dir",           "docker-archive",
                                                          "docker-daemon", "oci",
                                                          "oci-archive",   "ostree",
                                                          "sif",           "tarball"};

// Beginnings of the names that an engine, its helpers or the C library act on.
constexpr std::array<std::string_view, 24> kEnginePrefixes = {
    "_",       "BUILDAH",      "CNI_",          "CONMON",   "CONTAINER", "DBUS_",
    "DOCKER",  "GCONV_",       "GLIBC_",        "GODEBUG",  "HOME",      "LD_",
    "LISTEN_", "LOCPATH",      "MALLOC_",       "NOTIFY_",  "PATH",      "PODMAN",
    "REGISTR", "SSL_CERT_DIR", "SSL_CERT_FILE", "STORAGE_", "TMPDIR",    "XDG_"};

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

bool HasParentPart(std::string_view path) { return std::ranges::count(Split(path, '/'), "..") > 0; }

// An engine keeps a container's settings as JSON, which turns other bytes into U+FFFD.
Verdict CheckText(std::string_view field, std::string_view noun, std::string_view text) {
  if (IsUtf8(text)) return std::nullopt;
  return Refuse(field, "the {} '{}' {}", noun, Excerpt(text), kNotUtf8);
}

// An engine takes a mount as SOURCE:TARGET:OPTIONS.
Verdict CheckMountText(std::string_view field, std::string_view path) {
  RETURN_IF_PROBLEM(CheckText(field, "path", path));
  if (path.find_first_of(std::string_view(":\0", 2)) == std::string_view::npos) return std::nullopt;
  return Refuse(field, "'{}' has a colon or a NUL, which podman and docker cannot mount; rename it",
                Excerpt(path));
}

Verdict CheckFullPath(std::string_view field, std::string_view path) {
  if (path.starts_with('/')) return CheckMountText(field, path);
  return Refuse(field, "'{}' is not a full path; begin it with /", Excerpt(path));
}

Problem NotFromNetwork(std::string_view field) {
  return Refuse(field,
                "this would give the container rights over the host, which a job from the network "
                "does not get; remove it, or submit with armadactl on the server itself");
}

class Checker {
 public:
  Checker(const k8s::PodSpec& pod, const ContainerOptions& options, const ContainerRights& rights)
      : pod_(pod), options_(options), rights_(rights) {}

  Verdict Pod() const {
    if (!rights_.privileges && pod_.hostpid()) return NotFromNetwork("hostPID");
    if (!rights_.privileges && pod_.hostipc()) return NotFromNetwork("hostIPC");
    if (!pod_.hostname().empty()) RETURN_IF_PROBLEM(Inside("hostname", Host(pod_.hostname())));
    RETURN_IF_PROBLEM(CheckEach("hostAliases", pod_.hostaliases(), Alias));
    RETURN_IF_PROBLEM(Inside("securityContext", PodSecurity(pod_.securitycontext())));
    const auto check = [this](const k8s::Container& container) { return Container(container); };
    RETURN_IF_PROBLEM(CheckEach("initContainers", pod_.initcontainers(), check));
    return CheckEach("containers", pod_.containers(), check);
  }

 private:
  static Verdict Host(const std::string& name) {
    if (IsMadeOf(name, ".-_")) return std::nullopt;
    return Refuse("", "'{}' is not a host's name; use letters, digits, '.' and '-'", Excerpt(name));
  }

  static Verdict Alias(const k8s::HostAlias& alias) {
    if (IsMadeOf(alias.ip(), ".:")) return CheckEach("hostnames", alias.hostnames(), Host);
    return Refuse("ip", "'{}' is not an address; write one such as 10.0.0.1", Excerpt(alias.ip()));
  }

  Verdict Identity(std::string_view field, std::int64_t id, bool group) const {
    if (id < 0 || id > kMaxId) return Refuse(field, "{} is not an id; use 0 to {}", id, kMaxId);
    const std::optional<SystemAccount>& account = rights_.confined_to;
    if (!account || std::cmp_equal(id, group ? account->gid : account->uid) ||
        (group && std::ranges::count(account->groups, id) > 0)) {
      return std::nullopt;
    }
    return Refuse(field,
                  "your jobs run here as {} ({}:{}), so they cannot take the id {}; remove this",
                  Printable(account->name), account->uid, account->gid, id);
  }

  // What a pod's and a container's context have in common.
  template <typename Context>
  Verdict Security(const Context& context) const {
    if (context.has_runasuser())
      RETURN_IF_PROBLEM(Identity("runAsUser", context.runasuser(), false));
    if (context.has_runasgroup()) {
      RETURN_IF_PROBLEM(Identity("runAsGroup", context.runasgroup(), true));
    }
    if (rights_.privileges || context.seccompprofile().type() != "Unconfined") return std::nullopt;
    return NotFromNetwork("seccompProfile");
  }

  Verdict PodSecurity(const k8s::PodSecurityContext& context) const {
    RETURN_IF_PROBLEM(Security(context));
    if (context.has_fsgroup()) RETURN_IF_PROBLEM(Identity("fsGroup", context.fsgroup(), true));
    return CheckEach("supplementalGroups", context.supplementalgroups(),
                     [this](std::int64_t id) { return Identity("", id, true); });
  }

  Verdict ContainerSecurity(const k8s::SecurityContext& context) const {
    RETURN_IF_PROBLEM(Security(context));
    const k8s::Capabilities& capabilities = context.capabilities();
    if (!rights_.privileges && context.privileged()) return NotFromNetwork("privileged");
    if (!rights_.privileges && !capabilities.add().empty()) {
      return NotFromNetwork("capabilities.add");
    }
    const auto check = [](const std::string& name) -> Verdict {
      if (IsMadeOf(name, "_")) return std::nullopt;
      return Refuse("", "'{}' is not a capability; write one such as NET_ADMIN", Excerpt(name));
    };
    RETURN_IF_PROBLEM(CheckEach("capabilities.add", capabilities.add(), check));
    RETURN_IF_PROBLEM(CheckEach("capabilities.drop", capabilities.drop(), check));
    const k8s::PodSecurityContext& shared = pod_.securitycontext();
    const bool non_root =
        context.has_runasnonroot() ? context.runasnonroot() : shared.runasnonroot();
    const bool root = context.has_runasuser() ? context.runasuser() == 0
                                              : shared.has_runasuser() && shared.runasuser() == 0;
    if (!non_root || !root) return std::nullopt;
    return Refuse("runAsUser", "0 is root, and runAsNonRoot is set; change one of them");
  }

  Verdict Image(const std::string& image) const {
    if (image.empty()) return Refuse("", "the container runtime needs an image; name one");
    if (!IsImageName(image)) {
      return Refuse("",
                    "'{}' is not an image's name; write one such as alpine:3.20 or "
                    "example.com/team/app:1",
                    Excerpt(image));
    }
    const auto allows = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), image.c_str(), 0) == 0;
    };
    if (rights_.any_image || std::ranges::any_of(options_.account_images, allows)) {
      return std::nullopt;
    }
    return Refuse("",
                  "{} would be fetched with root's images and credentials, and your jobs run under "
                  "another account; the server's administrator can allow it with "
                  "container.accountImages in config.yaml",
                  Excerpt(image, 200));
  }

  Verdict HostPath(const k8s::HostPathVolumeSource& source) const {
    if (!rights_.host_paths) {
      return Refuse("name",
                    "this volume is a hostPath, which only a job from the local armadactl may "
                    "name; use an emptyDir, or put the files in the image");
    }
    RETURN_IF_PROBLEM(CheckFullPath("name", source.path()));
    constexpr std::array<std::string_view, 8> kTypes = {
        "",       "Directory",  "DirectoryOrCreate", "File", "FileOrCreate",
        "Socket", "CharDevice", "BlockDevice"};
    if (std::ranges::count(kTypes, source.type()) > 0) return std::nullopt;
    return Refuse("name",
                  "'{}' is not a type of hostPath; write one such as Directory, DirectoryOrCreate "
                  "or File",
                  Excerpt(source.type()));
  }

  Verdict Mount(const k8s::VolumeMount& mount) const {
    const k8s::Volume* volume = FindVolume(pod_, mount.name());
    if (volume == nullptr) {
      return Refuse("name", "the pod has no volume '{}'; add it under volumes",
                    Excerpt(mount.name()));
    }
    // One that names no kind is an emptyDir.
    const k8s::VolumeSource& source = volume->volumesource();
    if (source.has_hostpath()) {
      RETURN_IF_PROBLEM(HostPath(source.hostpath()));
    } else if (!source.has_emptydir() && source.ByteSizeLong() > 0) {
      return Refuse("name",
                    "the volume '{}' needs Kubernetes; here a volume is an emptyDir or a hostPath",
                    Excerpt(mount.name()));
    }
    RETURN_IF_PROBLEM(CheckFullPath("mountPath", mount.mountpath()));
    if (!mount.subpathexpr().empty()) {
      return Refuse("subPathExpr", "this is not expanded here; write subPath");
    }
    if (mount.subpath().empty()) return std::nullopt;
    // Another container could put a link there between our check and the engine's mount.
    if (!rights_.privileges) return NotFromNetwork("subPath");
    if (mount.subpath().starts_with('/') || HasParentPart(mount.subpath())) {
      return Refuse("subPath", "'{}' leaves its volume; write a relative path without ..",
                    Excerpt(mount.subpath()));
    }
    return CheckMountText("subPath", mount.subpath());
  }

  Verdict Variable(const k8s::EnvVar& variable) const {
    if (!IsMadeOf(variable.name(), "_.-")) {
      return Refuse("name",
                    "'{}' cannot be passed to podman or docker; use letters, digits, '_', '.' and "
                    "'-'",
                    Excerpt(variable.name()));
    }
    if (!IsUtf8(variable.value())) {  // Not quoted, since it may be a secret.
      return Refuse("value", "the value of {} {}", Excerpt(variable.name()), kNotUtf8);
    }
    if (!FitsOnALine(variable.value())) {
      RETURN_IF_PROBLEM(Inside("value", CheckEngineVariable(variable.name(), rights_)));
    }
    return Inside("valueFrom", CheckVariableSource(pod_, variable.valuefrom()));
  }

  Verdict Container(const k8s::Container& container) const {
    RETURN_IF_PROBLEM(Inside("image", Image(container.image())));
    const std::string& policy = container.imagepullpolicy();
    if (!policy.empty() && policy != "Always" && policy != "IfNotPresent" && policy != "Never") {
      return Refuse("imagePullPolicy", "'{}' is not a policy; write Always, IfNotPresent or Never",
                    Excerpt(policy));
    }
    // No check of a command, argument or value may refuse a plain word: see core/spec/outline.h.
    if (!container.command().empty() && container.command(0).empty()) {
      return Refuse("command[0]", "the program's name is empty; give one, or remove command");
    }
    const auto word = [](const std::string& text) { return CheckText("", "argument", text); };
    RETURN_IF_PROBLEM(CheckEach("command", container.command(), word));
    RETURN_IF_PROBLEM(CheckEach("args", container.args(), word));
    RETURN_IF_PROBLEM(CheckText("workingDir", "path", container.workingdir()));
    RETURN_IF_PROBLEM(Inside("securityContext", ContainerSecurity(container.securitycontext())));
    RETURN_IF_PROBLEM(CheckEach("env", container.env(),
                                [this](const k8s::EnvVar& entry) { return Variable(entry); }));
    std::set<std::string_view> targets;
    return CheckEach("volumeMounts", container.volumemounts(), [&](const k8s::VolumeMount& mount) {
      if (targets.insert(mount.mountpath()).second) return Mount(mount);
      return Verdict(Refuse("mountPath", "two volumes are mounted at {}; move one",
                            Excerpt(mount.mountpath())));
    });
  }

  const k8s::PodSpec& pod_;
  const ContainerOptions& options_;
  const ContainerRights& rights_;
};

template <typename Context>
bool NamesAProfile(const Context& context) {
  return context.has_selinuxoptions() || context.has_apparmorprofile() ||
         context.seccompprofile().type() == "Localhost";
}

}  // namespace

ContainerRights::ContainerRights(const ContainerEngine& engine, bool has_context, bool from_network,
                                 const SystemAccount* account)
    : host_paths(has_context && !from_network),
      privileges(!from_network),
      any_image(account == nullptr) {
  if (account != nullptr) {
    confined_to = *account;
  } else if (from_network && !engine.within_own_rights) {
    confined_to = SystemAccount{UserName(), geteuid(), getegid()};
  }
}

bool RunsInContainers(const api::JobSubmitRequestItem& job) {
  const std::string* runtime = FindAnnotation(job, annotation::kRuntime);
  return runtime != nullptr && *runtime == "container";
}

bool IsImageName(std::string_view name) {
  if (name.size() > kMaxImageBytes ||
      std::ranges::count(kTransports, name.substr(0, name.find(':'))) > 0) {
    return false;
  }
  return std::ranges::all_of(Split(name, '/'), [](std::string_view part) {
    return IsMadeOf(part, "._-:@") && absl::ascii_isalnum(part.front()) && part.back() != ':';
  });
}

std::optional<Problem> CheckContainerJob(const api::JobSubmitRequestItem& job,
                                         const ContainerOptions& options,
                                         const ContainerRights& rights) {
  return Inside("podSpec", Checker(job.pod_spec(), options, rights).Pod());
}

bool FitsOnALine(std::string_view value) {
  constexpr std::size_t kLongest = 60'000;  // Both engines stop at a line of 64 KiB.
  return value.size() <= kLongest && value.find_first_of("\n\r") == std::string_view::npos;
}

std::optional<Problem> CheckEngineVariable(std::string_view name, const ContainerRights& rights) {
  if (DescribesARun(name)) return std::nullopt;
  // No list of names is sure to be whole, so none is relied on to hold a user to an account.
  if (!rights.confined_to && !Lower(name).ends_with("_proxy") &&
      std::ranges::none_of(kEnginePrefixes, [&](auto start) { return name.starts_with(start); })) {
    return std::nullopt;
  }
  return Refuse("",
                "{} has a line break or over 60,000 bytes, so it would have to pass through the "
                "container engine's own environment; encode it, as with base64, or shorten it",
                Excerpt(name));
}

const k8s::Volume* FindVolume(const k8s::PodSpec& pod, const std::string& name) {
  const auto volume = std::ranges::find(pod.volumes(), name, &k8s::Volume::name);
  return volume == pod.volumes().end() ? nullptr : &*volume;
}

bool IsPrivateMemory(const k8s::PodSpec& pod, const k8s::Volume& volume) {
  if (volume.volumesource().emptydir().medium() != "Memory") return false;
  int mounts = 0;
  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    for (const k8s::Container& container : *list) {
      for (const k8s::VolumeMount& mount : container.volumemounts()) {
        if (mount.name() == volume.name()) ++mounts;
      }
    }
  }
  return mounts <= 1;
}

void NoteUnhonouredInContainers(const k8s::PodSpec& pod, std::set<std::string>& features) {
  const auto note_if = [&](bool present, const char* feature) {
    if (present) features.insert(feature);
  };
  note_if(pod.has_dnsconfig(), "dnsConfig");
  note_if(!pod.imagepullsecrets().empty(), "imagePullSecrets");
  note_if(pod.shareprocessnamespace(), "shareProcessNamespace");
  note_if(!pod.securitycontext().sysctls().empty(), "sysctls");
  note_if(NamesAProfile(pod.securitycontext()), "security profiles");
  for (const k8s::Volume& volume : pod.volumes()) {
    if (IsPrivateMemory(pod, volume)) continue;
    note_if(volume.volumesource().emptydir().has_sizelimit(), "sizeLimit");
    note_if(!volume.volumesource().emptydir().medium().empty(), "the medium of a shared emptyDir");
  }
  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    for (const k8s::Container& container : *list) {
      note_if(NamesAProfile(container.securitycontext()), "security profiles");
      note_if(std::ranges::any_of(container.ports(), &k8s::ContainerPort::has_hostport),
              "hostPort");
      note_if(
          std::ranges::any_of(container.volumemounts(), &k8s::VolumeMount::has_mountpropagation),
          "mountPropagation");
    }
  }
}

}  // namespace armada
