#include "daemon/kubernetes/runtime/pod_record.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/escaping.h>

#include "core/api/codec/emit.h"
#include "core/base/text.h"
#include "daemon/kubernetes/objects/names.h"

namespace armada {
namespace {

constexpr const char* kHaltAnnotation = "armadactl/halt";  // "KIND: MESSAGE"
// Each object in protobuf and base64, with commas between.
constexpr const char* kServicesAnnotation = "armadactl/services";
constexpr const char* kIngressesAnnotation = "armadactl/ingresses";

// By Halt::Kind.
constexpr auto kHaltNames = std::to_array<std::string_view>(
    {"stop", "fail", "return", "return-untried", "deadline", "stuck", "node-gone"});

using TextMap = google::protobuf::Map<std::string, std::string>;

std::string_view ValueOf(const TextMap& map, std::string_view key) {
  const auto found = map.find(std::string(key));
  return found == map.end() ? std::string_view() : std::string_view(found->second);
}

template <typename Object>
void Note(const std::vector<Object>& objects, const char* key, TextMap& annotations) {
  annotations.erase(key);  // The job may have had one.
  for (const Object& object : objects) {
    std::string& list = annotations[key];
    if (!list.empty()) list += ',';
    list += absl::Base64Escape(object.SerializeAsString());
  }
}

template <typename Object>
std::vector<Object> Recall(const metav1::ObjectMeta& pod, const char* key) {
  std::vector<Object> objects;
  for (const std::string_view text : Split(ValueOf(pod.annotations(), key), ',')) {
    std::string bytes;
    Object object;
    if (text.empty() || !absl::Base64Unescape({text.data(), text.size()}, &bytes) ||
        !object.ParseFromString(bytes) || object.metadata().name().empty()) {
      continue;
    }
    // Whoever may edit the pod must not get the executor's rights in another namespace.
    object.mutable_metadata()->set_namespace_(pod.namespace_());
    for (const std::string_view label : {kOwnerLabel, object_label::kRunId}) {
      (*object.mutable_metadata()->mutable_labels())[std::string(label)] =
          ValueOf(pod.labels(), label);
    }
    objects.push_back(std::move(object));
  }
  return objects;
}

}  // namespace

k8s::Pod RecordedPod(JobObjects objects, const std::string& owner) {
  k8s::Pod pod;
  *pod.mutable_spec() = std::move(objects.spec);
  metav1::ObjectMeta& metadata = *pod.mutable_metadata() = std::move(objects.metadata);
  (*metadata.mutable_labels())[std::string(kOwnerLabel)] = owner;
  metadata.add_finalizers(std::string(kRecordFinalizer));
  TextMap& annotations = *metadata.mutable_annotations();
  annotations.erase(kHaltAnnotation);
  Note(objects.services, kServicesAnnotation, annotations);
  Note(objects.ingresses, kIngressesAnnotation, annotations);
  return pod;
}

std::optional<Id> RunOf(const metav1::ObjectMeta& object, const std::string& owner) {
  if (ValueOf(object.labels(), kOwnerLabel) != owner) return std::nullopt;
  return Id::FromUuid(ValueOf(object.labels(), object_label::kRunId));
}

std::optional<Id> RunOf(const k8s::Pod& pod, const std::string& owner) {
  const metav1::ObjectMeta& metadata = pod.metadata();
  const std::optional<Id> job = Id::FromUlid(ValueOf(metadata.labels(), object_label::kJobId));
  if (!job || metadata.name() != PodNameOf(*job)) return std::nullopt;
  return RunOf(metadata, owner);
}

bool IsReleased(const k8s::Pod& pod) {
  const auto& finalizers = pod.metadata().finalizers();
  return pod.metadata().has_deletiontimestamp() &&
         std::find(finalizers.begin(), finalizers.end(), kRecordFinalizer) == finalizers.end();
}

Companions CompanionsOf(const k8s::Pod& pod) {
  JobObjects objects{
      .services = Recall<k8s::Service>(pod.metadata(), kServicesAnnotation),
      .ingresses = Recall<networkingv1::Ingress>(pod.metadata(), kIngressesAnnotation)};
  objects.metadata.set_name(pod.metadata().name());
  SetOwner(pod.metadata().uid(), objects);
  return {std::move(objects.services), std::move(objects.ingresses)};
}

std::optional<Halt> HaltOf(const k8s::Pod& pod) {
  const std::string_view text = ValueOf(pod.metadata().annotations(), kHaltAnnotation);
  if (text.empty()) return std::nullopt;
  const std::size_t colon = std::min(text.find(':'), text.size());
  const auto* const name = std::ranges::find(kHaltNames, text.substr(0, colon));
  // One that a later version wrote still means that the pod is to stop.
  return Halt{name == kHaltNames.end() ? Halt::Kind::kStop
                                       : static_cast<Halt::Kind>(name - kHaltNames.begin()),
              Printable(Trim(text.substr(std::min(colon + 1, text.size()))))};
}

void Slim(k8s::Pod& pod) {
  // Clearing a field would keep its memory.
  google::protobuf::RepeatedPtrField<metav1::ManagedFieldsEntry>().Swap(
      pod.mutable_metadata()->mutable_managedfields());

  const k8s::PodSpec& whole = pod.spec();
  k8s::PodSpec spec;
  spec.set_nodename(whole.nodename());
  spec.set_terminationgraceperiodseconds(whole.terminationgraceperiodseconds());
  spec.set_activedeadlineseconds(whole.activedeadlineseconds());
  const auto keep = [](const k8s::Container& from, k8s::Container& to) {
    to.set_name(from.name());
    if (from.has_restartpolicy()) to.set_restartpolicy(from.restartpolicy());
    const auto& limits = from.resources().limits();
    if (const auto memory = limits.find("memory"); memory != limits.end()) {
      to.mutable_resources()->mutable_limits()->insert(*memory);
    }
  };
  for (const k8s::Container& each : whole.initcontainers()) keep(each, *spec.add_initcontainers());
  for (const k8s::Container& each : whole.containers()) keep(each, *spec.add_containers());
  pod.mutable_spec()->Swap(&spec);
}

KubeRequest HaltRequest(const k8s::Pod& pod, const Halt& halt, bool expire, bool unchanged) {
  const metav1::ObjectMeta& metadata = pod.metadata();
  const std::string note =
      fmt::format("{}: {}", kHaltNames.at(static_cast<std::size_t>(halt.kind)), halt.message);
  return KubePatch(
      kKubePods, metadata.namespace_(), metadata.name(),
      fmt::format(
          R"({{"metadata":{{"uid":{},{}"annotations":{{"{}":{}}}}}{}}})",
          JsonString(metadata.uid()),
          unchanged ? R"("resourceVersion":)" + JsonString(metadata.resourceversion()) + "," : "",
          kHaltAnnotation, JsonString(note),
          expire ? R"(,"spec":{"activeDeadlineSeconds":1})" : ""));
}

KubeRequest ReleaseRequest(const k8s::Pod& pod) {
  const metav1::ObjectMeta& metadata = pod.metadata();
  KubeRequest request = KubePatch(
      kKubePods, metadata.namespace_(), metadata.name(),
      fmt::format(R"({{"metadata":{{"uid":{},"$deleteFromPrimitiveList/finalizers":["{}"]}}}})",
                  JsonString(metadata.uid()), kRecordFinalizer));
  // A plain merge would replace the list, with other people's finalizers in it.
  request.content_type = "application/strategic-merge-patch+json";
  return request;
}

}  // namespace armada
