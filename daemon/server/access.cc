#include "daemon/server/access.h"

#include <algorithm>
#include <set>
#include <utility>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/reflection.h>

#include "core/api/proto/armada/queue.pb.h"
#include "core/api/proto/armada/reports.pb.h"
#include "core/base/check.h"
#include "core/base/text.h"
#include "daemon/server/access_rules.h"
#include "daemon/server/join_tokens.h"
#include "daemon/server/selection.h"
#include "daemon/views/views.h"

namespace armada {
namespace {

namespace pb = google::protobuf;
using RuleKind = AccessRule::Kind;

template <typename... Args>
Status Denied(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kPermissionDenied, format, std::forward<Args>(args)...);
}

Status RequireGlobal(const Caller& caller, Permission permission) {
  if (caller.Has(permission)) return OkStatus();
  return Denied("user {} lacks the permission {}; ask the server's administrator for it",
                Excerpt(caller.user), NameOf(permission));
}

bool Grants(const QueueRow& row, const Caller& caller, std::string_view verb) {
  api::Queue queue;
  if (!queue.ParseFromString(row.definition)) return false;
  const auto is_caller = [&](const api::Queue::Permissions::Subject& subject) {
    return subject.kind() == "User" ? subject.name() == caller.user
                                    : std::ranges::count(caller.groups, subject.name()) > 0;
  };
  return std::ranges::any_of(queue.permissions(), [&](const api::Queue::Permissions& grant) {
    return std::ranges::count(grant.verbs(), verb) > 0 &&
           std::ranges::any_of(grant.subjects(), is_caller);
  });
}

const pb::FieldDescriptor* FieldOf(const pb::Message& request, const AccessRule& rule) {
  const pb::FieldDescriptor* field = request.GetDescriptor()->FindFieldByName(rule.field);
  CHECK(field != nullptr, "the request of {} has no field {}", rule.path, rule.field);
  return field;
}

std::vector<std::string> TextsOf(const pb::Message& request, const AccessRule& rule) {
  const pb::FieldDescriptor* field = FieldOf(request, rule);
  const pb::Reflection& reflection = *request.GetReflection();
  if (!field->is_repeated()) return {reflection.GetString(request, field)};
  const auto texts = reflection.GetRepeatedFieldRef<std::string>(request, field);
  return {texts.begin(), texts.end()};
}

// Judges one request by the queues that it concerns. An id that names nothing concerns none.
class QueueCheck {
 public:
  QueueCheck(ViewReader& views, const Caller& caller, const AccessRule& rule)
      : views_(views), caller_(caller), rule_(rule), verb_(VerbOf(rule.permission)) {}

  Status Request(pb::Message& request) {
    if (rule_.kind == RuleKind::kReport) {
      return Report(dynamic_cast<schedulerobjects::SchedulingReportRequest&>(request));
    }
    if (rule_.kind == RuleKind::kSelector) {
      return Selector(dynamic_cast<v1::JobSelector&>(
          *request.GetReflection()->MutableMessage(&request, FieldOf(request, rule_))));
    }
    const std::vector<std::string> texts = TextsOf(request, rule_);
    RETURN_IF_ERROR(CheckIdCount(texts.size()));
    for (const std::string& text : texts) {
      if (rule_.kind == RuleKind::kListing && text.empty()) continue;
      RETURN_IF_ERROR(rule_.kind == RuleKind::kJobs   ? Job(text)
                      : rule_.kind == RuleKind::kRuns ? Run(text)
                                                      : NamedQueue(text));
    }
    return OkStatus();
  }

  Status NamedQueue(const std::string& name) {
    if (name.empty() && rule_.permission != Permission::kSubmitAnyJobs) {
      return InvalidArgument("the request names no queue; name one");
    }
    Status found = RequireQueue(views_, name).status();
    if (found.ok()) return Queue(name);
    // Armada's clients know a submit to an unknown queue by this code.
    if (!absl::IsNotFound(found) || rule_.permission != Permission::kSubmitAnyJobs) return found;
    return Denied("{}", Message(found));
  }

 private:
  Status Queue(const std::string& name) {
    if (caller_.Has(rule_.permission) || passed_.contains(name)) return OkStatus();
    ASSIGN_OR_RETURN(const bool granted, IsGranted(name));
    if (!granted) {
      return Denied(
          "user {} may not {} jobs of queue {}; that needs the verb {} in the queue's permissions, "
          "or the permission {}",
          Excerpt(caller_.user), verb_, name, verb_, NameOf(rule_.permission));
    }
    passed_.insert(name);
    return OkStatus();
  }

  StatusOr<bool> IsGranted(const std::string& name) {
    ASSIGN_OR_RETURN(const std::optional<QueueRow> queue, views_.FindQueue(name));
    return queue && Grants(*queue, caller_, verb_);
  }

  Status Job(const std::string& id) {
    ASSIGN_OR_RETURN(const std::optional<JobRow> job, views_.FindJob(id));
    return job ? Queue(job->queue) : OkStatus();
  }

  Status Run(const std::string& id) {
    ASSIGN_OR_RETURN(const std::optional<RunRow> run, views_.FindRun(id));
    if (!run) return OkStatus();
    ASSIGN_OR_RETURN(const JobRow job, views_.Job(run->job));
    return Queue(job.queue);
  }

