#include "daemon/kubernetes/runtime/companion_set.h"

#include <utility>

#include "core/base/text.h"
#include "daemon/kubernetes/runtime/pod_checks.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

// For the service of a job that has just ended to give up a name that the two share.
constexpr Duration kTimeToVacate = std::chrono::seconds(15);

template <typename Object>
std::optional<metav1::ObjectMeta> MetadataOf(const std::string& bytes) {
  Object object;
  if (!object.ParseFromString(bytes)) return std::nullopt;
  return std::move(*object.mutable_metadata());
}

}  // namespace

std::optional<metav1::ObjectMeta> CompanionMetadata(const KubeKind& kind,
                                                    const std::string& bytes) {
  return kind.kind == kKubeServices.kind ? MetadataOf<k8s::Service>(bytes)
                                         : MetadataOf<networkingv1::Ingress>(bytes);
}

std::string CompanionSet::Item::Description() const {
  return fmt::format("{} {}/{}", Lower(kind->kind), metadata->namespace_(),
                     ClusterText(metadata->name()));
}

CompanionSet::CompanionSet(RunContext& context, Requester& requester, Id run, const k8s::Pod& pod)
    : context_(context), requester_(requester), run_(run), objects_(CompanionsOf(pod)) {
  for (k8s::Service& each : objects_.services) {
    items_.push_back({&kKubeServices, &each, &each.metadata()});
  }
  for (networkingv1::Ingress& each : objects_.ingresses) {
    items_.push_back({&kKubeIngresses, &each, &each.metadata()});
  }
}

std::optional<metav1::ObjectMeta> CompanionSet::Take(Item& item, const KubeReply& reply) {
  if (!reply.ok()) return std::nullopt;
  std::optional<metav1::ObjectMeta> metadata = CompanionMetadata(*item.kind, reply.body);
  if (metadata && RunOf(*metadata, context_.owner) == run_) {
    item.found = item.object->ParseFromString(reply.body);
  }
  return metadata;
}

void CompanionSet::CreateNext() {
  Item& item = items_.at(created_);
  requester_.Send(KubeCreate(*item.kind, item.metadata->namespace_(), *item.object),
                  [this, &item](const KubeReply& reply) {
                    Take(item, reply);
                    if (item.found) {
                      ++created_;
                    } else if (reply.code == 0) {
                      requester_.BackOff();
                    } else {
                      OnRefused(item, reply);
                    }
                  });
}

// An earlier try may have made it, and so taken its name, its node port or its share of a quota.
void CompanionSet::OnRefused(Item& item, const KubeReply& refusal) {
  const auto judge = [this, &item, refusal](const KubeReply& reply) {
    if (reply.transient()) return requester_.BackOff();
    const std::optional<metav1::ObjectMeta> other = Take(item, reply);
    if (item.found) {
      ++created_;
      return;
    }
    const Instant now = TaskLoop::Clock::now();
    const auto waited = now - *(troubled_since_ = troubled_since_.value_or(now));
    const std::string what = "its " + item.Description();
    if (other) {
      const bool may_go =
          other->has_deletiontimestamp() || other->labels().contains(std::string(kOwnerLabel));
      if (!may_go || waited > kTimeToVacate) {
        failure_ = {Halt::Kind::kFail,
                    fmt::format("the name of {} is taken; choose another", what)};
      }
    } else if (refusal.reason != "AlreadyExists") {
      failure_ = JudgeRefusal(refusal, what, context_.settings.fatal_refusals);
    }
    if (!failure_ && waited > context_.settings.create_timeout) {
      failure_ = {Halt::Kind::kFail,
                  fmt::format("{} could not be created: {}", what, ClusterText(refusal.message))};
    }
    if (!failure_) requester_.BackOff();
  };
  requester_.Send(KubeGet(*item.kind, item.metadata->namespace_(), item.metadata->name()), judge);
}

void CompanionSet::DeleteNext() {
  // Last made, first deleted, so that no ingress is left without its service.
  Item& item = items_.at(items_.size() - deleted_ - 1);
  const metav1::ObjectMeta& metadata = *item.metadata;
  KubeRequest request =
      item.found ? KubeDelete(*item.kind, metadata.namespace_(), metadata.name(), metadata.uid())
                 : KubeGet(*item.kind, metadata.namespace_(), metadata.name());
  requester_.Send(std::move(request), [this, &item](const KubeReply& reply) {
    if (reply.transient()) return requester_.BackOff("delete " + item.Description(), reply);
    if (!item.found) {
      Take(item, reply);
      if (item.found) return;
    }
    if (reply.code == 403) {
      LogWarning("{} is left to the cluster's garbage collector: {}", item.Description(),
                 reply.message);
    }
    ++deleted_;
  });
}

}  // namespace armada
