#include "cli/resource_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "cli/input.h"
#include "core/api/codec/decode.h"
#include "core/api/codec/encode.h"
#include "core/api/codec/schema.h"
#include "core/api/codec/unicode.h"
#include "core/api/codec/yaml_reader.h"
#include "core/base/text.h"
#include "core/spec/field_path.h"
#include "core/spec/job_spec.h"

namespace armada {
namespace {

constexpr std::string_view kApiVersion = "armadaproject.io/v1beta1";
constexpr std::array<std::string_view, 5> kVerbs = {"submit", "cancel", "preempt", "reprioritize",
                                                    "watch"};

std::string Header(std::string_view kind) {
  return fmt::format("apiVersion: {}\nkind: {}\n", kApiVersion, kind);
}

std::string TextOf(const YamlNode& map, std::string_view key) {
  const YamlNode::Entry* entry = FindField(map, key);
  return entry == nullptr ? "" : entry->value->text;
}

std::optional<Problem> CheckPolicy(const api::RetryPolicy& policy) {
  const std::string choose = "write Retry or Fail";
  if (policy.default_action() == api::RETRY_ACTION_UNSPECIFIED) {
    return Problem{"defaultAction", choose};
  }
  for (int i = 0; i < policy.rules_size(); ++i) {
    if (policy.rules(i).action() == api::RETRY_ACTION_UNSPECIFIED) {
      return Problem{fmt::format("rules[{}].action", i), choose};
    }
    if (policy.rules(i).on_category().empty()) {
      return Problem{fmt::format("rules[{}].onCategory", i), "name the category of failure"};
    }
  }
  return std::nullopt;
}

std::optional<Problem> CheckQueue(const api::Queue& queue) {
  if (const std::optional<Problem> problem = ValidateQueueName(queue.name())) {
    return Problem{"name", problem->message};
  }
  if (!std::isfinite(queue.priority_factor()) || queue.priority_factor() < 1) {
    return Problem{"priorityFactor", "write a number that is at least 1"};
  }
  for (const auto& [key, value] : queue.labels()) {
    if (key.empty() || value.empty()) {
      return Problem{"labels." + key, "a label needs both a key and a value"};
    }
  }
  for (int i = 0; i < queue.permissions_size(); ++i) {
    for (int j = 0; j < queue.permissions(i).subjects_size(); ++j) {
      const std::string& kind = queue.permissions(i).subjects(j).kind();
      if (kind == "User" || kind == "Group") continue;
      return Problem{fmt::format("permissions[{}].subjects[{}].kind", i, j), "write User or Group"};
    }
  }
  return std::nullopt;
}

class Reader {
 public:
  explicit Reader(std::string_view name)
      : lenient_(name, /*strict=*/false), strict_(name, /*strict=*/true) {}

  StatusOr<Definitions> Read(std::string bytes) {
    ASSIGN_OR_RETURN(const std::string text, NormalizeText(std::move(bytes), lenient_));
    YamlReader yaml(text, strict_);
    while (true) {
      ASSIGN_OR_RETURN(const YamlNode::Ptr document, yaml.NextDocument());
      if (document == nullptr) break;
      RETURN_IF_ERROR(Add(*document));
    }
    if (first_lines_.empty()) {
      return lenient_.Error(1, "the file is empty; write a Queue or a RetryPolicy in it");
    }
    resources_.warnings = lenient_.Warnings();
    return std::move(resources_);
  }

 private:
  Status Add(const YamlNode& document) {
    if (FindField(document, "jobs") != nullptr) {
      return lenient_.Error(document.line, "this is a job file; queue it with `armadactl submit`");
    }
    const std::string kind = TextOf(document, "kind");
    const bool queue = SameField(kind, "Queue");
    if (!queue && !SameField(kind, "RetryPolicy")) {
      return Refuse(document, {"kind", fmt::format("{}; write Queue or RetryPolicy",
                                                   Found(kind, "cannot be created"))});
    }
    if (const std::string version = TextOf(document, "apiVersion"); version != kApiVersion) {
      return Refuse(
          document,
          {"apiVersion", fmt::format("{}; write {}", Found(version, "is unknown"), kApiVersion)});
    }
    for (const char* wrapper : {"metadata", "spec"}) {
      if (FindField(document, wrapper) == nullptr) continue;
      return Refuse(document, {wrapper, "these files are flat; put its keys beside kind"});
    }

    YamlNode body = document;
    std::erase_if(body.entries, [](const YamlNode::Entry& entry) {
      return SameField(entry.key, "kind") || SameField(entry.key, "apiVersion");
    });
    RETURN_IF_ERROR(queue ? AddQueue(body) : AddPolicy(body));

    const std::string name = TextOf(body, "name");
    const auto [first, added] = first_lines_.try_emplace({queue, name}, Locate(body, "name").line);
    if (added) return OkStatus();
    return Refuse(body, {"name", fmt::format("'{}' is also on line {}; rename or remove one",
                                             Excerpt(name), first->second)});
  }

