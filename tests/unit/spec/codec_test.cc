#include <vector>

#include <google/protobuf/util/message_differencer.h>
#include <rapidcheck.h>

#include "core/api/codec/emit.h"
#include "core/api/codec/encode.h"
#include "core/api/codec/schema.h"
#include "core/api/codec/unicode.h"
#include "core/api/proto/armada/submit.pb.h"
#include "support.h"

namespace armada {
namespace {

namespace k8s = ::k8s::io::api::core::v1;
using ::k8s::io::apimachinery::pkg::apis::meta::v1::ObjectMeta;

// The message as JSON and then any warnings, a line each, or else the error.
template <typename Proto>
std::string Recode(std::string_view text, bool strict) {
  Diagnostics diagnostics("f", strict);
  const StatusOr<Proto> message = Decode<Proto>(text, diagnostics);
  if (!message.ok()) return Outcome(message);
  std::string result = ToJson(*message);
  for (const std::string& warning : diagnostics.Warnings()) result += "\n" + warning;
  return result;
}

struct CodecRow {
  const char* name;
  std::string (*recode)(std::string_view, bool);
  std::string text;
  std::string want;
  std::string want_if_strict;  // Empty if it is the same.
};

void PrintTo(const CodecRow& row, std::ostream* out) { *out << row.name; }

std::vector<CodecRow> CodecRows() {
  const auto job = Recode<api::Job>;
  const auto container = Recode<k8s::Container>;
  const auto pod = Recode<k8s::PodSpec>;
  const auto service = Recode<api::ServiceConfig>;
  return {
      {"AnyCase", job, "JOBSETID: a", R"({"jobSetId":"a"})"},
      {"SnakeCase", job, "job_set_id: a", R"({"jobSetId":"a"})",
       "f:1: job_set_id: Armada drops a key spelt this way; write 'jobSetId'"},
      {"BareScalarsAsText", container, "args: [007, 1.10, no]", R"({"args":["007","1.10","no"]})"},
      {"NullIsAbsent", pod, "{os: ~, containers: [~], overhead: {cpu: ~}}", "{}"},
      {"NullLabelIsEmpty", job, "labels: {b: , a: 1}", R"({"labels":{"a":"1","b":""}})"},
      {"NullArgumentKeepsItsPlace", container, "args: [~, a]",
       "{\"args\":[\"\",\"a\"]}\nf:1: args[0]: this item is null, and is read as empty text; write "
       "\"~\" in quotes"},
      {"QuotedNumber", job, "priority: '1.5'", R"({"priority":1.5})",
       "f:1: priority: Armada takes '1.5' in quotes for text; remove the quotes"},
      {"Yaml11Booleans", container, "{tty: yes, stdin: Off}", R"({"tty":true})"},
      {"IntegerForms", service, "ports: [0644, 0o17, 0x1F, 0b11, 1_000, 089, 3e1]",
       R"({"ports":[420,15,31,3,1000,89,30]})"},
      {"NegativeInteger", pod, "priority: -2147483648", R"({"priority":-2147483648})"},
      {"MeaningfulZeros", container,
       "{image: '', securityContext: {runAsUser: 0, privileged: false}}",
       R"({"securityContext":{"privileged":false,"runAsUser":0}})"},
      {"EnumByName", service, "type: Headless", R"({"type":1})"},
      {"EnumByNumber", service, "type: 1", R"({"type":1})"},
      {"Flattened", pod, "volumes: [{name: v, configMap: {name: c}, emptyDir: {}}]",
       R"({"volumes":[{"name":"v","emptyDir":{},"configMap":{"name":"c"}}]})"},
      {"Quantities", pod, "overhead: {a: 1e8, b: ' 2Gi ', c: 1_000}",
       R"({"overhead":{"a":"1e8","b":"2Gi","c":"1000"}})"},
      {"IntOrString", Recode<k8s::Probe>, "{httpGet: {port: 80}, tcpSocket: {port: '80'}}",
       R"({"httpGet":{"port":80},"tcpSocket":{"port":"80"}})"},
      {"Time", Recode<ObjectMeta>, "creationTimestamp: 2024-03-01T01:00:00+02:00",
       R"({"creationTimestamp":"2024-02-29T23:00:00Z"})"},
      {"TimestampAsText", job, "created: 1970-01-01T00:01:00.5Z",
       R"({"created":{"seconds":60,"nanos":500000000}})"},
      {"TimestampAsFields", job, "created: {seconds: 60}", R"({"created":{"seconds":60}})"},
      {"Bytes", job, "compressedQueueOwnershipUserGroups: /wA=",
       R"({"compressedQueueOwnershipUserGroups":"/wA="})"},
      {"ExtensionKey", job, "x-anything: [1]", "{}"},
      {"Misspelling", container, "comand: [a]",
       "{}\nf:1: comand: unknown key, ignored; did you mean 'command'?",
       "f:1: comand: unknown key; did you mean 'command'?"},
      {"RepeatInAnotherCase", container, "args: [a]\nArgs: [b]",
       "{\"args\":[\"b\"]}\nf:2: Args: this discards the value of 'args' on line 1; remove one",
       "f:2: Args: this discards the value of 'args' on line 1; remove one"},
      {"OutOfRange", service, "ports:\n- 1\n- -1",
       "f:3: ports[1]: '-1' is out of range; use a number from 0 to 4294967295"},
      {"FarOutOfRange", pod, "priority: 1e300",
       "f:1: priority: '1e300' is out of range; use a number from -2147483648 to 2147483647"},
      {"Unit", pod, "activeDeadlineSeconds: 30s",
       "f:1: activeDeadlineSeconds: expected a whole number, but found '30s'; write digits only, "
       "with no unit"},
      {"UnknownEnum", service, "type: ClusterIP",
       "f:1: type: 'ClusterIP' is not one of the choices; write NodePort or Headless"},
      {"ColonInArgument", container, "args:\n- echo done: ok",
       "f:2: args[0]: expected text, but found a map; put text that holds ': ' or begins with '{' "
       "in quotes"},
      {"EnvAsMap", container, "env: {A: b}",
       "f:1: env: expected a list, but found a map; write each variable as '- {name: NAME, value: "
       "VALUE}'"},
      {"NoSuchDay", job, "created: 2023-02-29T00:00:00Z",
       "f:1: created: expected a time, but found '2023-02-29T00:00:00Z'; write one such as "
       "2026-01-31T12:00:00Z"},
  };
}

class Decoding : public testing::TestWithParam<CodecRow> {};

TEST_P(Decoding, GivesTheMessageOrSaysWhyNot) {
  const CodecRow& row = GetParam();
  EXPECT_EQ(row.recode(row.text, false), row.want);
  EXPECT_EQ(row.recode(row.text, true), row.want_if_strict.empty() ? row.want : row.want_if_strict);
}

INSTANTIATE_TEST_SUITE_P(Codec, Decoding, testing::ValuesIn(CodecRows()), kRowName);

TEST(Schema, FlattensTheFieldsThatTheProtosMark) {
  const auto* pool = api::Job::descriptor()->file()->pool();
  int marked = 0;
  for (const char* stem : {"ingress", "meta", "pod", "service", "volumes"}) {
    const std::string path = fmt::format("core/api/proto/k8s/{}.proto", stem);
    const std::string source = SourceFile(path);
    const google::protobuf::FileDescriptor* file = pool->FindFileByName(path);
    ASSERT_NE(file, nullptr) << path;
    for (int m = 0; m < file->message_type_count(); ++m) {
      const google::protobuf::Descriptor& type = *file->message_type(m);
      const std::size_t start = source.find("message " + type.name() + " {");
      const std::string body = source.substr(start, source.find('}', start) - start);
      for (int f = 0; f < type.field_count(); ++f) {
        const auto& field = *type.field(f);
        const std::string mark =
            fmt::format(" {} = {};  // Flattened", field.name(), field.number());
        const bool is_marked = body.find(mark) != std::string::npos;
        EXPECT_EQ(IsFlattened(field), is_marked) << field.full_name();
        marked += is_marked ? 1 : 0;
      }
    }
  }
  EXPECT_GT(marked, 0);
}

TEST(ToYaml, WritesSortedBlocks) {
  const auto pod = Make<k8s::PodSpec>(
      R"({volumes: [{emptyDir: {}}], containers: [{name: "on", args: [-c, "a\nb\n", "1", ""]}]})");
  EXPECT_EQ(ToYaml(pod), R"(containers:
- args:
  - -c
  - |
    a
    b
  - "1"
  - ""
  name: "on"
volumes:
- emptyDir: {}
)");
  EXPECT_EQ(ToYaml(k8s::PodSpec()), "{}\n");
  EXPECT_EQ(ToYaml(Make<k8s::Container>("name: '-'")), "name: \"-\"\n");
}

TEST(JsonString, EscapesControlsAndReplacesStrayBytes) {
  EXPECT_EQ(JsonString("\"\\\n\x1b\xff é\xe2\x82"), R"("\"\\\n\u001b� é��")");
}

// Text made of the pieces that YAML gives a meaning to, and of any other characters.
std::string AwkwardText() {
  const std::vector<std::string> pieces = {" ",
                                           "\n",
                                           "\t",
                                           ": ",
                                           ":",
                                           " #",
                                           "-",
                                           "---",
                                           "...",
                                           "<<",
                                           "~",
                                           "null",
                                           "no",
                                           "1",
                                           "0x1",
                                           ".5",
                                           "'",
                                           "\"",
                                           "\\",
                                           "*",
                                           "&",
                                           "!",
                                           "|",
                                           "[",
                                           "{",
                                           "?",
                                           "a",
                                           "a",
                                           "\u0085",
                                           "\u2028",
                                           "\uFEFF",
                                           std::string(1, '\0'),
                                           std::string(1100, 'k')};
  std::string text;
  for (int i = *rc::gen::inRange(0, 6); i > 0; --i) {
    text += *rc::gen::elementOf(pieces);
    if (*rc::gen::inRange(0, 10) != 1) continue;
    const char32_t code = *rc::gen::resize(100, rc::gen::inRange(0U, 0x110000U));
    if (!IsHighSurrogate(code) && !IsLowSurrogate(code)) AppendUtf8(code, text);
  }
  return text;
}

TEST(Codec, WritesMapsInOrderOnTheWire) {
  api::Job job;
  std::string one_by_one;
  for (char key = 'a'; key <= 'z'; ++key) {
    api::Job single;
    for (api::Job* each : {&job, &single}) (*each->mutable_labels())[std::string(1, key)] = "value";
    one_by_one += single.SerializeAsString();
  }
  EXPECT_EQ(ToOrderedBytes(job), one_by_one);
  EXPECT_EQ(ToOrderedBytes(api::Job()), "");
}

TEST(Codec, ReadsBackWhatItWrites) {
  EXPECT_TRUE(rc::check([] {
    api::Job job;
    job.set_priority(*rc::gen::arbitrary<double>());
    job.mutable_created()->set_seconds(*rc::gen::arbitrary<std::int64_t>());
    job.mutable_pod_spec()->set_priority(*rc::gen::arbitrary<std::int32_t>());
    k8s::Container& container = *job.mutable_pod_spec()->add_containers();
    for (int i = 0; i < 10; ++i) {
      container.add_args(AwkwardText());
      (*job.mutable_labels())[AwkwardText()] = AwkwardText();
    }
    for (const std::string& text : {ToJson(job), ToYaml(job)}) {
      RC_LOG(text);
      Diagnostics diagnostics("f", /*strict=*/true);
      const StatusOr<api::Job> read = Decode<api::Job>(text, diagnostics);
      RC_ASSERT(Outcome(read) == "ok");
      RC_ASSERT(google::protobuf::util::MessageDifferencer::Equals(*read, job));
    }
  }));
}

}  // namespace
}  // namespace armada
