#include "core/api/codec/schema.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <google/protobuf/descriptor.h>

namespace armada {

using google::protobuf::FieldDescriptor;

TextForm TextFormOf(const google::protobuf::Descriptor& type) {
  const std::string_view name = type.full_name();
  if (name == "k8s.io.apimachinery.pkg.api.resource.Quantity") return TextForm::kQuantity;
  if (name == "k8s.io.apimachinery.pkg.util.intstr.IntOrString") return TextForm::kIntOrString;
  if (name == "k8s.io.apimachinery.pkg.apis.meta.v1.Time") return TextForm::kTime;
  if (name == "google.protobuf.Timestamp") return TextForm::kTimestamp;
  return TextForm::kFields;
}

// The protos mark these with a comment, which descriptors do not keep. A test compares the two.
bool IsFlattened(const FieldDescriptor& field) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"ephemeralContainerCommon", "handler", "ingressRuleValue",
                                       "localObjectReference", "volumeSource"});
  return field.message_type() != nullptr && field.full_name().starts_with("k8s.") &&
         std::ranges::find(kNames, field.name()) != kNames.end();
}

// Go clients send every field of a Kubernetes type that is not a pointer, zero or not, so presence
// alone does not tell. Most of its numbers and booleans are pointers, and most strings are not.
bool ZeroIsMeaningful(const FieldDescriptor& field) {
  constexpr auto kNotPointers = std::to_array<std::string_view>({"chapAuthDiscovery",
                                                                 "chapAuthSession",
                                                                 "failureThreshold",
                                                                 "generation",
                                                                 "healthCheckNodePort",
                                                                 "hostIPC",
                                                                 "hostNetwork",
                                                                 "hostPID",
                                                                 "hostPort",
                                                                 "initialDelaySeconds",
                                                                 "nodePort",
                                                                 "observedGeneration",
                                                                 "partition",
                                                                 "periodSeconds",
                                                                 "publishNotReadyAddresses",
                                                                 "readOnly",
                                                                 "sslEnabled",
                                                                 "stdin",
                                                                 "stdinOnce",
                                                                 "successThreshold",
                                                                 "timeoutSeconds",
                                                                 "tty"});
  if (!field.full_name().starts_with("k8s.")) return field.has_presence();
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    return field.name() == "storageClassName";
  }
  return std::ranges::find(kNotPointers, field.name()) == kNotPointers.end();
}

// Go's encoder writes a oneof under the name of its struct field.
std::string_view WrapperOf(const google::protobuf::Descriptor& type) {
  return type.full_name() == "api.StreamingQueueMessage" ? "Event" : "";
}

std::string ShortNameOf(const google::protobuf::EnumValueDescriptor& value) {
  if (value.type()->full_name() != "api.RetryAction") return "";
  std::string name = absl::AsciiStrToLower(value.name().substr(value.name().rfind('_') + 1));
  name.front() = absl::ascii_toupper(name.front());
  return name;
}

std::string FoldField(std::string_view key) {
  std::string folded;
  for (const char c : key) {
    if (c != '_' && c != '-') folded += absl::ascii_tolower(c);
  }
  return folded;
}

bool SameField(std::string_view a, std::string_view b) {
  return a == b || FoldField(a) == FoldField(b);
}

}  // namespace armada
