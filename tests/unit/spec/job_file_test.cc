#include "core/spec/job_file.h"

#include <vector>

#include "core/api/codec/encode.h"
#include "core/spec/limits.h"
#include "support.h"

namespace armada {
namespace {

using testing::ContainsRegex;

constexpr std::string_view kHead = "queue: q\njobSetId: s\n";
constexpr std::string_view kPod = "podSpec: {containers: [{}]}";

StatusOr<JobFile> Read(std::string text, Strictness strictness = Strictness::kLenient) {
  return JobFile::Read(std::move(text), "f", strictness);
}

// A line for each document, as "<queue>/<job set>: <jobs>", and for each warning, or else the
// error.
std::string Summary(std::string text, Strictness strictness = Strictness::kLenient) {
  StatusOr<JobFile> file = Read(std::move(text), strictness);
  if (!file.ok()) return Outcome(file);
  std::string summary;
  for (const api::JobSubmitRequest& request : file->requests()) {
    summary += fmt::format("{}/{}: {}\n", request.queue(), request.job_set_id(),
                           request.job_request_items_size());
  }
  for (const std::string& warning : file->warnings()) summary += warning + "\n";
  return summary;
}

std::string Sample(const std::string& stem) { return SourceFile("tests/inputs/" + stem + ".yaml"); }

struct FileRow {
  const char* name;
  std::string text;
  std::string want;  // A regular expression for the start of the summary.
};

void PrintTo(const FileRow& row, std::ostream* out) { *out << row.name; }

std::vector<FileRow> FileRows() {
  const std::string head(kHead);
  const std::string job = fmt::format("- {}\n", kPod);
  const std::string file = head + "jobs:\n" + job;
  const std::string json =
      R"({"queue":"q","jobSetId":"s","jobs":[{"podSpec":{"containers":[{}]}}]})";
  const auto with = [](std::string_view keys) { return fmt::format("- {{{}, {}}}\n", keys, kPod); };
  const auto member = [&](int size) {
    return with(fmt::format(
        "annotations: {{armadaproject.io/gangId: g, armadaproject.io/gangCardinality: {}}}", size));
  };
  std::string many_slips = file;
  for (int i = 0; i < 100; ++i) many_slips += fmt::format("slip{}: 1\n", i);
  return {
      {"JobsFirst", "jobs:\n" + job + head, "q/s: 1\n$"},
      {"AnchorInEarlierJob", head + "jobs:\n- &j {podSpec: {containers: [{}]}}\n- *j\n- {<<: *j}",
       "q/s: 3\n$"},
      {"JobsByAlias", head + "x-all: &all\n" + job + job + "jobs: *all", "q/s: 2\n$"},
      {"JobsByMerge", head + "<<:\n  jobs:\n  " + job, "q/s: 1\n$"},
      {"MarkBeforeLaterDocument", file + "\uFEFF---\n" + file, "q/s: 1\nq/s: 1\n$"},
      {"JsonObjectsInARow", json + json + "\uFEFF" + json, "(q/s: 1\n){3}$"},
      {"RunnableJobFile", "#!/bin/false\n" + file, "q/s: 1\n$"},
      {"NoNames", "jobs:\n" + job,
       "default/default: 1\nf:1: jobSetId: .*'default'.*\nf:1: queue: .*'default'"},
      {"FilesJoinedWithoutMarker", file + job + file,
       "q/s: 1\n.*f:8: 'jobs' is written again.*line 3.*'---'"},
      {"JobsInTwoCases", file + job + "Jobs:\n" + job,
       "q/s: 1\nf:3: jobs: only the jobs at line 6"},
      {"KeyBelongsInJob", file + "namespace: n", "q/s: 1\nf:5: namespace: .*belongs in a job"},
      {"KeyBelongsAtTop", file + with("queue: r"), "q/s: 2\nf:5: jobs.1..queue: .*top of the file"},
      {"KeyBelongsInContainer", file + with("image: i"), "q/s: 2\nf:5: .*inside a container"},
      {"WarningsFold", file + Repeat(with("prority: 1"), 1001),
       "q/s: 1002\nf:5: [^\n]*'priority'. .and 1,000 more like it.\n$"},
      {"WarningsAreFew", many_slips, "q/s: 1\n([^\n]*\n){20}f:25: further warnings.*80 in all.\n$"},
      {"ClientIdRepeats", file + with("clientId: a") + "---\n" + file + with("clientId: a"),
       "q/s: 2\nq/s: 2\nf:11: jobs.1..clientId: 'a' is also on line 5.*both will run"},
      {"ClientIdInTwoQueues",
       file + with("clientId: a") + "---\nqueue: r\njobSetId: s\njobs:\n" + with("clientId: a"),
       "q/s: 2\nr/s: 1\n$"},

      {"Empty", "# nothing\n---\n", "f:1: the file is empty"},
      {"EmptyMap", "{}", "f:1: jobs: there are none"},
      {"EmptyJobs", head + "jobs: []", "f:3: jobs: the list is empty"},
      {"NullJobs", head + "jobs:", "f:3: jobs: the list is empty"},
      {"LastJobsEmpty", file + "jobs: []", "f:5: jobs: the list is empty"},
      {"NullJob", file + "-\n", "f:5: jobs.1..podSpec: the job has no pod"},
      {"JobWithoutDash", head + "jobs:\n  " + std::string(kPod), "f:3: jobs: expected a list"},
      {"MisspeltJobs", head + "job:\n" + job, "f:3: job: .*did you mean 'jobs'"},
      {"BadQueue", "jobs:\n" + job + R"(queue: "a\nb")", "f:3: queue: .*control character"},
      {"BadSecondDocument", file + "---\n" + file + with("priority: x"),
       "f:10: jobs.1..priority: "},
      {"GangDisagrees", file + member(2) + "---\n" + file + member(3),
       "f:11: jobs.1..annotations.*gangCardinality: "},
      {"List", job, "f:1: this is a list"},
      {"CommentBeforeJson", "// jobs\n{\n  \"queue\":\"q\"}", "f:1: .*JSON has no comments"},
      {"NoBreakSpaces", "queue:\u00A0q", "f:1: .*no-break spaces"},
      {"Queue", "apiVersion: armadaproject.io/v1beta1\nkind: Queue\nname: a",
       "f:1: .*queue file.*`armadactl create -f`"},
      {"RetryPolicy", "kind: RetryPolicy", "f:1: this is a retry policy"},
      {"LoadTest", "submissions: []", "f:1: this is a load-test file"},
      {"Testsuite", file + "---\nexpectedEvents: []", "f:6: .*testsuite"},
      {"TestsuiteWithoutJobs", "queue: q\n---\nqueueConfig: {}", "f:3: .*testsuite"},
      {"Pod", "apiVersion: v1\nkind: Pod", "f:1: .*Kubernetes Pod.*its spec under"},
      {"KubernetesJob", "kind: Job", "f:1: .*its spec.template.spec under"},
      {"Script", "#!/bin/sh\necho a: b: c", "f:1: this is a script.*`armadactl submit -- ./f`"},
      {"Program", "\177ELF\2\1", "f:1: this is a program"},

      {"TooManyJobs",
       head + "jobs:\n- podSpec: &p {containers: [{}]}\n" +
           Repeat("- podSpec: *p\n", kMaxJobsPerSubmit),
       "f:250004: .*limit of 250,000 jobs"},
      {"AliasesAcrossJobs",
       head + "x-a: &a [" + Repeat("a,", 100'000) + "]\njobs:\n" +
           Repeat("- podSpec: {containers: [{args: *a}]}\n", 1000),
       "f:324: aliases expand"},
      {"JobTooLarge",
       head + "jobs:\n" + with("labels: {a: " + std::string(kMaxJobBytes, 'x') + "}"),
       "f:4: .*limit of 2Mi"},
      {"SubmitTooLarge",
       head + "x-a: &a " + std::string(2'000'000, 'x') + "\njobs:\n" +
           Repeat("- podSpec: {containers: [{args: [*a]}]}\n", 200),
       "f:139: .*limit of 256Mi for one submit"},
  };
}

class Reading : public testing::TestWithParam<FileRow> {};
TEST_P(Reading, GivesJobsOrSaysWhyNot) {
  EXPECT_THAT(Summary(GetParam().text), ContainsRegex("^" + GetParam().want));
}
INSTANTIATE_TEST_SUITE_P(JobFile, Reading, testing::ValuesIn(FileRows()), kRowName);

TEST(JobFile, StrictRefusesWhatIsOtherwiseAWarning) {
  const std::string jobs =
      "jobs: [{namespace: n, podSpec: {containers: [{resources: {requests: &r {cpu: 1}, limits: "
      "*r}}]}}]\n";
  const auto strict = [&](const std::string& rest) {
    return Summary(jobs + rest, Strictness::kStrict);
  };
  EXPECT_EQ(strict("queue: q\njobSetId: s\nx-note: a"), "q/s: 1\n");
  EXPECT_THAT(strict("jobSetId: s"), StartsWith("f:1: queue: none is given"));
  EXPECT_THAT(strict("queue: q"), StartsWith("f:1: jobSetId: none is given"));
  EXPECT_THAT(strict("queue: q\nqueue: q\njobSetId: s"),
              StartsWith("f:3: 'queue' is written again"));
  EXPECT_THAT(Summary(Sample("misplaced-key"), Strictness::kStrict),
              StartsWith("f:4: jobs[0].priorityClassName: unknown key;"));
}

TEST(JobFile, TakesTheMostJobsThatShareOnePod) {
  EXPECT_EQ(Summary(std::string(kHead) +
                    "x-pod: &p {containers: [{name: a, command: [sleep, 1]}]}\njobs:\n" +
                    Repeat("- podSpec: *p\n", kMaxJobsPerSubmit)),
            "q/s: 250000\n");
}

TEST(JobFile, DescribesALaterProblemAtItsLine) {
  StatusOr<JobFile> file = Read(R"(queue: q
jobSetId: s
jobs:
- podSpec: {containers: [{}]}
---
x-jobs: &jobs
- podSpec: {containers: [{}]}
- annotations:
    a: 1
    a.b/c: 2
  pod_specs:
  - Containers:
    -
    - name: a
      resources:
        limits:
          nvidia.com/gpu: 1
jobs: *jobs
jobSetId: s
queue: q
)");
  ASSERT_EQ(Outcome(file), "ok");
  file->requests().clear();
  const auto describe = [&](std::size_t job, const char* field) {
    return file->Describe(job, {field, "no"});
  };

  EXPECT_EQ(describe(0, "podSpec.containers[0]"), "f:4: jobs[0].podSpec.containers[0]: no");
  EXPECT_EQ(describe(1, ""), "f:7: jobs[0]: no");
  EXPECT_EQ(describe(2, "annotations.a.b/c"), "f:10: jobs[1].annotations.a.b/c: no");
  EXPECT_EQ(describe(2, "podSpec.containers[0].resources.limits.nvidia.com/gpu"),
            "f:17: jobs[1].podSpecs[0].containers[0].resources.limits.nvidia.com/gpu: no");
  EXPECT_THAT(describe(2, "podSpec.containers[0].resources.requests.cpu"), StartsWith("f:15: "));
  EXPECT_THAT(describe(2, "podSpec.containers[7].name"), StartsWith("f:12: "));
  EXPECT_EQ(describe(2, "namespace"), "f:8: jobs[1].namespace: no");
  EXPECT_EQ(describe(2, "queue"), "f:20: queue: no");
  EXPECT_EQ(describe(3, "priority"), "f:1: priority: no");
}

// The samples in tests/inputs, saved in each way that editors save them.

// Only for text below U+0800.
std::string Utf16(std::string_view text, bool big_endian) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned code = static_cast<unsigned char>(text[i]);
    if (code >= 0x80) code = ((code & 0x1FU) << 6U) | (static_cast<unsigned>(text[++i]) & 0x3FU);
    bytes += static_cast<char>(big_endian ? code >> 8U : code);
    bytes += static_cast<char>(big_endian ? code : code >> 8U);
  }
  return bytes;
}

std::string Crlf(std::string_view text) {
  std::string out;
  for (const char c : text) out += c == '\n' ? "\r\n" : std::string(1, c);
  return out;
}

struct Saving {
  const char* name;
  std::string (*save)(const std::string&);
};

void PrintTo(const Saving& saving, std::ostream* out) { *out << saving.name; }

std::vector<Saving> Savings() {
  return {
      {"Lf", [](const std::string& text) { return text; }},
      {"Crlf", [](const std::string& text) { return Crlf(text); }},
      {"Mark", [](const std::string& text) { return "\uFEFF" + text; }},
      {"Utf16Little",
       [](const std::string& text) { return "\xFF\xFE" + Utf16(Crlf(text), false); }},
      {"Utf16Big", [](const std::string& text) { return "\xFE\xFF" + Utf16(text, true); }},
      {"Utf16LittleUnmarked", [](const std::string& text) { return Utf16(text, false); }},
      {"Utf16BigUnmarked", [](const std::string& text) { return Utf16(text, true); }},
  };
}

class Samples : public testing::TestWithParam<Saving> {
 protected:
  static std::string Saved(const std::string& stem) { return GetParam().save(Sample(stem)); }

