#include "daemon/rest/openapi.h"

#include <map>
#include <utility>
#include <vector>

#include <google/protobuf/descriptor.h>

#include "core/api/codec/emit.h"
#include "core/api/codec/schema.h"
#include "core/base/check.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "daemon/http/routes.h"
#include "daemon/rest/endpoints.h"

namespace armada {
namespace {

namespace pb = google::protobuf;

// A value, as its text.
using Json = std::string;
using Members = std::vector<std::pair<std::string, Json>>;

Json Object(const Members& members) {
  std::vector<std::string> pairs;
  pairs.reserve(members.size());
  for (const auto& [key, value] : members) pairs.push_back(JsonString(key) + ":" + value);
  return "{" + Join(pairs, ",") + "}";
}

Json Array(const std::vector<Json>& items) { return "[" + Join(items, ",") + "]"; }

Members Typed(std::string_view type, std::string_view format = {}) {
  Members members = {{"type", JsonString(type)}};
  if (!format.empty()) members.emplace_back("format", JsonString(format));
  return members;
}

Members With(Members members, const Members& more) {
  members.insert(members.end(), more.begin(), more.end());
  return members;
}

Json Record(const Members& properties, const Members& more = {}) {
  return Object(With(With(Typed("object"), {{"properties", Object(properties)}}), more));
}

Members ScalarSchema(const pb::FieldDescriptor& field) {
  switch (field.cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_BOOL:
      return Typed("boolean");
    case pb::FieldDescriptor::CPPTYPE_DOUBLE:
      return Typed("number", "double");
    case pb::FieldDescriptor::CPPTYPE_FLOAT:
      return Typed("number", "float");
    case pb::FieldDescriptor::CPPTYPE_INT32:
      return Typed("integer", "int32");
    case pb::FieldDescriptor::CPPTYPE_INT64:
      return Typed("integer", "int64");
    case pb::FieldDescriptor::CPPTYPE_UINT32:
      return With(Typed("integer", "int64"), {{"minimum", "0"}, {"maximum", "4294967295"}});
    case pb::FieldDescriptor::CPPTYPE_UINT64:
      return With(Typed("integer"), {{"minimum", "0"}});
    default:
      return Typed("string", field.type() == pb::FieldDescriptor::TYPE_BYTES ? "byte" : "");
  }
}

Json EnumSchema(const pb::EnumDescriptor& type) {
  const bool by_name = !ShortNameOf(*type.value(0)).empty();
  std::vector<Json> values;
  std::vector<Json> names;
  std::vector<std::string> meanings;
  for (int i = 0; i < type.value_count(); ++i) {
    const pb::EnumValueDescriptor& value = *type.value(i);
    values.push_back(by_name ? JsonString(ShortNameOf(value)) : std::to_string(value.number()));
    names.push_back(JsonString(value.name()));
    meanings.push_back(fmt::format("{} is {}", value.number(), value.name()));
  }
  const std::string description =
      fmt::format("{}. A request may give the name or the number.", Join(meanings, ", "));
  return Object(With(by_name ? Typed("string") : Typed("integer", "int32"),
                     {{"enum", Array(values)},
                      {"x-enum-varnames", Array(names)},
                      {"description", JsonString(description)}}));
}

// As in Armada's description, so that generated clients keep their names: apiQueue, v1PodSpec.
std::string DefinitionName(std::string_view full_name) {
  const std::vector<std::string_view> parts = Split(full_name, '.');
  return fmt::format("{}{}", parts[parts.size() - 2], parts.back());
}

class Describer {
 public:
  explicit Describer(OpenApiVersion version) : v3_(version == OpenApiVersion::k3) {}

