#include "daemon/kubernetes/cluster/node_tracker.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "core/os/system.h"
#include "daemon/kubernetes/api/watch.h"
#include "daemon/kubernetes/cluster/node_forms.h"

namespace armada {
namespace {

// The load of pods by node. No pod is kept, only what is needed to take it away again.
class Loads {
 public:
  using Totals = std::map<std::string, __int128>;

  // Returns whether any total has changed.
  bool Set(const k8s::Pod& pod) {
    const auto node = nodes_.try_emplace(pod.spec().nodename()).first;
    Share share{.node = node, .list = list_};
    ++node->second.pods;
    for (const auto& [resource, amount] : LoadOf(pod)) {
      __int128& total = node->second.totals[resource];
      total += amount;
      share.parts.emplace_back(&total, amount);
    }
    const auto [known, added] = pods_.try_emplace(KeyOf(pod), share);
    if (added) return true;
    const bool same = known->second.parts == share.parts;
    Release(std::exchange(known->second, share));
    return !same;
  }

  void Remove(const k8s::Pod& pod) {
    if (const auto gone = pods_.extract(KeyOf(pod))) Release(gone.mapped());
  }

  void BeginList() { ++list_; }

  void EndList() {
    absl::erase_if(pods_, [&](const auto& entry) {
      if (entry.second.list == list_) return false;
      Release(entry.second);
      return true;
    });
  }

  // Null if it has no pods.
  const Totals* Of(const std::string& node) const {
    const auto found = nodes_.find(node);
    return found != nodes_.end() ? &found->second.totals : nullptr;
  }

 private:
  struct NodeLoad {
    Totals totals;
    std::size_t pods = 0;
  };
  using Nodes = std::map<std::string, NodeLoad>;
  struct Share {
    Nodes::iterator node;
    absl::InlinedVector<std::pair<__int128*, std::int64_t>, 3> parts;
    std::uint32_t list = 0;  // The last that it was in, or came after.
  };
  static_assert(sizeof(Share) <= 72, "150,000 pods, Kubernetes' own limit, fit in 25 MB");

  static Id KeyOf(const k8s::Pod& pod) {
    const std::string& uid = pod.metadata().uid();
    return Id::FromUuid(uid).value_or(Id{.low = std::hash<std::string>()(uid)});
  }

  void Release(const Share& share) {
    for (const auto& [total, amount] : share.parts) *total -= amount;
    if (--share.node->second.pods == 0) nodes_.erase(share.node);
  }

  Nodes nodes_;
  absl::flat_hash_map<Id, Share> pods_;
  std::uint32_t list_ = 0;
};

}  // namespace

class NodeTracker::State {
 public:
  State(KubeClient& client, NodeTrackerOptions options, std::function<void(linkv1::Nodes)> changed)
      : options_(std::move(options)),
        changed_(std::move(changed)),
        node_watch_(client, {.kind = kKubeNodes, .labels = options_.node_selector}, NodeWatcher()),
        pod_watch_(client,
                   {.kind = kKubePods,
                    .labels = options_.foreign_pods,
                    .fields = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"},
                   PodWatcher()),
        publisher_([this](const std::stop_token& stop) { Publish(stop); }) {}

  std::optional<std::string> HostnameOf(const std::string& node) {
    const std::scoped_lock lock(mutex_);
    const auto found = nodes_.find(node);
    if (found == nodes_.end()) return std::nullopt;
    for (const auto& label : found->second.described.labels()) {
      if (label.key() == "kubernetes.io/hostname") return label.value();
    }
    return "";
  }

  std::string KubeletOf(const std::string& node) {
    const std::scoped_lock lock(mutex_);
    const auto found = nodes_.find(node);
    return found != nodes_.end() ? found->second.kubelet : "";
  }

 private:
  struct Known {
    ::armadad::log::v1::Node described;
    std::string kubelet;
    std::uint32_t list = 0;
  };

  // `change` returns whether the answer may differ.
  template <typename Change>
  auto Locked(Change change) {
    return [this, change](const auto&... object) {
      const std::scoped_lock lock(mutex_);
      if (!change(object...)) return;
      stale_ = true;
      wake_.notify_one();
    };
  }

  KubeWatcher<k8s::Node> NodeWatcher() {
    return {
        .list_begins = Locked([this] {
          ++node_list_;
          return false;
        }),
        .list_ends = Locked([this] {
          std::erase_if(nodes_, [&](const auto& each) { return each.second.list != node_list_; });
          return has_nodes_ = true;
        }),
        .changed = Locked([this](const k8s::Node& node) {
          Known now{DescribeNode(node, options_), KubeletAddress(node), node_list_};
          Known& known = nodes_[node.metadata().name()];
          std::swap(known, now);
          return known.described.SerializeAsString() != now.described.SerializeAsString();
        }),
        .deleted = Locked(
            [this](const k8s::Node& node) { return nodes_.erase(node.metadata().name()) > 0; })};
  }

  KubeWatcher<k8s::Pod> PodWatcher() {
    return {.list_begins = Locked([this] {
              loads_.BeginList();
              return false;
            }),
            .list_ends = Locked([this] {
              loads_.EndList();
              return has_pods_ = true;
            }),
            .changed = Locked([this](const k8s::Pod& pod) { return loads_.Set(pod); }),
            .deleted = Locked([this](const k8s::Pod& pod) {
              loads_.Remove(pod);
              return true;
            })};
  }

  linkv1::Nodes Answer() const {
    linkv1::Nodes answer;
    for (const auto& [name, known] : nodes_) {
      auto& node = *answer.add_nodes() = known.described;
      const Loads::Totals* totals = loads_.Of(name);
      if (totals == nullptr) continue;
      for (const auto& capacity : node.capacity()) {
        const auto total = totals->find(capacity.resource());
        if (total == totals->end() || total->second == 0) continue;
        auto& foreign = *node.add_foreign() = capacity;
        if (total->second < capacity.amount()) {
          foreign.set_amount(static_cast<std::int64_t>(total->second));
        }
      }
    }
    return answer;
  }

  void Publish(const std::stop_token& stop) {
    std::optional<std::string> last;
    do {
      std::unique_lock lock(mutex_);
      if (!wake_.wait(lock, stop, [&] { return stale_ && has_nodes_ && has_pods_; })) return;
      stale_ = false;
      linkv1::Nodes answer = Answer();
      lock.unlock();
      if (std::string bytes = answer.SerializeAsString(); bytes != last) {
        last = std::move(bytes);
        changed_(std::move(answer));
      }
    } while (SleepFor(options_.interval, stop));
  }

  const NodeTrackerOptions options_;
  const std::function<void(linkv1::Nodes)> changed_;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::map<std::string, Known> nodes_;
  std::uint32_t node_list_ = 0;
  Loads loads_;
  bool has_nodes_ = false;
  bool has_pods_ = false;
  bool stale_ = false;

  KubeWatch node_watch_;
  KubeWatch pod_watch_;
  std::jthread publisher_;
};

NodeTracker::NodeTracker(KubeClient& client, NodeTrackerOptions options,
                         std::function<void(linkv1::Nodes)> changed)
    : state_(std::make_unique<State>(client, std::move(options), std::move(changed))) {}

NodeTracker::~NodeTracker() = default;

std::optional<std::string> NodeTracker::HostnameOf(const std::string& node) const {
  return state_->HostnameOf(node);
}

std::string NodeTracker::KubeletOf(const std::string& node) const {
  return state_->KubeletOf(node);
}

}  // namespace armada
