#include "core/spec/retries.h"

#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/gang.h"
#include "core/spec/limits.h"
#include "core/spec/problems.h"

namespace armada {

std::uint32_t RetriesOf(const api::JobSubmitRequestItem& job) {
  const std::string* text = FindAnnotation(job, annotation::kRetries);
  return text == nullptr ? 0 : static_cast<std::uint32_t>(ParseInt(*text).value_or(0));
}

bool FailsFast(const api::JobSubmitRequestItem& job) {
  const std::string* text = FindAnnotation(job, annotation::kFailFast);
  return text != nullptr && *text == "true";
}

std::optional<Problem> ValidateRetries(const api::JobSubmitRequestItem& job) {
  const std::string* text = FindAnnotation(job, annotation::kRetries);
  if (text == nullptr) return std::nullopt;
  const auto refuse = [](Problem problem) {
    return InAnnotation(annotation::kRetries, std::move(problem));
  };
  const std::int64_t retries = ParseInt(*text).value_or(-1);
  if (retries < 0 || retries > kMaxJobRetries) {
    return refuse(Refuse("", "'{}' is not a number of retries; use a whole number from 0 to {}",
                         Excerpt(*text), kMaxJobRetries));
  }
  if (retries == 0) return std::nullopt;
  if (GangOf(job)) {
    return refuse(Refuse("", "a gang starts whole, so one member cannot be retried; remove this"));
  }
  if (FailsFast(job)) {
    return refuse(
        Refuse("", "a job with {} is never retried; remove one of the two", annotation::kFailFast));
  }
  return std::nullopt;
}

}  // namespace armada
