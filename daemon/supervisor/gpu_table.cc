#include "daemon/supervisor/gpu_table.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/text.h"

namespace armada {

void GpuTable::Note(supervisor::Loan loan) {
  const std::uint64_t key = loan.key();
  if (loan.run().empty()) {
    loans_.erase(key);
  } else {
    loans_[key] = std::move(loan);
  }
}

bool GpuTable::WaitsFor(Id run, std::uint64_t job) const {
  return std::ranges::any_of(loans_, [&](const auto& entry) {
    const supervisor::Loan& loan = entry.second;
    return Id::FromBytes(loan.run()) == run &&
           std::binary_search(loan.jobs().begin(), loan.jobs().end(), job);
  });
}

std::optional<std::vector<std::string>> GpuTable::Choose(const supervisor::PodSpec& pod) const {
  const supervisor::GpuRequest& request = pod.gpus();
  std::vector<std::string> chosen;
  if (request.count() == 0) return chosen;

  std::set<std::string> taken;
  std::set<std::string> lent;
  // A GPU that was lent down a chain is its latest holder's to lend.
  for (const auto& [run, ids] : held_) {
    const bool lends = WaitsFor(run, request.job());
    for (const std::string& id : ids) {
      taken.insert(id);
      if (lends) {
        lent.insert(id);
      } else {
        lent.erase(id);
      }
    }
  }
  for (const bool borrow : {false, true}) {
    for (const std::string& id : request.pool()) {
      const bool usable = borrow ? lent.contains(id) : !taken.contains(id);
      if (usable && chosen.size() < request.count()) chosen.push_back(id);
    }
  }
  if (chosen.size() < request.count()) return std::nullopt;
  return chosen;
}

void GpuTable::Assign(Id run, supervisor::PodSpec& pod) {
  std::optional<std::vector<std::string>> ids = Choose(pod);
  if (!ids || ids->empty()) return;
  for (supervisor::ContainerSpec& container : *pod.mutable_containers()) {
    if (container.gpu_count() == 0) continue;
    const std::span<const std::string> own =
        std::span(*ids).subspan(container.first_gpu(), container.gpu_count());
    container.mutable_gpus()->Assign(own.begin(), own.end());
    if (container.has_image()) continue;
    container.mutable_environment()->append("CUDA_VISIBLE_DEVICES=" + Join(own, ",")) += '\0';
  }
  held_.emplace_back(run, *std::move(ids));
}

void GpuTable::Release(Id run) {
  std::erase_if(held_, [&](const auto& entry) { return entry.first == run; });
}

}  // namespace armada
