#include "daemon/kubernetes/cluster/pod_source.h"

#include <algorithm>
#include <filesystem>
#include <list>
#include <mutex>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/escaping.h>

#include "core/base/folders.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/spec/quantity.h"
#include "daemon/kubernetes/api/pacing.h"
#include "daemon/kubernetes/cluster/checkout.h"
#include "daemon/notify/workers.h"
#include "daemon/workspace/plan.h"

namespace armada {
namespace {

using namespace std::chrono_literals;
using Checkout = supervisor::Step::Checkout;

constexpr const char* kNote = "armadactl/source";  // An annotation: a Checkout, in base 64.
constexpr const char* kMount = "/armada";
constexpr int kCutOffCode = 75;
constexpr std::size_t kMaxDeliveries = 8;
constexpr std::size_t kMaxKeptArchives = 4;
constexpr std::size_t kChunkBytes = std::size_t{256} << 10U;
constexpr Duration kAttachPatience = 2min;

// The input is the archive's size on a line, and then the archive. Not every cluster can pass on
// the end of an input without ending the connection. gzip's checksum shows that all has come.
constexpr const char* kScript = R"(set -e
for program in head gzip tar; do
  command -v $program >/dev/null ||
    { echo "the image has no $program; set the executor's kubernetes.sourceImage" >&2; exit 1; }
done
umask 0
read size || exit 75
head -c "$size" >source.tgz
gzip -t source.tgz || exit 75
tar -xzomf source.tgz
rm source.tgz
)";

const k8s::ContainerStatus& SourceStatus(const k8s::Pod& pod) {
  const auto& statuses = pod.status().initcontainerstatuses();
  const auto found = std::ranges::find(statuses, kSourceContainer, &k8s::ContainerStatus::name);
  return found != statuses.end() ? *found : k8s::ContainerStatus::default_instance();
}

Status CheckRoom(const k8s::PodSpec& pod) {
  Status taken = InvalidArgument(
      "the name {} is needed for the job's checkout; rename that container or volume",
      kSourceContainer);
  if (std::ranges::count(pod.volumes(), kSourceContainer, &k8s::Volume::name) > 0) return taken;
  for (const auto* list : {&pod.initcontainers(), &pod.containers()}) {
    for (const k8s::Container& container : *list) {
      if (container.name() == kSourceContainer) return taken;
      if (std::ranges::count(container.volumemounts(), kMount, &k8s::VolumeMount::mountpath) > 0) {
        return InvalidArgument("{} is needed for the job's checkout; mount {}'s volume elsewhere",
                               kMount, Excerpt(container.name()));
      }
    }
  }
  return OkStatus();
}

void Mount(const std::string& start, k8s::Container& container) {
  k8s::VolumeMount& mount = *container.add_volumemounts();
  mount.set_name(std::string(kSourceContainer));
  mount.set_mountpath(kMount);
  if (!container.workingdir().starts_with('/')) {
    container.set_workingdir(JoinPath(start, container.workingdir()));
  }
}

// It takes after the job's first container. So the checkout belongs to that one's user, it passes
// the same admission rules, and the pod needs no more room than it did.
k8s::Container SourceContainer(const k8s::Container& first, const std::string& image) {
  k8s::Container source;
  source.set_name(std::string(kSourceContainer));
  source.set_image(image.empty() ? first.image() : image);
  source.set_imagepullpolicy(image.empty() ? first.imagepullpolicy() : "IfNotPresent");
  for (const char* word : {"sh", "-c", kScript}) source.add_command(word);
  source.set_stdin(true);
  source.set_stdinonce(true);
  source.set_terminationmessagepolicy("FallbackToLogsOnError");
  if (first.has_securitycontext()) *source.mutable_securitycontext() = first.securitycontext();
  const auto copy = [](const auto& from, auto& to) {
    for (const auto& [resource, quantity] : from) {
      if (resource == kCpu || resource == kMemory || resource == kEphemeralStorage) {
        to[resource] = quantity;
      }
    }
  };
  copy(first.resources().requests(), *source.mutable_resources()->mutable_requests());
  copy(first.resources().limits(), *source.mutable_resources()->mutable_limits());
  Mount(kMount, source);
  return source;
}

}  // namespace

Status AddSource(const api::JobSubmitRequestItem& job, const linkv1::Assignment& assignment,
                 const std::string& image, k8s::Pod& pod) {
  const std::optional<JobSource> source = SourceOf(job);
  auto& annotations = *pod.mutable_metadata()->mutable_annotations();
  annotations.erase(kNote);
  if (!source) return OkStatus();
  k8s::PodSpec& spec = *pod.mutable_spec();
  RETURN_IF_ERROR(CheckRoom(spec));

  Checkout checkout;
  checkout.set_shelf(ShelfName(assignment.owner(), assignment.from_network()));
  DescribeCheckout(spec, *source, checkout);
  annotations[kNote] = absl::Base64Escape(checkout.SerializeAsString());

  k8s::Volume& volume = *spec.add_volumes();
  volume.set_name(std::string(kSourceContainer));
  volume.mutable_volumesource()->mutable_emptydir();
  const std::string start = JoinPath(JoinPath(kMount, kCheckoutFolder), source->folder);
  auto& inits = *spec.mutable_initcontainers();
  for (auto* list : {&inits, spec.mutable_containers()}) {
    for (k8s::Container& container : *list) Mount(start, container);
  }
  *inits.Add() = SourceContainer(spec.containers(0), image);
  std::rotate(inits.pointer_begin(), inits.pointer_end() - 1, inits.pointer_end());
  return OkStatus();
}

