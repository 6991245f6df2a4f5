#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kubernetes/runtime/pod_record.h"
#include "daemon/kubernetes/runtime/requester.h"

namespace armada {

// Creates and deletes the services and ingresses of one pod. Either can be begun again after a
// restart, and neither touches an object of the same name that is not the run's.
class CompanionSet {
 public:
  CompanionSet(RunContext& context, Requester& requester, Id run, const k8s::Pod& pod);

  // Each makes one request, and needs the requester to be ready.
  void CreateNext();
  void DeleteNext();

  bool created() const { return created_ == items_.size(); }
  bool deleted() const { return deleted_ == items_.size(); }
  // Set if one cannot be created.
  const std::optional<Halt>& failure() const { return failure_; }
  // As the cluster has them, once they are created.
  const Companions& objects() const { return objects_; }

 private:
  struct Item {
    const KubeKind* kind;
    google::protobuf::MessageLite* object;  // In objects_.
    const metav1::ObjectMeta* metadata;     // Its own.
    bool found = false;                     // `object` has been read from the cluster.

    std::string Description() const;
  };

  void OnRefused(Item& item, const KubeReply& refusal);
  // Keeps the object in `reply` if it is the run's. Returns its metadata, or nothing if it has
  // none.
  std::optional<metav1::ObjectMeta> Take(Item& item, const KubeReply& reply);

  RunContext& context_;
  Requester& requester_;
  const Id run_;
  Companions objects_;
  std::vector<Item> items_;
  std::size_t created_ = 0;
  std::size_t deleted_ = 0;
  std::optional<Instant> troubled_since_;
  std::optional<Halt> failure_;
};

// Of a serialized service or ingress.
std::optional<metav1::ObjectMeta> CompanionMetadata(const KubeKind& kind, const std::string& bytes);

}  // namespace armada
