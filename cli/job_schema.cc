#include "cli/job_schema.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <vector>

#include <fmt/core.h>
#include <google/protobuf/descriptor.h>

#include "core/api/codec/emit.h"
#include "core/api/codec/schema.h"
#include "core/api/proto/armada/submit.pb.h"
#include "core/base/text.h"
#include "core/spec/annotations.h"
#include "core/spec/limits.h"

// Schemas are built as their members' JSON, without the braces, so that more can be added.

namespace armada {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

// A bare number or boolean is read as text, and null anywhere as absent.
constexpr std::string_view kText = R"("type":["string","number","boolean","null"])";
constexpr std::string_view kQuantity =
    R"("type":["string","number","null"],"minimum":0,"examples":["2","500m","4Gi"],)"
    R"("pattern":"^\\s*\\+?([0-9]+\\.?[0-9]*|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?\\s*$")";

struct FieldNote {
  std::string_view key;  // A message's name and a field's, or an annotation.
  std::string_view description;
  std::string_view rules;
};

constexpr auto kNotes = std::to_array<FieldNote>({
    {"JobSubmitRequest.queue", "The queue. Queues share the machines fairly."},
    {"JobSubmitRequest.jobSetId", "The group to watch, wait for or cancel the jobs by."},
    {"JobSubmitRequestItem.priority", "Order within the queue; lower goes first."},
    {"JobSubmitRequestItem.podSpec", "What to run: a Kubernetes pod spec."},
    {"JobSubmitRequestItem.podSpecs", "The same as podSpec, in a list of one.", R"("maxItems":1)"},
    {"JobSubmitRequestItem.clientId", "A later submit with the same id makes no second job."},
    {"JobSubmitRequestItem.labels", "In a value, {JobId} becomes the job's id."},
    {"PodSpec.containers", "They run side by side.", R"("minItems":1)"},
    {"PodSpec.initContainers", "They run one at a time, before the others."},
    {"PodSpec.activeDeadlineSeconds", "Stop the job after this long.", R"("exclusiveMinimum":0)"},
    {"PodSpec.terminationGracePeriodSeconds", "From TERM to KILL.", R"("exclusiveMinimum":-1)"},
    {"PodSpec.priorityClassName", "Decides the job's turn, and whether it can be preempted.",
     R"("examples":["armada-default","armada-preemptible","armada-resilient"])"},
    {"Container.command", "The program and its arguments, one word an item. No shell is implied."},
    {"Container.args", "More words for the command, or for the image's entry point."},
    {"ResourceRequirements.requests", "What to reserve: cpu, memory, nvidia.com/gpu and others."},
    {"ResourceRequirements.limits", "What to hold it to. A limit with no request is also that."},

    {annotation::kGangId, "The gang's name. Its members start together or not at all."},
    {annotation::kGangCardinality, "How many members the gang has.",
     R"("minimum":1,"pattern":"^\\+?[0-9]+$")"},
    {annotation::kGangUniformity, "A node label whose value all members' nodes share."},
    {annotation::kFailFast, "true forbids every retry."},
    {annotation::kPriceBand, "A to H.", R"("pattern":"^[A-Ha-h]$")"},
    {annotation::kName, "What to call the job in listings, and in other jobs' dependencies."},
    {annotation::kRuntime, "Whether it runs as host processes, in its image, or in Kubernetes.",
     R"("enum":["process","container","kubernetes"])"},
    {annotation::kRetries, "How many times to run it again if it fails.",
     R"("minimum":0,"pattern":"^[0-9]+$")"},
    {annotation::kArray, "Makes a job for each index, as in 1-100, 0-90:10 or 1,5,9.",
     R"("pattern":"^[0-9][0-9 ,:%-]*$")"},
    {annotation::kArrayItems, "Makes a job for each line, which it sees as ARMADA_ARRAY_ITEM."},
    {annotation::kMaxRunning, "How many of the array's jobs may run at once.",
     R"("minimum":1,"pattern":"^[0-9]+$")"},
    {annotation::kAfter, "Jobs that must succeed first, by name or id, between commas."},
    {annotation::kAfterAny, "Jobs that must end first, by name or id, between commas."},
    {annotation::kAfterFailure, "Run only if one of these jobs fails."},
    {annotation::kRunIf, "The rule that judges the jobs of armadactl/after.",
     R"("examples":["ALL_SUCCESS","AT_LEAST_ONE_SUCCESS","NONE_FAILED","ALL_DONE",)"
     R"("AT_LEAST_ONE_FAILED","ALL_FAILED"])"},
    {annotation::kGit, "URL@REF: run it in a checkout of this commit, pinned at the submit."},
    {annotation::kGitSnapshot,
     "true runs it in a copy of the working tree as it is at the submit."},
    {annotation::kGitCommit, "The pinned commit. armadactl sets it if you do not."},
    {annotation::kGitDirty, "Set by armadactl: the snapshot differs from its commit."},
    {annotation::kOn, "The remote that it goes to, or local, whatever its queue's route."},
    {annotation::kVia, "Set by the daemons that have forwarded the job."},
    {annotation::kGitFolder, "Where in the checkout the job starts."},
    {annotation::kOutputs, "Patterns, one a line, of the files to keep for `get outputs`."},
});

std::string Property(std::string_view name, std::string_view note_key, std::string members) {
  const auto* note = std::ranges::find(kNotes, note_key, &FieldNote::key);
  if (note != kNotes.end()) {
    // Draft 7 ignores whatever stands beside a reference.
    if (members.starts_with(R"("$ref")")) members = fmt::format(R"("allOf":[{{{}}}])", members);
    members = fmt::format(R"("description":{},{}{}{})", JsonString(note->description), members,
                          note->rules.empty() ? "" : ",", note->rules);
  }
  return fmt::format("{}:{{{}}}", JsonString(name), members);
}

template <typename Int>
std::string Integer() {
  // An editor would round a 64-bit bound, so those are left out.
  const std::string most =
      sizeof(Int) < 8 ? fmt::format(R"(,"maximum":{})", std::numeric_limits<Int>::max()) : "";
  return fmt::format(R"("type":["integer","null"]{}{})",
                     std::is_signed_v<Int> ? "" : R"(,"minimum":0)", most);
}

std::string Enum(const google::protobuf::EnumDescriptor& type) {
  std::string values;
  for (int i = 0; i < type.value_count(); ++i) {
    values += fmt::format("{},{},", JsonString(type.value(i)->name()), type.value(i)->number());
  }
  return fmt::format(R"("enum":[{}null])", values);
}

std::string Annotations() {
  std::vector<std::string_view> keys = {annotation::kGangId,         annotation::kGangCardinality,
                                        annotation::kGangUniformity, annotation::kFailFast,
                                        annotation::kPriceBand,      annotation::kExternalJobUri};
  keys.insert(keys.end(), annotation::kOwn.begin(), annotation::kOwn.end());
  std::vector<std::string> properties;
  std::vector<std::string> own;
  for (const std::string_view key : keys) {
    std::string members(kText);
    if (key == annotation::kRetries) members += fmt::format(R"(,"maximum":{})", kMaxJobRetries);
    properties.push_back(Property(key, key, members));
    if (key.starts_with(annotation::kOwnPrefix)) own.push_back(JsonString(key));
  }
  return fmt::format(
      R"("type":["object","null"],"properties":{{{}}},"additionalProperties":{{{}}},)"
      R"("propertyNames":{{"if":{{"pattern":"^{}"}},"then":{{"enum":[{}]}}}})",
      Join(properties, ","), kText, annotation::kOwnPrefix, Join(own, ","));
}

class SchemaWriter {
 public:
  std::string Write() {
    const std::string root = Object(*api::JobSubmitRequest::descriptor());
    std::vector<std::string> definitions;
    definitions.reserve(definitions_.size());
    for (const auto& [name, members] : definitions_) {
      definitions.push_back(fmt::format("{}:{{{}}}", JsonString(name), members));
    }
    return fmt::format(
        R"({{"$schema":"http://json-schema.org/draft-07/schema#","title":"Armada job file",)"
        R"({},"required":["jobs"],"definitions":{{{}}}}})",
        root, Join(definitions, ","));
  }

 private:
  std::string Object(const Descriptor& type) {
    std::vector<std::string> properties;
    AddProperties(type, properties);
    std::string members = fmt::format(
        R"("type":["object","null"],"properties":{{{}}},"patternProperties":{{"^[xX]-":true}},)"
        R"("additionalProperties":false)",
        Join(properties, ","));
    if (&type == api::JobSubmitRequestItem::descriptor()) {
      members += R"(,"anyOf":[{"required":["podSpec"]},{"required":["podSpecs"]}])";
    } else if (type.name() == "PodSpec") {
      members += R"(,"required":["containers"])";
    }
    return members;
  }

  void AddProperties(const Descriptor& type, std::vector<std::string>& properties) {
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDescriptor& field = *type.field(i);
      const std::string key = type.name() + "." + field.json_name();
      if (IsFlattened(field)) {
        AddProperties(*field.message_type(), properties);
      } else if (key == "JobSubmitRequest.jobRequestItems") {  // A file has another name for it.
        properties.push_back(
            fmt::format(R"("jobs":{{"type":"array","minItems":1,"maxItems":{},"items":{{{}}}}})",
                        kMaxJobsPerSubmit, Value(field)));
      } else {
        const bool ours = key == "JobSubmitRequestItem.annotations";
        properties.push_back(Property(field.json_name(), key, ours ? Annotations() : Field(field)));
      }
    }
  }

  std::string Field(const FieldDescriptor& field) {
    if (field.is_map()) {
      return fmt::format(R"("type":["object","null"],"additionalProperties":{{{}}})",
                         Value(*field.message_type()->map_value()));
    }
    if (!field.is_repeated()) return Value(field);
    return fmt::format(R"("type":["array","null"],"items":{{{}}})", Value(field));
  }

  std::string Value(const FieldDescriptor& field) {
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return Reference(field.message_type()->full_name(), field.message_type());
      case FieldDescriptor::CPPTYPE_STRING:
        return Reference("text", nullptr);
      case FieldDescriptor::CPPTYPE_BOOL:
        return R"("type":["boolean","null"])";
      case FieldDescriptor::CPPTYPE_ENUM:
        return Enum(*field.enum_type());
      case FieldDescriptor::CPPTYPE_INT32:
        return Integer<std::int32_t>();
      case FieldDescriptor::CPPTYPE_INT64:
        return Integer<std::int64_t>();
      case FieldDescriptor::CPPTYPE_UINT32:
        return Integer<std::uint32_t>();
      case FieldDescriptor::CPPTYPE_UINT64:
        return Integer<std::uint64_t>();
      default:
        return R"("type":["number","null"])";
    }
  }

  std::string Reference(const std::string& name, const Descriptor* type) {
    // Entered before it is written, since a message may hold its own kind.
    if (const auto [entry, added] = definitions_.try_emplace(name); added) {
      entry->second = type == nullptr ? std::string(kText) : Message(*type);
    }
    return fmt::format(R"("$ref":"#/definitions/{}")", name);
  }

  std::string Message(const Descriptor& type) {
    switch (TextFormOf(type)) {
      case TextForm::kFields:
        return Object(type);
      case TextForm::kQuantity:
        return std::string(kQuantity);
      case TextForm::kIntOrString:
        return R"("type":["integer","string","null"])";
      default:
        return R"("type":["string","null"],"format":"date-time")";
    }
  }

  std::map<std::string, std::string> definitions_;
};

}  // namespace

std::string JobFileSchema() { return SchemaWriter().Write(); }

}  // namespace armada