  Json Document() {
    DefineErrors();
    std::map<std::string, Members> operations;
    for (const RestEndpoint& endpoint : Endpoints()) {
      operations[std::string(endpoint.pattern)].emplace_back(Lower(endpoint.verb),
                                                             Operation(endpoint));
    }
    operations[std::string(kHealthPath)].emplace_back("get", Health());
    operations[std::string(kSwaggerPath)].emplace_back("get", Description("GetSwagger", "2.0"));
    operations[std::string(kOpenApiPath)].emplace_back("get", Description("GetOpenApi", "3.0"));
    Members paths;
    for (const auto& [path, members] : operations) paths.emplace_back(path, Object(members));

    const Json info = Object(
        {{"title", JsonString("Armada")},
         {"version", JsonString(Version())},
         {"description",
          JsonString("A field whose value is zero, false or empty is left out of a response.")}});
    const Members common = {
        {"info", info}, {"security", R"([{"basic":[]},{"bearer":[]}])"}, {"paths", Object(paths)}};
    const Json definitions = Object({definitions_.begin(), definitions_.end()});
    if (v3_) {
      const Json schemes = R"({"basic":{"type":"http","scheme":"basic"},)"
                           R"("bearer":{"type":"http","scheme":"bearer"}})";
      return Object(
          With(With({{"openapi", JsonString("3.0.3")}}, common),
               {{"components", Object({{"securitySchemes", schemes}, {"schemas", definitions}})}}));
    }
    const Json schemes =
        R"({"basic":{"type":"basic"},"bearer":{"type":"apiKey","in":"header",)"
        R"("name":"Authorization","description":"Bearer, a space and the token."}})";
    return Object(With(With({{"swagger", JsonString("2.0")}}, common),
                       {{"consumes", R"(["application/json"])"},
                        {"produces", R"(["application/json"])"},
                        {"securityDefinitions", schemes},
                        {"definitions", definitions}}));
  }

 private:
  Json Operation(const RestEndpoint& endpoint) {
    const pb::MethodDescriptor& method = endpoint.method();
    Members operation = {{"operationId", JsonString(method.name())},
                         {"tags", Array({JsonString(method.service()->name())})},
                         {"summary", JsonString(endpoint.summary)}};
    std::vector<Json> parameters;
    for (const std::string& name : ParametersOf(endpoint.pattern)) {
      parameters.push_back(Parameter(name, "path", Typed("string")));
    }
    for (const FieldPath& path : QueryFieldsOf(endpoint)) {
      std::string name;
      for (const auto* field : path)
        name.append(name.empty() ? "" : ".").append(field->json_name());
      parameters.push_back(Parameter(name, "query", ScalarSchema(*path.back())));
    }
    if (endpoint.has_body()) {
      const Members body = Content(Refer(*method.input_type()));
      if (v3_) {
        operation.emplace_back("requestBody", Object(body));
      } else {
        parameters.push_back(
            Object(With({{"name", JsonString("body")}, {"in", JsonString("body")}}, body)));
      }
    }
    if (!parameters.empty()) operation.emplace_back("parameters", Array(parameters));
    operation.emplace_back("responses", Responses(method));
    return Object(operation);
  }

  Json Parameter(std::string_view name, std::string_view place, const Members& schema) const {
    return Object(With({{"name", JsonString(name)},
                        {"in", JsonString(place)},
                        {"required", place == "path" ? "true" : "false"}},
                       v3_ ? Members{{"schema", Object(schema)}} : schema));
  }

  Json Responses(const pb::MethodDescriptor& method) {
    const Json result = Refer(*method.output_type());
    if (!method.server_streaming()) {
      return Object({{"200", Response("The result.", result)}, {"default", Refusal()}});
    }
    // Neither version can describe a sequence of values, so to a generated client it is a file.
    const Json line = Record({{"result", result}, {"error", Reference("runtimeStreamError")}},
                             {{"minProperties", "1"}, {"maxProperties", "1"}});
    const Json file =
        Object(With(v3_ ? Typed("string", "binary") : Typed("file"), {{"x-line-schema", line}}));
    const Json failure =
        v3_ ? Object({{"oneOf", Array({Reference("runtimeError"),
                                       Record({{"error", Reference("runtimeStreamError")}},
                                              {{"required", R"(["error"])"}})})}})
            : Record({{"error", "{}"},
                      {"code", Object(Typed("integer", "int32"))},
                      {"message", Object(Typed("string"))}});
    return Object(
        {{"200", Response("One JSON object on each line, as x-line-schema describes it. An error "
                          "is the last line.",
                          file)},
         {"default", Response("A runtimeError if the request was not read. If the call failed, an "
                              "object whose error is a runtimeStreamError.",
                              failure)}});
  }

  Json Health() const {
    const Json responses =
        Object({{"204", Object({{"description", JsonString("It is serving.")}})},
                {"503", Response("It is not, and why.", Object(Typed("string")), "text/plain")}});
    const Members operation = Public("Health", "Check that the daemon is serving", responses);
    return Object(v3_ ? operation : With(operation, {{"produces", R"(["text/plain"])"}}));
  }

