#include "daemon/rest/requests.h"

#include <algorithm>
#include <utility>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "core/api/codec/decode.h"
#include "core/api/codec/encode.h"
#include "core/api/codec/json.h"
#include "core/api/codec/schema.h"
#include "core/base/text.h"

namespace armada {
namespace {

namespace pb = google::protobuf;

Status CheckText(std::string_view name, std::string_view value) {
  if (IsUtf8(value)) return OkStatus();
  return InvalidArgument("{} in the URL is not UTF-8; percent-encode the UTF-8 of '{}'",
                         Excerpt(name), Excerpt(value));
}

bool IsNamedBy(const FieldPath& path, std::string_view key) {
  return std::ranges::equal(path, Split(key, '.'), [](const auto* field, std::string_view name) {
    return SameField(field->name(), name);
  });
}

// As if the body were {"a": {"b": "<value>"}}.
Status SetField(const FieldPath& path, const std::string& value, pb::Message& message) {
  YamlNode node{.kind = YamlNode::Kind::kScalar, .quoted = true, .line = 1, .text = value};
  for (std::size_t i = path.size(); i-- > 0;) {
    YamlNode map{.kind = YamlNode::Kind::kMap};
    map.entries.push_back(
        {path[i]->json_name(), 1, std::make_shared<const YamlNode>(std::move(node))});
    node = std::move(map);
  }
  Diagnostics diagnostics("query", /*strict=*/false);
  const std::unique_ptr<pb::Message> part(message.New());
  RETURN_IF_ERROR(Decoder(diagnostics).Decode(node, *part));
  message.MergeFrom(*part);
  return OkStatus();
}

Status ReadQuery(const RestEndpoint& endpoint, const HttpFields& query, pb::Message& message,
                 std::vector<std::string>& warnings) {
  if (query.empty()) return OkStatus();
  const std::vector<FieldPath> paths = QueryFieldsOf(endpoint);
  std::vector<bool> given(paths.size());
  for (const auto& parameter : query) {
    const std::string& key = parameter.first;
    const auto path =
        std::ranges::find_if(paths, [&](const FieldPath& each) { return IsNamedBy(each, key); });
    if (path == paths.end()) {
      warnings.push_back(fmt::format("query: {}: unknown parameter, ignored; {}", Excerpt(key),
                                     endpoint.has_body() ? "put it in the body" : "remove it"));
    } else if (!given[path - paths.begin()]) {  // The first counts, as in Armada.
      given[path - paths.begin()] = true;
      RETURN_IF_ERROR(CheckText(key, parameter.second));
      RETURN_IF_ERROR(SetField(*path, parameter.second, message));
    }
  }
  return OkStatus();
}

}  // namespace

std::unique_ptr<pb::Message> NewMessage(const pb::Descriptor& type) {
  return std::unique_ptr<pb::Message>(
      pb::MessageFactory::generated_factory()->GetPrototype(&type)->New());
}

StatusOr<std::string> ReadRequest(const RestEndpoint& endpoint, const HttpRequest& request,
                                  std::string body, std::vector<std::string>& warnings) {
  const pb::Descriptor& type = *endpoint.method().input_type();
  const std::unique_ptr<pb::Message> message = NewMessage(type);
  if (endpoint.has_body()) {
    Diagnostics diagnostics("body", /*strict=*/false);
    RETURN_IF_ERROR(DecodeJson(std::move(body), *message, diagnostics));
    warnings = diagnostics.Warnings();
  }
  RETURN_IF_ERROR(ReadQuery(endpoint, request.query, *message, warnings));
  for (const auto& [name, value] : request.parameters) {
    RETURN_IF_ERROR(CheckText(name, value));
    message->GetReflection()->SetString(message.get(), type.FindFieldByName(name), value);
  }
  return ToOrderedBytes(*message);
}

}  // namespace armada
