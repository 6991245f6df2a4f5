#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/simulator/chart.h"
#include "core/simulator/export.h"

namespace armada {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(Csv, NamesStayTextAndCpusAreWhole) {
  const std::vector<std::string> resources = {"cpu", "a,b"};
  const Sample::Figures figures{.running = 2, .actual_share = 0.25, .allocated = {1500, 7}};
  EXPECT_THAT(CsvHeader(resources), testing::EndsWith(",allocated_cpu,\"allocated_a,b\"\n"));
  EXPECT_EQ(CsvRow({1500ms, "=1+1", "say \"hi\"", figures}, resources),
            "1.5,'=1+1,\"say \"\"hi\"\"\",0,2,0,0,0,0.25,1.5,7\n");
}

TEST(Chart, DrawsStepsToScale) {
  Chart chart(10s);
  chart.Add({0s, "p", "<a&b>", {.capped_share = 0.5, .actual_share = 1}});
  chart.Add({50s, "p", "<a&b>", {}});
  const std::string svg = chart.Svg(100s);
  EXPECT_THAT(svg, HasSubstr("&#60;a&#38;b&#62; in pool p"));
  EXPECT_THAT(svg, HasSubstr(R"(class="actual" d="M0 90H0.0V0.0H435.0V90.0H870V90Z")"));
  EXPECT_THAT(svg, HasSubstr(R"(class="fair" d="M0 90H0.0V45.0H435.0V90.0H870")"));
}

TEST(Chart, ALongRunIsAveraged) {
  Chart chart(1s);
  for (int second = 0; second < 102'400; ++second) {
    chart.Add({1s * second, "p", "a", {.actual_share = second % 2 == 0 ? 1.0 : 0.5}});
  }
  EXPECT_THAT(chart.Svg(102'400s), HasSubstr(R"(class="actual" d="M0 90H0.0V22.5H870V90Z")"));
}

TEST(Chart, SaysWhenQueuesAreLeftOut) {
  Chart chart(1s);
  for (int i = 1; i <= 41; ++i) {
    chart.Add({0s, "p", fmt::format("q{}.", i), {.actual_share = i / 1000.0}});
  }
  const std::string svg = chart.Svg(1s);
  EXPECT_THAT(svg, HasSubstr("the largest 40 of 41"));
  EXPECT_THAT(svg, testing::Not(HasSubstr("q1.")));
}

}  // namespace
}  // namespace armada
