#include "core/api/codec/yaml.h"

#include <vector>

#include "core/api/codec/emit.h"
#include "core/api/codec/yaml_reader.h"
#include "support.h"

namespace armada {
namespace {

using namespace std::string_literals;

struct YamlRow {
  const char* name;
  std::string text;
  std::string want;
};

void PrintTo(const YamlRow& row, std::ostream* out) { *out << row.name; }

// The tree in JSON's syntax, with quotes only on the scalars that had them, or else the error.
std::string ReadYaml(std::string_view text) {
  const StatusOr<YamlNode::Ptr> node = ParseYaml(text, "f");
  return node.ok() ? EmitJson(**node) : Outcome(node);
}

std::vector<YamlRow> GoodTexts() {
  const std::string long_key(2000, 'k');
  return {
      {"Empty", "# nothing\n", "null"},
      {"Nulls", "[~, null, 'null', {a: }]", R"([null,null,"null",{"a":null}])"},
      {"ScalarsKeepTheirText", "- 007\n- 1.10\n- no", "[007,1.10,no]"},
      {"Alias", "a: &x [1]\nb: *x", R"({"a":[1],"b":[1]})"},
      {"LatestAnchorCounts", "[&x 1, &x 2, *x]", "[1,2,2]"},
      {"OwnKeyBeatsMerge", "{a: 1, <<: {a: 2, b: 3}}", R"({"b":3,"a":1})"},
      {"EarlierMergeWins", "<<: [{a: 1}, {a: 2, b: 3}]", R"({"a":1,"b":3})"},
      {"MergeOfAMerge", "<<: {<<: {a: 1}, b: 2}", R"({"a":1,"b":2})"},
      {"QuotedMergeIsAKey", "'<<': 1", R"({"<<":1})"},
      {"Tags", "[!!str 1, !!int '2', !!binary aGk=]", R"(["1",2,"hi"])"},
      {"EmptyDocumentsAround", "---\n---\na: 1\n---\n", R"({"a":1})"},
      {"CrlfInBlock", "a: |\r\n  x\r\n  y\r\n", R"({"a":"x\ny\n"})"},
      {"Utf16Surrogates", "\xFF\xFE\x3D\xD8\x00\xDE"s, "😀"},
      {"JsonTabs", "\t{\n\t\"a\"\t:\t1\n}\n\t", R"({"a":1})"},
      {"JsonEscapes", R"(["\/\ud83d\ude00\u00e9\ud83d\b"])", R"(["/😀é�\u0008"])"},
      {"JsonLongKey", "{\"" + long_key + "\":1}", "{\"" + long_key + "\":1}"},
      {"JsonColonOnNextLine", "{\"a\"\n:-1.5e3}", R"({"a":-1.5e3})"},
      {"JsonTrailingComma", R"({"a":[1,],})", R"({"a":[1]})"},
      {"FlowYamlThatBeginsAsJson", R"({"a": b, c: 'd'})", R"({"a":b,"c":"d"})"},
      {"AtTheDepthLimit", Repeat("- ", kMaxYamlDepth - 1) + "x",
       Repeat("[", kMaxYamlDepth - 1) + "x" + Repeat("]", kMaxYamlDepth - 1)},
  };
}

class GoodYaml : public testing::TestWithParam<YamlRow> {};
TEST_P(GoodYaml, IsRead) { EXPECT_EQ(ReadYaml(GetParam().text), GetParam().want); }
INSTANTIATE_TEST_SUITE_P(Yaml, GoodYaml, testing::ValuesIn(GoodTexts()), kRowName);

// Twelve levels, each of which uses the one before ten times, in the form `level`.
std::string Bomb(std::string_view level) {
  std::string text = "a0: &a0 {k: v}\n";
  for (int i = 1; i <= 12; ++i) {
    std::string uses;
    for (int j = 0; j < 10; ++j) uses += fmt::format(fmt::runtime(level), i - 1, j);
    text += fmt::format("a{0}: &a{0} {{{1}}}\n", i, uses);
  }
  return text;
}

// `want` is a regular expression.
std::vector<YamlRow> BadTexts() {
  return {
      {"Tab", "a:\n\tb: 1", "f:2: .*tabs; use spaces"},
      {"ColonInValue", "a: 1\nb: echo done: ok", "f:2: .*put the value in quotes"},
      {"OverIndented", "a: 1\n  b: 2", "f:2: .*line it up"},
      {"UnderIndented", "a:\n    b: 1\n  c: 2", "f:3: .*indentation"},
      {"MissingColon", "a: 1\nb\n\nc: 2", "f:2: .*add the colon"},
      {"OpenQuote", "a: 1\nb: \"x\nc: 2\n", "f:2: .*never closes"},
      {"OpenBracket", "a: [1, 2\n", "f:1: .*bracket on line 1"},
      {"Backslash", R"(a: "C:\dir")", "f:1: .*single quotes"},
      {"ReservedStart", "a: @file", "f:1: .*must be in quotes"},
      {"TemplateValue", "a: 1\nb: {{ .Values.b }}", "f:2: .*template"},
      {"TemplateStatement", "{% for x in y %}\na: 1", "f:1: .*template"},
      {"Conflict", "a: 1\n<<<<<<< HEAD\nb: 2", "f:2: .*merge conflict"},
      {"NoBreakSpace", "a:\u00A01\nb: 2", "f:1: .*no-break spaces"},
      {"ControlCharacter", "a: 1\nb: \x1b", "f:2: .*control character"},
      {"Latin1", "a: 1\nb: w\xF6rld", "f:2: .*not UTF-8"},
      {"Binary", "PK\3\4\0\0"s, "f:1: .*binary"},
      {"Utf32", "\xFF\xFE\0\0a\0\0\0"s, "f:1: .*UTF-32"},
      {"HalfAUtf16Unit", "a\0:"s, "f:1: .*UTF-16"},
      {"UnknownAlias", "a: *b", "f:1: .*refers to no anchor"},
      {"AliasOfItself", "a: &a [*a]", "f:1: .*refers to no anchor"},
      {"MergeOfText", "<<: base", "f:1: .*merges only maps"},
      {"UnknownTag", "a: !include b", "f:1: .*YAML tag"},
      {"RepeatedKey", "a: 1\nb: 2\na: 3", "f:3: 'a' is written again.*line 1"},
      {"SecondDocument", "a: 1\n---\nb: 2", "f:3: .*second document"},
      {"JsonMissingComma", "{\n\"a\": \"x\"\n\"b\": 2}", "f:3: .*column 1.*expected ',' or '}'"},
      {"JsonCutShort", R"({"a": [1)", "f:1: .*ends too soon"},
      {"JsonComment", "[\"a\", // why\n\"b\"]", "f:1: JSON has no comments"},
      {"DeepYaml", "a: " + Repeat("[", 100'000), "f:1: .*limit of 100 levels"},
      {"DeepJson", Repeat("[", 100'000), "f:1: .*limit of 100 levels"},
      {"DeepByAlias",
       "a: &a " + Repeat("[", 60) + Repeat("]", 60) + "\nb: " + Repeat("[", 60) + "*a" +
           Repeat("]", 60),
       "f:2: .*limit of 100 levels"},
      {"BillionLaughs", Bomb("k{1}: *a{0},"), "f:7: aliases expand"},
      {"MergeBomb", Bomb("k{1}: {{<<: [*a{0}, *a{0}]}},"), "f:7: aliases expand"},
      {"LargeScalarAliased",
       "a: &a " + std::string(100'000, 'x') + "\nb: [" + Repeat("*a,", 1000) + "]",
       "f:2: aliases expand"},
      {"FarIntoALargeFile", Repeat("- " + std::string(100, 'x') + "\n", 20'000) + "- @",
       "f:20001: .*must be in quotes"},
  };
}

class BadYaml : public testing::TestWithParam<YamlRow> {};
TEST_P(BadYaml, NamesLineAndCause) {
  EXPECT_THAT(ReadYaml(GetParam().text), testing::ContainsRegex("^" + GetParam().want));
}
INSTANTIATE_TEST_SUITE_P(Yaml, BadYaml, testing::ValuesIn(BadTexts()), kRowName);

TEST(YamlNode, FindsAKeyInAnyCaseButPrefersItsOwn) {
  const YamlNode::Ptr node = *ParseYaml("dev: 1\nDEV: 2\nProd: 3", "f");
  EXPECT_EQ(node->Find("dev")->text, "1");
  EXPECT_EQ(node->Find("prod")->line, 3);
  EXPECT_EQ(node->Find("test"), nullptr);
}

TEST(YamlReader, StreamsALargeListInOrderAndKeepsNone) {
  constexpr std::size_t kItems = 20'000;
  std::string text = "other: [1]\nrows:\n";
  for (std::size_t i = 0; i < kItems; ++i) text += fmt::format("- {:0100}\n", i);
  std::size_t in_order = 0;
  std::weak_ptr<const YamlNode> previous;
  const ListStream stream{"rows", [&](const auto&, std::size_t index, const YamlNode::Ptr& item) {
                            if (previous.expired() && item->text == fmt::format("{:0100}", index))
                              ++in_order;
                            previous = item;
                            return OkStatus();
                          }};
  Diagnostics diagnostics("f", /*strict=*/true);
  YamlReader reader(text, diagnostics);

  EXPECT_EQ(EmitJson(**reader.NextDocument(&stream)), R"({"other":[1],"rows":[]})");
  EXPECT_EQ(in_order, kItems);
  EXPECT_EQ(*reader.NextDocument(), nullptr);
}

}  // namespace
}  // namespace armada
