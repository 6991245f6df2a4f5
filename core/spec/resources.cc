#include "core/spec/resources.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/check.h"
#include "core/base/text.h"
#include "core/spec/problems.h"
#include "core/spec/quantity.h"

namespace armada {
namespace {

using Quantity = ::k8s::io::apimachinery::pkg::api::resource::Quantity;
using Quantities = google::protobuf::Map<std::string, Quantity>;
using k8s::ResourceRequirements;

constexpr std::int64_t kMinMemoryBytes = std::int64_t{1} << 20U;
constexpr std::int64_t kOneCpu = 1000;

// Wide enough that no pod's sum overflows.
using Totals = std::map<std::string, __int128>;

// Of a quantity that has been validated.
std::int64_t AmountOf(std::string_view resource, const Quantity& quantity) {
  const StatusOr<std::int64_t> amount = ParseAmount(resource, quantity.string());
  CHECK(amount.ok(), "the job was not validated: {}", Message(amount.status()));
  return *amount;
}

void AddTo(Totals& totals, const Totals& more) {
  for (const auto& [resource, amount] : more) totals[resource] += amount;
}

void RaiseTo(Totals& totals, const Totals& floor) {
  for (const auto& [resource, amount] : floor)
    totals[resource] = std::max(totals[resource], amount);
}

Totals AmountsOf(const Quantities& quantities) {
  Totals amounts;
  for (const auto& [resource, quantity] : quantities) {
    amounts[resource] = AmountOf(resource, quantity);
  }
  return amounts;
}

Totals Requested(const ResourceRequirements& resources) { return AmountsOf(resources.requests()); }

// The most that defaults or mirroring can make of the requests.
Totals Ceiling(const ResourceRequirements& resources) {
  Totals amounts = Requested(resources);
  RaiseTo(amounts, AmountsOf(resources.limits()));
  return amounts;
}

Totals Peak(const k8s::PodSpec& pod, Totals (*measure)(const ResourceRequirements&)) {
  Totals peak;
  Totals running;
  for (const k8s::Container& init : pod.initcontainers()) {
    const Totals own = measure(init.resources());
    if (IsSidecar(init)) {
      AddTo(running, own);
      continue;
    }
    // What it does not ask for peaks later, as sidecars only add up.
    for (const auto& [resource, amount] : own) {
      peak[resource] = std::max(peak[resource], running[resource] + amount);
    }
  }
  for (const k8s::Container& container : pod.containers()) {
    AddTo(running, measure(container.resources()));
  }
  RaiseTo(peak, running);
  // Kubernetes takes the pod's own figure, and refuses one below that of its containers.
  RaiseTo(peak, measure(pod.resources()));
  AddTo(peak, AmountsOf(pod.overhead()));
  return peak;
}

bool StatesCpu(const k8s::PodSpec& pod) {
  const auto states = [cpu = std::string(kCpu)](const auto& holder) {
    return holder.resources().requests().contains(cpu) || holder.resources().limits().contains(cpu);
  };
  return states(pod) || std::ranges::any_of(pod.containers(), states) ||
         std::ranges::any_of(pod.initcontainers(), states);
}

Verdict CheckQuantity(std::string_view resource, const Quantity& quantity) {
  const StatusOr<std::int64_t> amount = ParseAmount(resource, quantity.string());
  if (amount.ok()) return std::nullopt;
  return Refuse("", "{}", Message(amount.status()));
}

Verdict CheckAmount(const std::string& resource, const Quantity& quantity, Strictness strictness) {
  if (resource.empty()) return Refuse("", "a resource has no name; name it, as in cpu or memory");
  for (const std::string_view known : {kCpu, kMemory, kEphemeralStorage, kGpu}) {
    if (resource != known && EqualsIgnoringCase(resource, known)) {
      return Refuse("", "the names of resources are case-sensitive; write '{}'", known);
    }
  }
  RETURN_IF_PROBLEM(CheckQuantity(resource, quantity));
  if (resource != kMemory) return std::nullopt;
  const std::int64_t bytes = AmountOf(resource, quantity);
  if (bytes >= kMinMemoryBytes || (bytes == 0 && strictness == Strictness::kLenient)) {
    return std::nullopt;
  }
  const std::string text = Excerpt(quantity.string());
  if (text.ends_with('m')) {
    return Refuse("",
                  "'{0}m' is under the minimum of 1Mi, as m means thousandths of a byte; "
                  "write {0}Mi or {0}M",
                  text.substr(0, text.size() - 1));
  }
  if (bytes > 0 && ParseInt(text)) {
    return Refuse("",
                  "'{0}' is in bytes, and under the minimum of 1Mi; add a unit, as in {0}Mi or "
                  "{0}Gi",
                  text);
  }
  return Refuse("", "'{}' is under the minimum of 1Mi; ask for more", text);
}

Verdict CheckRequirements(const ResourceRequirements& resources, Strictness strictness) {
  const auto check = [&](const std::string& resource, const Quantity& quantity) {
    return CheckAmount(resource, quantity, strictness);
  };
  RETURN_IF_PROBLEM(CheckEntries("requests", resources.requests(), check));
  RETURN_IF_PROBLEM(CheckEntries("limits", resources.limits(), check));
  return CheckEntries(
      "requests", resources.requests(),
      [&](const std::string& resource, const Quantity& request) -> Verdict {
        const auto limit = resources.limits().find(resource);
        if (limit == resources.limits().end() || limit->second.string() == request.string() ||
            AmountOf(resource, request) <= AmountOf(resource, limit->second)) {
          return std::nullopt;
        }
        return Refuse("",
                      "the request of {} is above the limit of {}; lower it, or raise the limit",
                      Excerpt(request.string()), Excerpt(limit->second.string()));
      });
}

// What Armada's default server asks of a container, beyond sound amounts.
Verdict CheckMirrored(const ResourceRequirements& resources, bool init) {
  if (resources.requests().empty() && resources.limits().empty()) {
    return Refuse("", "Armada needs resources for every container; add requests and equal limits");
  }
  RETURN_IF_PROBLEM(CheckEntries(
      "limits", resources.limits(), [&](const std::string& resource, const Quantity&) -> Verdict {
        if (resources.requests().contains(resource)) return std::nullopt;
        return Refuse("", "Armada needs a request for each limit; add an equal one");
      }));
  return CheckEntries(
      "requests", resources.requests(),
      [&](const std::string& resource, const Quantity& request) -> Verdict {
        const auto limit = resources.limits().find(resource);
        if (limit == resources.limits().end()) {
          return Refuse("", "Armada needs a limit for each request; add an equal one");
        }
        const std::int64_t amount = AmountOf(resource, request);
        if (amount != AmountOf(resource, limit->second)) {
          return Refuse("", "Armada needs the request of {} to equal the limit of {}; change one",
                        Excerpt(request.string()), Excerpt(limit->second.string()));
        }
        if (init && resource == kCpu && amount > 0 && amount % kOneCpu == 0) {
          return Refuse("", "Armada refuses a whole number of CPUs in an init container; use {}",
                        FormatAmount(kCpu, amount - 1));
        }
        return std::nullopt;
      });
}

Verdict CheckDivisor(const k8s::ResourceFieldSelector& selector) {
  if (!selector.has_divisor()) return std::nullopt;
  return Inside("resourceFieldRef.divisor", CheckQuantity("", selector.divisor()));
}

Verdict CheckContainer(const k8s::Container& container, bool init, Strictness strictness) {
  RETURN_IF_PROBLEM(Inside("resources", CheckRequirements(container.resources(), strictness)));
  if (strictness == Strictness::kStrict) {
    RETURN_IF_PROBLEM(Inside("resources", CheckMirrored(container.resources(), init)));
  }
  return CheckEach("env", container.env(), [](const k8s::EnvVar& variable) {
    return Inside("valueFrom", CheckDivisor(variable.valuefrom().resourcefieldref()));
  });
}

Verdict CheckVolume(const k8s::Volume& volume) {
  const k8s::VolumeSource& source = volume.volumesource();
  if (source.emptydir().has_sizelimit()) {
    RETURN_IF_PROBLEM(
        Inside("emptyDir.sizeLimit", CheckQuantity("", source.emptydir().sizelimit())));
  }
  const auto check_files = [](const auto& holder) {
    return CheckEach("downwardAPI.items", holder.downwardapi().items(),
                     [](const auto& file) { return CheckDivisor(file.resourcefieldref()); });
  };
  RETURN_IF_PROBLEM(check_files(source));
  RETURN_IF_PROBLEM(CheckEach("projected.sources", source.projected().sources(), check_files));
  constexpr std::string_view kClaim = "ephemeral.volumeClaimTemplate.spec.resources";
  const auto& claim = source.ephemeral().volumeclaimtemplate().spec().resources();
  RETURN_IF_PROBLEM(Inside(kClaim, CheckEntries("requests", claim.requests(), CheckQuantity)));
  return Inside(kClaim, CheckEntries("limits", claim.limits(), CheckQuantity));
}

Verdict CheckSums(const k8s::PodSpec& pod) {
  Totals totals = Peak(pod, Ceiling);
  if (!StatesCpu(pod)) totals[std::string(kCpu)] += kOneCpu;
  for (const auto& [resource, amount] : totals) {
    if (amount <= std::numeric_limits<std::int64_t>::max()) continue;
    return Refuse("containers", "the pod's total of {} is too large to count; ask for less",
                  Excerpt(resource));
  }
  return std::nullopt;
}

template <typename Holder>
void RequestWhatIsLimited(Holder& holder) {
  if (holder.resources().limits().empty()) return;
  ResourceRequirements& resources = *holder.mutable_resources();
  for (const auto& limit : resources.limits()) {
    if (!resources.requests().contains(limit.first)) resources.mutable_requests()->insert(limit);
  }
}

void Mirror(k8s::Container& container, bool init) {
  Quantities& requests = *container.mutable_resources()->mutable_requests();
  Quantities& limits = *container.mutable_resources()->mutable_limits();
  // The request rises to the limit: the other way would kill jobs that the user allowed for.
  for (const auto& [resource, limit] : limits) requests[resource] = limit;

  const std::string cpu(kCpu);
  const std::string memory(kMemory);
  if (requests.contains(memory) && AmountOf(memory, requests[memory]) == 0) requests.erase(memory);
  // A container must state something, and this adds nothing to what the pod needs.
  if (requests.empty()) requests[cpu].set_string("0");
  if (init && requests.contains(cpu)) {
    const std::int64_t amount = AmountOf(cpu, requests[cpu]);
    if (amount > 0 && amount % kOneCpu == 0)
      requests[cpu].set_string(FormatAmount(cpu, amount - 1));
  }
  limits = requests;
}

template <typename Holder>
void GrowMemoryOf(double factor, Holder& holder) {
  constexpr double kMostBytes = 0x1p62;
  if (!holder.has_resources()) return;
  ResourceRequirements& resources = *holder.mutable_resources();
  for (Quantities* amounts : {resources.mutable_requests(), resources.mutable_limits()}) {
    const auto memory = amounts->find(std::string(kMemory));
    if (memory == amounts->end()) continue;
    const auto bytes = static_cast<double>(AmountOf(memory->first, memory->second));
    memory->second.set_string(std::to_string(std::llround(std::min(bytes * factor, kMostBytes))));
  }
}

}  // namespace

std::optional<Problem> ValidateResources(const k8s::PodSpec& pod, Strictness strictness) {
  RETURN_IF_PROBLEM(CheckEach("containers", pod.containers(), [&](const k8s::Container& container) {
    return CheckContainer(container, /*init=*/false, strictness);
  }));
  RETURN_IF_PROBLEM(CheckEach("initContainers", pod.initcontainers(), [&](const auto& container) {
    return CheckContainer(container, /*init=*/true, strictness);
  }));
  RETURN_IF_PROBLEM(Inside("resources", CheckRequirements(pod.resources(), Strictness::kLenient)));
  RETURN_IF_PROBLEM(CheckEntries("overhead", pod.overhead(), CheckQuantity));
  RETURN_IF_PROBLEM(CheckEach("volumes", pod.volumes(), CheckVolume));
  return CheckSums(pod);
}

void ApplyResourceDefaults(k8s::PodSpec& pod) {
  RequestWhatIsLimited(pod);
  for (k8s::Container& container : *pod.mutable_containers()) RequestWhatIsLimited(container);
  for (k8s::Container& container : *pod.mutable_initcontainers()) RequestWhatIsLimited(container);
  if (StatesCpu(pod)) return;
  Quantities& requests = *pod.mutable_containers(0)->mutable_resources()->mutable_requests();
  requests[std::string(kCpu)].set_string(FormatAmount(kCpu, kOneCpu));
}

void GrowMemory(double factor, k8s::PodSpec& pod) {
  GrowMemoryOf(factor, pod);
  for (k8s::Container& container : *pod.mutable_containers()) GrowMemoryOf(factor, container);
  for (k8s::Container& container : *pod.mutable_initcontainers()) GrowMemoryOf(factor, container);
}

void MirrorRequestsAndLimits(api::JobSubmitRequestItem& job) {
  k8s::PodSpec& pod = *job.mutable_pod_spec();
  for (k8s::Container& container : *pod.mutable_containers()) Mirror(container, /*init=*/false);
  for (k8s::Container& container : *pod.mutable_initcontainers()) Mirror(container, /*init=*/true);
}

std::map<std::string, std::int64_t> PodRequests(const k8s::PodSpec& pod) {
  std::map<std::string, std::int64_t> requests;
  for (const auto& [resource, amount] : Peak(pod, Requested)) {
    if (amount > 0) requests.emplace(resource, static_cast<std::int64_t>(amount));
  }
  return requests;
}

}  // namespace armada