bool HasSource(const k8s::Pod& pod) { return pod.metadata().annotations().contains(kNote); }

bool SourceWasCutOff(const k8s::Pod& pod) {
  return HasSource(pod) && SourceStatus(pod).state().terminated().exitcode() == kCutOffCode;
}

class PodSources::State {
 public:
  State(KubeClient& client, Uplink& uplink, std::string folder, Failed failed)
      : client_(client), uplink_(uplink), folder_(std::move(folder)), failed_(std::move(failed)) {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  ~State() {
    const std::scoped_lock lock(mutex_);
    for (auto& [run, sending] : sendings_) sending.request_stop();
  }

  void Update(Id run, const k8s::Pod& pod) {
    if (!HasSource(pod)) return;
    const k8s::ContainerState& state = SourceStatus(pod).state();
    if (state.has_terminated()) return Forget(run);
    if (!state.has_running()) return;
    const std::scoped_lock lock(mutex_);
    const auto [sending, added] = sendings_.try_emplace(run);
    if (!added) return;
    workers_.Post([this, run, metadata = pod.metadata(), stop = sending->second.get_token()] {
      if (stop.stop_requested()) return;
      const Status status =
          Send(run, metadata.namespace_(), metadata.name(), metadata.annotations().at(kNote), stop);
      if (!status.ok() && !stop.stop_requested()) failed_(run, status);
    });
  }

  void Forget(Id run) {
    const std::scoped_lock lock(mutex_);
    if (auto gone = sendings_.extract(run)) gone.mapped().request_stop();
  }

 private:
  // The jobs of an array, or of a gang, share one.
  struct Archive {
    std::string key;
    std::mutex making;
    Fd file;
  };

  Status Send(Id run, const std::string& space, const std::string& pod, const std::string& note,
              const std::stop_token& stop) {
    const StatusOr<std::shared_ptr<Archive>> archive = ArchiveFor(run, note, stop);
    RETURN_IF_ERROR(WithContext(archive.status(), "cannot make its checkout"));
    const int file = (*archive)->file.get();
    ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file));

    std::optional<Steady::time_point> limit;
    for (KubeBackoff backoff;;) {
      std::optional<std::uint64_t> offset;
      const auto next = [&]() -> StatusOr<std::string> {
        if (!offset) {
          offset = 0;
          return fmt::format("{}\n", size);
        }
        ASSIGN_OR_RETURN(std::string chunk, ReadAt(file, *offset, kChunkBytes));
        *offset += chunk.size();
        return chunk;
      };
      const KubeReply reply = client_.Attach(space, pod, kSourceContainer, next, stop);
      if (reply.ok()) return OkStatus();
      // If the container has ended, Update will say so, and the pod's status says why.
      if (!limit) limit = Steady::now() + kAttachPatience;
      if (reply.code == 403 || Steady::now() > *limit ||
          !SleepFor(backoff.Next(reply.retry_after), stop)) {
        return WithContext(reply.status(), "cannot send its checkout to the pod");
      }
    }
  }

  StatusOr<std::shared_ptr<Archive>> ArchiveFor(Id run, const std::string& note,
                                                const std::stop_token& stop) {
    std::string bytes;
    Checkout checkout;
    if (!absl::Base64Unescape(note, &bytes) || !checkout.ParseFromString(bytes)) {
      return InvalidArgument("somebody has changed the pod's annotation {}", kNote);
    }
    const auto read = [&](const std::string& part, std::uint64_t offset) {
      return uplink_.ReadPart(run, part, offset, stop);
    };
    // Others can write to a pod, so it is the control plane that says what this run may have.
    const StatusOr<std::string> description = read(checkout.snapshot(), 0);
    if (!absl::IsNotFound(description.status())) RETURN_IF_ERROR(description.status());

    std::shared_ptr<Archive> archive = Keep(Digest(note) + Digest(description.value_or("")));
    const std::scoped_lock making(archive->making);
    if (!archive->file) {
      const std::string folder = fmt::format("{}/{:x}", folder_, RandomSeed());
      ASSIGN_OR_RETURN(archive->file, ArchiveCheckout(checkout, read, folder, stop));
    }
    return archive;
  }

  std::shared_ptr<Archive> Keep(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto kept = std::ranges::find(archives_, key, &Archive::key);
    if (kept != archives_.end()) {
      archives_.splice(archives_.begin(), archives_, kept);
    } else {
      archives_.emplace_front(std::make_shared<Archive>())->key = key;
      if (archives_.size() > kMaxKeptArchives) archives_.pop_back();
    }
    return archives_.front();
  }

  KubeClient& client_;
  Uplink& uplink_;
  const std::string folder_;
  const Failed failed_;

  std::mutex mutex_;
  absl::flat_hash_map<Id, std::stop_source> sendings_;
  std::list<std::shared_ptr<Archive>> archives_;  // The last used comes first.
  Workers workers_{kMaxDeliveries};
};

PodSources::PodSources(KubeClient& client, Uplink& uplink, std::string folder, Failed failed)
    : state_(std::make_unique<State>(client, uplink, std::move(folder), std::move(failed))) {}

PodSources::~PodSources() = default;

void PodSources::Update(Id run, const k8s::Pod& pod) { state_->Update(run, pod); }
void PodSources::Forget(Id run) { state_->Forget(run); }

}  // namespace armada