  Status AddQueue(const YamlNode& body) {
    api::Queue& queue = resources_.queues.emplace_back();
    RETURN_IF_ERROR(Decoder(lenient_).Decode(body, queue));
    if (queue.name().empty()) return Refuse(body, {"name", "none is given; add 'name: NAME'"});
    if (TextOf(body, "priorityFactor").empty()) queue.set_priority_factor(1);
    if (!queue.resource_limits().empty()) {
      Warn(body, {"resourceLimits", "no longer read; use resourceLimitsByPriorityClassName"});
      queue.clear_resource_limits();
    }
    for (api::Queue::Permissions& permission : *queue.mutable_permissions()) {
      for (api::Queue::Permissions::Subject& subject : *permission.mutable_subjects()) {
        for (const char* kind : {"User", "Group"}) {
          if (EqualsIgnoringCase(subject.kind(), kind)) subject.set_kind(kind);
        }
      }
      for (const std::string& verb : permission.verbs()) {
        if (std::ranges::count(kVerbs, verb) > 0) continue;
        Warn(body, {"permissions", fmt::format("the verb '{}' grants nothing; use submit, cancel, "
                                               "preempt, reprioritize or watch",
                                               Excerpt(verb))});
      }
    }
    if (const std::optional<Problem> problem = CheckQueue(queue)) return Refuse(body, *problem);
    GrantOwners(queue);
    return OkStatus();
  }

  Status AddPolicy(const YamlNode& body) {
    api::RetryPolicy& policy = resources_.policies.emplace_back();
    RETURN_IF_ERROR(Decoder(strict_).Decode(body, policy));
    if (policy.name().empty()) return Refuse(body, {"name", "none is given; add 'name: NAME'"});
    const std::optional<Problem> problem = CheckPolicy(policy);
    return problem ? Refuse(body, *problem) : OkStatus();
  }

  static std::string Found(const std::string& text, std::string_view fault) {
    return text.empty() ? "none is given" : fmt::format("'{}' {}", Excerpt(text), fault);
  }

  static std::string Say(const Problem& problem) {
    return fmt::format("{}: {}", Printable(problem.field), problem.message);
  }

  Status Refuse(const YamlNode& document, const Problem& problem) const {
    return lenient_.Error(Locate(document, problem.field).line, Say(problem));
  }

  void Warn(const YamlNode& document, const Problem& problem) {
    lenient_.Warn(problem.message, Locate(document, problem.field).line,
                  [&] { return Say(problem); });
  }

  Diagnostics lenient_;
  Diagnostics strict_;
  Definitions resources_;
  std::map<std::pair<bool, std::string>, int> first_lines_;  // By whether it is a queue, and name.
};

}  // namespace

StatusOr<Definitions> ReadResources(const std::string& path) {
  const std::string name = InputName(path);
  StatusOr<std::string> bytes = ReadInput(path, kMaxResourceFileBytes);
  if (bytes.ok()) return Reader(name).Read(*std::move(bytes));
  return InvalidArgument("{}; {}", Message(bytes.status()),
                         absl::IsOutOfRange(bytes.status())
                             ? "split it into several files"
                             : "give a YAML or JSON file, or - for standard input");
}

void GrantOwners(api::Queue& queue) {
  if (queue.user_owners().empty() && queue.group_owners().empty()) return;
  api::Queue::Permissions& permission = *queue.add_permissions();
  const auto add = [&](const char* kind, const std::string& name) {
    api::Queue::Permissions::Subject& subject = *permission.add_subjects();
    subject.set_kind(kind);
    subject.set_name(name);
  };
  for (const std::string& user : queue.user_owners()) add("User", user);
  for (const std::string& group : queue.group_owners()) add("Group", group);
  for (const std::string_view verb : kVerbs) permission.add_verbs(std::string(verb));
  for (int i = queue.permissions_size() - 1; i > 0; --i) {
    queue.mutable_permissions()->SwapElements(i, i - 1);
  }
  queue.clear_user_owners();
  queue.clear_group_owners();
}

std::string QueueText(const api::Queue& queue) { return Header("Queue") + ToYaml(queue); }

std::string QueuesText(std::span<const api::Queue> queues) {
  std::string text = Header("Queue") + (queues.empty() ? "[]\n" : "");
  for (const api::Queue& queue : queues) {
    const std::string yaml = ToYaml(queue);
    const char* indent = "- ";
    for (const std::string_view line : Split(Trim(yaml), '\n')) {
      text += fmt::format("{}{}\n", std::exchange(indent, "  "), line);
    }
  }
  return text;
}

std::string PolicyText(const api::RetryPolicy& policy) {
  return Header("RetryPolicy") + ToYaml(policy);
}

std::string PoliciesText(const api::RetryPolicyList& policies) {
  return Header("RetryPolicy") +
         (policies.retry_policies().empty() ? "retryPolicies: []\n" : ToYaml(policies));
}

}  // namespace armada
