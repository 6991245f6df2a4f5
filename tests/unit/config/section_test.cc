#include "core/config/section.h"

#include <array>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace armada {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct File {
  explicit File(std::string_view text, bool strict = true)
      : node(ParseYaml(text, "f.yaml").value()), diagnostics("f.yaml", strict) {}

  Setting root() { return reader.Root(*node); }
  std::string error() const { return std::string(Message(reader.status())); }

  YamlNode::Ptr node;
  Diagnostics diagnostics;
  ConfigReader reader{diagnostics};
};

TEST(Section, ReadsEachType) {
  File file("{text: 007, flag: yes, count: '1_000', part: 2.5e-1, wait: 1m30s, cpu: 1.5, how: in}");

  const Section map = file.root().Map({"text", "flag", "count", "part", "wait", "cpu", "how"});

  EXPECT_EQ(map["text"].Text(), "007");
  EXPECT_TRUE(map["flag"].Bool());
  EXPECT_EQ(map["count"].Integer(), 1000);
  EXPECT_EQ(map["part"].Number(), 0.25);
  EXPECT_EQ(map["wait"].Period(), std::chrono::seconds(90));
  EXPECT_EQ(map["cpu"].Quantity("cpu"), 1500);
  EXPECT_EQ(map["how"].Choice({"In", "NotIn"}), "In");
  EXPECT_EQ(file.error(), "");
}

TEST(Section, InfinityHasSeveralSpellings) {
  File file("['+inf', +Inf, .inf, inf]");

  const std::vector<Setting> items = file.root().Items();

  ASSERT_EQ(items.size(), 4);
  for (const Setting& item : items) EXPECT_EQ(item.Number(), Setting::kInfinity) << item.path();
}

TEST(Section, NullIsAbsentAndGivesTheFallback) {
  File file("count:\ninner: ~\n");

  const Section map = file.root().Map({"count", "inner", "list"});

  EXPECT_EQ(map["count"].Integer(7), 7);
  EXPECT_EQ(map["inner"].Map({"name"})["name"].Name("none"), "none");
  EXPECT_THAT(map["list"].Items(), IsEmpty());
  EXPECT_EQ(file.error(), "");
}

TEST(Section, KeysMayBeInAnyCaseAndAnchorsMayLiveUnderX) {
  File file("x-base: &base {JobSet: a, max_count: 1}\n<<: *base\nmax_count: 2\n");

  const Section map = file.root().Map({"jobSet", "maxCount"});

  EXPECT_EQ(map["jobSet"].Text(), "a");
  EXPECT_EQ(map["maxCount"].Integer(), 2);
  EXPECT_EQ(file.error(), "");
}

TEST(Section, AnUnknownKeyIsOnlyAWarningWhenLenient) {
  File file("name: a\ncuont: 1\n", /*strict=*/false);

  file.root().Map({"name", "count"});

  EXPECT_EQ(file.error(), "");
  EXPECT_THAT(file.diagnostics.Warnings(),
              ElementsAre("f.yaml:2: cuont: unknown key; did you mean 'count'?"));
}

TEST(Section, IgnoredKeysShareOneWarningEvenWhenStrict) {
  constexpr std::array<std::string_view, 2> kIgnored = {"old", "older"};
  File file("name: a\nold: 1\nolder: {b: c}\n");

  file.root().Map({"name"}, kIgnored);

  EXPECT_EQ(file.error(), "");
  EXPECT_THAT(file.diagnostics.Warnings(),
              ElementsAre("f.yaml:2: Armada's keys have no effect here: old, older"));
}

TEST(Section, AliasesCannotMakeTheReadingEndless) {
  File file("shared");
  YamlNode vast{.kind = YamlNode::Kind::kList};
  vast.items.assign(5'000'001, file.node);

  EXPECT_THAT(file.reader.Root(vast).Items(), IsEmpty());
  EXPECT_THAT(file.error(), HasSubstr("more than 5,000,000 values"));
}

struct FaultCase {
  std::string name;
  std::string text;
  std::string want;
};

std::vector<FaultCase> FaultCases() {
  return {
      {"SlipIsNamedBeforeTheKeyThatItLeavesMissing", "jobs:\n- nmae: a\n",
       "f.yaml:2: jobs[0].nmae: unknown key; did you mean 'name'?"},
      {"StrangeKeyListsTheKnownOnes", "jobs:\n- zzzzzzzz: a\n",
       "f.yaml:2: jobs[0].zzzzzzzz: unknown key; use one of name, count, part, flag"},
      {"MissingKey", "jobs:\n- name: a\n- count: 1\n",
       "f.yaml:3: jobs[1]: 'name' is missing; add it"},
      {"KeyTwice", "jobs:\n- name: a\n  Name: b\n",
       "f.yaml:3: jobs[0].Name: the key is given twice; keep one"},
      {"MapForList", "jobs: {name: a}\n", "f.yaml:1: jobs: found a map; write a list"},
      {"ScalarForMap", "jobs: [a]\n", "f.yaml:1: jobs[0]: found 'a'; write a map"},
      {"EmptyItem", "jobs: [~]\n", "f.yaml:1: jobs[0]: the item is empty; fill it in or remove it"},
      {"EmptyName", "jobs: [{name: ''}]\n",
       "f.yaml:1: jobs[0].name: '' is not a name; write 1 to 253 printable characters"},
      {"OutOfRange", "jobs:\n- name: a\n  count: 10\n",
       "f.yaml:3: jobs[0].count: found '10'; write a whole number from 1 to 9"},
      {"NotANumber", "jobs: [{name: a, part: .nan}]\n",
       "f.yaml:1: jobs[0].part: found '.nan'; write a number, 0 or more"},
      {"FirstFaultIsKept", "jobs:\n- {name: a, flag: maybe}\n- {}\n",
       "f.yaml:2: jobs[0].flag: found 'maybe'; write true or false"},
  };
}

class Fault : public testing::TestWithParam<FaultCase> {};

TEST_P(Fault, NamesLinePathAndFix) {
  File file(GetParam().text);

  for (const Setting& item : file.root().Map({"jobs"})["jobs"].Items()) {
    const Section job = item.Map({"name", "count", "part", "flag"});
    job.Required("name").Name();
    job["count"].Integer(1, 1, 9);
    job["part"].Number();
    job["flag"].Bool();
  }

  EXPECT_TRUE(absl::IsInvalidArgument(file.reader.status()));
  EXPECT_EQ(file.error(), GetParam().want);
}

INSTANTIATE_TEST_SUITE_P(Section, Fault, testing::ValuesIn(FaultCases()),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace armada
