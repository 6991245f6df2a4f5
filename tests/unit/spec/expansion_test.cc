#include "core/spec/expansion.h"

#include <utility>
#include <vector>

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace armada {
namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;

TEST(ExpandReferences, FollowsKubernetes) {
  const VariableLookup lookup = [](std::string_view name) -> std::optional<std::string> {
    if (name == "A") return "one";
    if (name == "B") return "$(A)";
    return std::nullopt;
  };
  const Rows rows = {
      {"x$(A)y$(A)", "xoneyone"},
      {"$(B)", "$(A)"},
      {"$(C)", "$(C)"},
      {"$$(A)", "$(A)"},
      {"$$$(A)", "$one"},
      {"$A ${A} $", "$A ${A} $"},
      {"$(A", "$(A"},
      {"$(A $$", "$(A $"},
      {"$(echo $$)", "$(echo $$)"},
      {"$(x $(A))", "$(x $(A))"},
      {"$(( 6 * 7 ))", "$(( 6 * 7 ))"},
      {"$()", "$()"},
  };
  for (const auto& [text, want] : rows) EXPECT_EQ(ExpandReferences(text, lookup), want);
}

TEST(EscapeReferences, ChangesOnlyWhatWouldExpand) {
  const Rows rows = {
      {"$HOME ${x} 5$", "$HOME ${x} 5$"}, {"$(date)", "$$(date)"}, {"$$", "$$$"}, {") $(", ") $("}};
  for (const auto& [text, want] : rows) EXPECT_EQ(EscapeReferences(text), want);
}

TEST(EscapeReferences, IsUndoneByExpansion) {
  EXPECT_TRUE(rc::check([] {
    const auto text =
        *rc::gen::container<std::string>(rc::gen::element('$', '(', ')', 'A', '\xff'));
    RC_ASSERT(ExpandReferences(EscapeReferences(text), [](auto) { return "wrong"; }) == text);
  }));
}

}  // namespace
}  // namespace armada