  Json Description(std::string_view id, std::string_view version) const {
    return Object(Public(id, fmt::format("Describe this API in OpenAPI {}", version),
                         Object({{"200", Response("The description.", Object(Typed("object")))},
                                 {"default", Refusal()}})));
  }

  static Members Public(std::string_view id, std::string_view summary, const Json& responses) {
    return {{"operationId", JsonString(id)},
            {"tags", R"(["Server"])"},
            {"summary", JsonString(summary)},
            {"security", "[]"},
            {"responses", responses}};
  }

  Json Refusal() const { return Response("An error.", Reference("runtimeError")); }

  Json Response(std::string_view description, const Json& schema,
                const std::string& type = "application/json") const {
    return Object(With({{"description", JsonString(description)}}, Content(schema, type)));
  }

  Members Content(const Json& schema, const std::string& type = "application/json") const {
    Members content = {{"schema", schema}};
    if (!v3_) return content;
    return {{"content", Object({{type, Object(content)}})}};
  }

  void DefineErrors() {
    const Json text = Object(Typed("string"));
    const Json number = Object(Typed("integer", "int32"));
    definitions_["runtimeError"] = Record({{"error", text}, {"code", number}, {"message", text}},
                                          {{"required", R"(["error","code","message"])"}});
    definitions_["runtimeStreamError"] = Record(
        {{"grpc_code", number}, {"http_code", number}, {"message", text}, {"http_status", text}},
        {{"required", R"(["grpc_code","http_code","message","http_status"])"}});
  }

  Json Reference(const std::string& name) const {
    return Object(
        {{"$ref", JsonString((v3_ ? "#/components/schemas/" : "#/definitions/") + name)}});
  }

  // Defines `type`, a message or an enum, the first time.
  template <typename Type>
  Json Refer(const Type& type) {
    const std::string name = DefinitionName(type.full_name());
    const auto [owner, first] = owners_.emplace(name, type.full_name());
    CHECK(owner->second == type.full_name(), "two types would be described as {}", name);
    if (first) definitions_[name] = SchemaOf(type);
    return Reference(name);
  }

  static Json SchemaOf(const pb::EnumDescriptor& type) { return EnumSchema(type); }

  Json SchemaOf(const pb::Descriptor& type) {
    switch (TextFormOf(type)) {
      case TextForm::kQuantity:
        return Object(With(
            Typed("string"),
            {{"description", JsonString("Such as 250m or 4Gi. A request may give a number.")}}));
      case TextForm::kIntOrString:
        if (v3_) return R"({"oneOf":[{"type":"integer","format":"int32"},{"type":"string"}]})";
        return R"({"description":"An integer or a string."})";
      case TextForm::kTime:
        return Object(Typed("string", "date-time"));
      case TextForm::kTimestamp:
      case TextForm::kFields:
        break;
    }
    const bool one_of = type.field_count() > 0 && type.real_oneof_decl_count() == 1 &&
                        type.oneof_decl(0)->field_count() == type.field_count();
    Json record = Record(PropertiesOf(type), one_of ? Members{{"maxProperties", "1"}} : Members());
    const std::string wrapper(WrapperOf(type));
    return wrapper.empty() ? record : Record({{wrapper, record}});
  }

  Members PropertiesOf(const pb::Descriptor& type) {
    Members properties;
    for (int i = 0; i < type.field_count(); ++i) {
      const pb::FieldDescriptor& field = *type.field(i);
      if (IsFlattened(field)) {
        properties = With(std::move(properties), PropertiesOf(*field.message_type()));
      } else {
        properties.emplace_back(field.json_name(), FieldSchema(field));
      }
    }
    return properties;
  }

  Json FieldSchema(const pb::FieldDescriptor& field) {
    if (field.is_map()) {
      return Object(With(Typed("object"), {{"additionalProperties",
                                            FieldSchema(*field.message_type()->map_value())}}));
    }
    Json value = field.message_type() != nullptr ? Refer(*field.message_type())
                 : field.enum_type() != nullptr  ? Refer(*field.enum_type())
                                                 : Object(ScalarSchema(field));
    if (!field.is_repeated()) return value;
    return Object(With(Typed("array"), {{"items", value}}));
  }

  const bool v3_;
  std::map<std::string, Json> definitions_;
  std::map<std::string, std::string> owners_;  // The full name of each definition's type.
};

}  // namespace

std::string DescribeApi(OpenApiVersion version) { return Describer(version).Document(); }

}  // namespace armada
