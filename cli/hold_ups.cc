#include "cli/hold_ups.h"

#include "core/api/proto/armadad/monitor.pb.h"
#include "core/base/text.h"

namespace armada {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostTold = 50;
constexpr std::chrono::seconds kHoldUpsTimeout(5);

std::string LineOf(const v1::HoldUps::Reason& reason) {
  const v1::JobSummary& job = reason.first_job();
  return fmt::format(
      "Job {} is {}{}: {}", Printable(job.id()),
      job.node().empty() ? "held up" : "pending on " + Printable(job.node()),
      reason.jobs() > 1 ? fmt::format(", like {}", Count(reason.jobs() - 1, "other")) : "",
      Printable(job.waiting()));
}

}  // namespace

std::vector<std::string> HoldUps::News(Client& client) {
  std::vector<std::string> lines;
  if (told_.size() >= kMostTold || Clock::now() < next_ask_) return lines;
  v1::GetHoldUpsRequest request;
  *request.mutable_jobs() = jobs_;
  const Status status = client.Stream<v1::HoldUps>(
      "/armadad.v1.Monitor/GetHoldUps", request,
      [&](const v1::HoldUps& reply) {
        for (const v1::HoldUps::Reason& reason : reply.reasons()) {
          if (told_.insert(reason.first_job().waiting()).second) lines.push_back(LineOf(reason));
        }
        return OkStatus();
      },
      Clock::now() + kHoldUpsTimeout);
  next_ask_ = absl::IsUnimplemented(status) ? Clock::time_point::max() : Clock::now() + kInterval;
  return lines;
}

}  // namespace armada
