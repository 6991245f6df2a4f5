#include "daemon/kubernetes/runtime/pod_creation.h"

#include <algorithm>
#include <utility>

#include "daemon/kubernetes/cluster/pod_source.h"
#include "daemon/kubernetes/objects/names.h"
#include "daemon/kubernetes/runtime/pod_checks.h"
#include "daemon/kubernetes/runtime/pod_record.h"

namespace armada {
namespace {

using Clock = TaskLoop::Clock;

// An API server gives up on a request after a minute.
constexpr Duration kLongestDoubt = std::chrono::minutes(2);
constexpr Duration kWorthTelling = std::chrono::seconds(2);

}  // namespace

PodCreation::PodCreation(RunContext& context, Requester& requester, Id run, Job job,
                         linkv1::Assignment assignment)
    : context_(context),
      requester_(requester),
      run_(run),
      job_(std::move(job)),
      assignment_(std::move(assignment)) {}

void PodCreation::Advance() {
  if (pod_ || !requester_.ready()) return;
  if (must_look_) return Look();
  if (verdict_) return;
  if (!TimedOut()) {
    if (!ticket_) ticket_ = context_.creates.Join([this] { Create(); });
  } else if (doubt_until_) {
    ticket_.reset();
    must_look_ = true;
    Look();
  } else {
    Cancel({trouble_.kind,
            fmt::format("its pod could not be created for {}: {}",
                        HumanDuration(context_.settings.create_timeout), trouble_.message)});
  }
}

void PodCreation::Cancel(Halt why) {
  ticket_.reset();
  verdict_ = std::move(why);
}

const Halt* PodCreation::failure() const {
  return verdict_ && !pod_ && !must_look_ && !requester_.busy() ? &*verdict_ : nullptr;
}

std::string PodCreation::waiting() const {
  if (!troubled_since_ || Clock::now() - *troubled_since_ < kWorthTelling) return "";
  return "its pod cannot be created yet: " + trouble_.message;
}

std::optional<k8s::Pod> PodCreation::Build() {
  const auto node = context_.nodes.find(assignment_.node());
  if (node == context_.nodes.end()) {
    Cancel({Halt::Kind::kReturnUntried,
            fmt::format("node {} has left the cluster", ClusterText(assignment_.node()))});
    return std::nullopt;
  }
  const KubernetesSettings& settings = context_.settings;
  ObjectOptions options = settings.objects;
  const bool scheduled = NeedsScheduler(job_->pod_spec()) || !options.scheduler_name.empty();
  options.binding =
      settings.binding.value_or(scheduled ? Binding::kNodeSelector : Binding::kNodeName);

  StatusOr<JobObjects> objects = BuildObjects({*job_, assignment_, run_, node->second}, options);
  Status status = objects.status();
  const bool node_at_fault = absl::IsFailedPrecondition(status);
  if (status.ok()) {
    k8s::Pod pod = RecordedPod(*std::move(objects), context_.owner);
    status = AddSource(*job_, assignment_, settings.source_image, pod);
    if (status.ok()) return pod;
  }
  Cancel({node_at_fault ? Halt::Kind::kReturn : Halt::Kind::kFail, std::string(Message(status))});
  return std::nullopt;
}

void PodCreation::Create() {
  ticket_.reset();
  const std::optional<k8s::Pod> pod = Build();
  if (!pod) {
    context_.creates.Leave();
    context_.loop.Post([&context = context_, run = run_] { context.advance(run); });
    return;
  }
  requester_.Send(KubeCreate(kKubePods, job_->namespace_(), *pod), [this](const KubeReply& reply) {
    context_.creates.Leave();
    if (k8s::Pod made; reply.Parse(made).ok()) {
      pod_ = std::move(made);
    } else {
      OnRefused(reply);
    }
  });
}

void PodCreation::OnRefused(const KubeReply& reply) {
  const bool in_doubt = reply.in_doubt || reply.ok();
  if (in_doubt) doubt_until_ = Clock::now() + kLongestDoubt;
  must_look_ = in_doubt || reply.reason == "AlreadyExists";
  if (reply.reason == "AlreadyExists") return;
  if (std::optional<Halt> verdict =
          JudgeRefusal(reply, "its pod", context_.settings.fatal_refusals)) {
    if (!verdict_) verdict_ = std::move(verdict);
    must_look_ = true;
    return;
  }
  // A server that answers with an error, as for a webhook that is down, may do so for ever.
  NoteTrouble({reply.code >= 500 ? Halt::Kind::kReturn : Halt::Kind::kReturnUntried,
               ClusterText(reply.message)});
  requester_.BackOff();
}

void PodCreation::Look() {
  const std::string name = PodNameOf(Id::FromBytes(assignment_.job_id()));
  requester_.Send(KubeGet(kKubePods, job_->namespace_(), name),
                  [this, sent = Clock::now()](const KubeReply& reply) {
                    if (reply.transient()) return requester_.BackOff();
                    must_look_ = false;
                    if (doubt_until_ && sent > *doubt_until_) doubt_until_.reset();
                    k8s::Pod found;
                    if (!reply.Parse(found).ok()) {
                      if (!troubled_since_) NoteTrouble({Halt::Kind::kReturn, "its name is taken"});
                    } else if (RunOf(found, context_.owner) == run_) {
                      pod_ = std::move(found);
                    } else {
                      OnNameTaken(found);
                    }
                    if (!verdict_ && !pod_) requester_.BackOff();
                  });
}

void PodCreation::OnNameTaken(const k8s::Pod& other) {
  const metav1::ObjectMeta& metadata = other.metadata();
  const std::string name = fmt::format("{}/{}", metadata.namespace_(), metadata.name());
  if (metadata.has_deletiontimestamp() || metadata.labels().contains(std::string(kOwnerLabel))) {
    NoteTrouble(
        {Halt::Kind::kReturn, fmt::format("pod {} of an earlier run is still there", name)});
  } else if (!verdict_) {
    Cancel({Halt::Kind::kReturn,
            fmt::format("there is already a pod {}, which is somebody else's; delete it", name)});
  }
}

void PodCreation::NoteTrouble(Halt trouble) {
  trouble_ = std::move(trouble);
  if (!troubled_since_) troubled_since_ = Clock::now();
}

bool PodCreation::TimedOut() {
  // In an outage the line moves slowly, and those at its end have seen no failure of their own.
  if (!troubled_since_ && !context_.in_touch) {
    trouble_ = {Halt::Kind::kReturnUntried, "the API server does not answer"};
    troubled_since_ = std::max(ordered_, context_.since);
  }
  return troubled_since_ && Clock::now() - *troubled_since_ > context_.settings.create_timeout;
}

}  // namespace armada
