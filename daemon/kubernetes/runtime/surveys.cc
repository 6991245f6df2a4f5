#include "daemon/kubernetes/runtime/surveys.h"

#include <utility>

#include "daemon/kubernetes/runtime/companion_set.h"
#include "daemon/kubernetes/runtime/pod_record.h"

namespace armada {

Status ReadPodEvents(KubeClient& client, const std::string& space, bool warnings_only,
                     EventsByUid& events, const std::stop_token& stop) {
  constexpr std::size_t kMostEach = 32;
  const KubeSelection selection{
      .kind = kKubeEvents,
      .space = space,
      .fields = warnings_only ? "involvedObject.kind=Pod,type=Warning" : "involvedObject.kind=Pod"};
  const auto add = [&](const std::string& bytes) {
    k8s::Event event;
    if (!event.ParseFromString(bytes)) return;
    const auto wanted = events.find(event.involvedobject().uid());
    if (wanted == events.end()) return;
    // They come in order of name, which for one pod is the order of age.
    std::vector<k8s::Event>& list = wanted->second;
    if (list.size() == kMostEach) list.erase(list.begin());
    event.clear_metadata();
    list.push_back(std::move(event));
  };
  return ListEach(client, selection, add, stop).status();
}

StatusOr<std::vector<FoundCompanion>> FindCompanions(KubeClient& client, const std::string& space,
                                                     const std::string& owner,
                                                     const std::stop_token& stop) {
  std::vector<FoundCompanion> found;
  for (const KubeKind& kind : {kKubeIngresses, kKubeServices}) {
    const auto add = [&](const std::string& bytes) {
      const std::optional<metav1::ObjectMeta> metadata = CompanionMetadata(kind, bytes);
      const std::optional<Id> run = metadata ? RunOf(*metadata, owner) : std::nullopt;
      if (!metadata || !run) return;
      found.push_back(
          {*run, KubeDelete(kind, metadata->namespace_(), metadata->name(), metadata->uid())});
    };
    const KubeSelection selection{
        .kind = kind, .space = space, .labels = fmt::format("{}={}", kOwnerLabel, owner)};
    RETURN_IF_ERROR(ListEach(client, selection, add, stop).status());
  }
  return found;
}

}  // namespace armada