  static std::string JobAsJson(const std::string& stem, int index) {
    StatusOr<JobFile> file = Read(Saved(stem));
    return file.ok() ? ToJson(file->requests()[0].job_request_items(index)) : Outcome(file);
  }
};

TEST_P(Samples, GiveTheirJobsAndMessages) {
  EXPECT_EQ(Summary(Saved("anchors")), "inputs/anchors: 2\n");
  EXPECT_EQ(Summary(Saved("bare-scalars")), "inputs/20261225: 1\n");
  EXPECT_EQ(Summary(Saved("expansion")), "inputs/expansion: 1\n");
  EXPECT_EQ(Summary(Saved("short-gang")), "inputs/short-gang: 1\n");
  EXPECT_EQ(Summary(Saved("two-documents")), "inputs/first: 1\ninputs/second: 1\n");
  EXPECT_EQ(Summary(Saved("misplaced-key")),
            "inputs/misplaced: 1\n"
            "f:4: jobs[0].priorityClassName: unknown key, ignored; it belongs inside podSpec\n");
  EXPECT_EQ(Summary(Saved("bad-quantity")),
            "f:13: jobs[1].podSpec.containers[0].resources.requests.memory: '2GB' is not a "
            "quantity; write 2G (powers of 1000) or 2Gi (powers of 1024)");
}

TEST_P(Samples, KeepTheirValues) {
  EXPECT_EQ(JobAsJson("anchors", 1), ToJson(Make<api::JobSubmitRequestItem>(R"(
podSpecs:
- containers:
  - name: second
    image: alpine:latest
    command: [sh, -c]
    args: [echo two]
    resources: {requests: {cpu: 0.2, memory: 64Mi}, limits: {cpu: 0.2, memory: 64Mi}}
)")));
  EXPECT_THAT(JobAsJson("bare-scalars", 0), HasSubstr(R"("args":["echo","42","007","no"])"));
  EXPECT_THAT(JobAsJson("bare-scalars", 0), HasSubstr(R"("clientId":"4711")"));
  EXPECT_THAT(JobAsJson("expansion", 0), HasSubstr(R"("value":"wörld")"));
  EXPECT_THAT(JobAsJson("expansion", 0), HasSubstr(R"($(echo sub)\n"])"));
}

INSTANTIATE_TEST_SUITE_P(JobFile, Samples, testing::ValuesIn(Savings()), kRowName);

}  // namespace
}  // namespace armada