  Status Report(const schedulerobjects::SchedulingReportRequest& request) {
    if (request.has_most_recent_for_job()) return Job(request.most_recent_for_job().job_id());
    if (!request.has_most_recent_for_queue()) return RequireGlobal(caller_, rule_.permission);
    return NamedQueue(request.most_recent_for_queue().queue_name());
  }

  Status Selector(v1::JobSelector& selector) {
    if (!selector.job_set().empty()) return JobSet(selector);
    ASSIGN_OR_RETURN(const SelectedJobs selection, Select(views_, selector));
    for (const JobSetId id : selection.job_sets) {
      ASSIGN_OR_RETURN(const JobSetRow set, views_.JobSet(id));
      RETURN_IF_ERROR(Queue(set.queue));
    }
    return OkStatus();
  }

  // Job sets in other people's queues neither make a name ambiguous nor show in an error.
  Status JobSet(v1::JobSelector& selector) {
    if (!selector.queue().empty()) RETURN_IF_ERROR(NamedQueue(selector.queue()));
    ASSIGN_OR_RETURN(const std::vector<JobSetRow> sets, views_.FindJobSets("", selector.job_set()));
    std::vector<JobSetRow> own;
    for (const JobSetRow& set : sets) {
      ASSIGN_OR_RETURN(const bool granted, IsGranted(set.queue));
      if (granted) own.push_back(set);
    }
    ASSIGN_OR_RETURN(const JobSetRow set, ChooseJobSet(own, selector.queue(), selector.job_set()));
    selector.set_queue(set.queue);
    return OkStatus();
  }

  ViewReader& views_;
  const Caller& caller_;
  const AccessRule& rule_;
  const std::string_view verb_;
  std::set<std::string> passed_;
};

bool HasOnEveryQueue(const Caller& caller, const AccessRule& rule) {
  // A submit to an unknown queue creates it.
  const bool may_create =
      rule.permission == Permission::kSubmitAnyJobs && rule.kind == RuleKind::kQueue;
  return caller.Has(rule.permission) && (!may_create || caller.Has(Permission::kCreateQueue));
}

}  // namespace

void Access::SetAuthenticator(std::shared_ptr<Authenticator> authenticator) {
  const std::scoped_lock lock(mutex_);
  authenticator_ = std::move(authenticator);
}

StatusOr<Caller> Access::Admit(const std::string& path, const Peer& peer) {
  if (peer.local) {
    const std::string& user = peer.local_user.empty() ? local_user_ : peer.local_user;
    return Caller{{user, {}, Permissions().set()}, /*local=*/true};
  }
  const AccessRule* rule = FindAccessRule(path);
  if (rule == nullptr) return Denied("{} has no access rule, so nobody may call it", path);
  if (rule->kind == RuleKind::kPublic) return Caller{{std::string(kAnonymousUser)}};

  ASSIGN_OR_RETURN(std::optional<Principal> executor,
                   join_tokens_.Authenticate(peer.authorization));
  if (executor) {
    if (rule->kind != RuleKind::kGlobal || rule->permission != Permission::kExecuteJobs) {
      return Denied("a join token is for executors only; log in as a user");
    }
    return Caller{*std::move(executor), /*local=*/false, peer.address};
  }

  std::unique_lock lock(mutex_);
  const std::shared_ptr<Authenticator> authenticator = authenticator_;
  lock.unlock();
  ASSIGN_OR_RETURN(Principal principal, authenticator->Authenticate(peer.authorization));
  Caller caller{std::move(principal), /*local=*/false, peer.address};
  if (rule->kind == RuleKind::kSocketOnly) {
    return Denied("the daemon is managed on its local socket only");
  }
  if (rule->kind == RuleKind::kGlobal) RETURN_IF_ERROR(RequireGlobal(caller, rule->permission));
  return caller;
}

Status Access::Authorize(const std::string& path, const Caller& caller, pb::Message& request) {
  if (caller.local) return OkStatus();
  const AccessRule& rule = *FindAccessRule(path);
  if (rule.kind == RuleKind::kPublic || rule.kind == RuleKind::kAnyUser ||
      rule.kind == RuleKind::kGlobal) {
    return OkStatus();
  }
  if (HasOnEveryQueue(caller, rule)) return OkStatus();
  return views_.Read(
      [&](ViewReader& views) { return QueueCheck(views, caller, rule).Request(request); });
}

Status CheckQueueAccess(ViewReader& views, const Caller& caller, Permission permission,
                        const std::string& queue) {
  const AccessRule rule{.kind = RuleKind::kQueue, .permission = permission};
  if (HasOnEveryQueue(caller, rule)) return OkStatus();
  return QueueCheck(views, caller, rule).NamedQueue(queue);
}

StatusOr<std::vector<std::string>> WatchableQueues(ViewReader& views, const Caller& caller) {
  ASSIGN_OR_RETURN(const std::vector<QueueRow> queues, views.Queues());
  std::vector<std::string> names;
  for (const QueueRow& queue : queues) {
    if (Grants(queue, caller, VerbOf(Permission::kWatchAllEvents))) names.push_back(queue.name);
  }
  return names;
}

}  // namespace armada
