#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/api/codec/json.h"
#include "daemon/kubernetes/cluster/log_cursor.h"
#include "daemon/kubernetes/cluster/node_forms.h"
#include "daemon/kubernetes/cluster/pod_source.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

template <typename Proto>
Proto FromJson(std::string json) {
  Proto proto;
  Diagnostics diagnostics("test", /*strict=*/true);
  EXPECT_EQ(DecodeJson(std::move(json), proto, diagnostics), OkStatus());
  return proto;
}

std::string Cpu(int cpus, std::string_view more = "") {
  return fmt::format(R"({{"name": "c", "resources": {{"requests": {{"cpu": "{}"}}}}{}}})", cpus,
                     more);
}

TEST(PodLoad, FollowsKubernetesRule) {
  const std::string sidecar = Cpu(2, R"(, "restartPolicy": "Always")");
  struct Case {
    std::string inits;
    std::string more;
    std::int64_t want_cpus;
  };
  const std::vector<Case> cases = {
      {"", "", 3},
      {Cpu(5) + "," + Cpu(4), "", 5},
      {sidecar, "", 5},
      {sidecar + "," + Cpu(5), "", 7},
      {Cpu(6) + "," + sidecar, "", 6},
      {Cpu(5), R"(, "overhead": {"cpu": "1"})", 6},
      {"", R"(, "resources": {"requests": {"cpu": "8"}})", 8},
  };
  for (const Case& each : cases) {
    const auto pod = FromJson<k8s::Pod>(
        fmt::format(R"({{"spec": {{"containers": [{}, {}], "initContainers": [{}]{}}}}})", Cpu(1),
                    Cpu(2), each.inits, each.more));
    EXPECT_THAT(LoadOf(pod), ElementsAre(Pair("cpu", each.want_cpus * 1000), Pair("pods", 1)))
        << each.inits << each.more;
  }
}

TEST(PodLoad, APodThatShrinksHoldsWhatItStillHas) {
  const auto pod = FromJson<k8s::Pod>(fmt::format(
      R"({{"spec": {{"containers": [{}]}}, "status": {{"containerStatuses":
           [{{"name": "c", "allocatedResources": {{"cpu": "4", "memory": "99E"}}}}]}}}})",
      Cpu(1)));
  EXPECT_THAT(LoadOf(pod),
              ElementsAre(Pair("cpu", 4000), Pair("memory", INT64_MAX), Pair("pods", 1)));
}

std::string Line(int micros, std::string_view text) {
  return fmt::format("2026-01-02T03:04:05.{:06}000Z {}", micros, text);
}

TEST(LogDecoder, ResumesFromAnyByteWithNoRepeatAndNoGap) {
  // Equal stamps, one out of order, an empty line, one that looks stamped, and no final line break.
  const std::string log = Line(1, "a b\n") + Line(3, "c\n") + Line(3, "c\n") + Line(2, "\n") +
                          Line(4, Line(9, "d\n")) + Line(5, "end");
  const std::string want = "a b\nc\nc\n\n" + Line(9, "d\n") + "end";
  for (std::size_t cut = 0; cut <= log.size(); ++cut) {
    std::string got;
    LogDecoder first({});
    first.Decode(log.substr(0, cut), got);
    LogDecoder second(first.cursor());
    for (const char byte : log) second.Decode({&byte, 1}, got);
    EXPECT_EQ(got, want) << cut;
    EXPECT_FALSE(second.gap());
    EXPECT_EQ(second.Complaint(), "");
  }
}

TEST(LogDecoder, GoesOnAfterARotationAndSaysSo) {
  std::string got;
  LogDecoder first({});
  first.Decode(Line(1, "old\n"), got);
  EXPECT_EQ(first.cursor().Since(), "2026-01-02T03:03:55Z");
  LogDecoder second(first.cursor());
  second.Decode("the rest of a long line\n" + Line(7, "new\n"), got);
  EXPECT_EQ(got, "old\nnew\n");
  EXPECT_TRUE(second.gap());
  EXPECT_EQ(second.Complaint(), "");
}

TEST(LogDecoder, TheKubeletsComplaintIsNoPartOfTheLog) {
  std::string got;
  LogDecoder decoder({});
  decoder.Decode("unable to retrieve container logs for containerd://1", got);
  EXPECT_EQ(got, "");
  EXPECT_EQ(decoder.Complaint(), "unable to retrieve container logs for containerd://1");
}

Status WithSource(std::string_view spec, k8s::Pod& pod) {
  const auto job = FromJson<api::JobSubmitRequestItem>(
      fmt::format(R"({{"annotations": {{"armadactl/gitSnapshot": "{}",
                       "armadactl/gitFolder": "src"}}, "podSpec": {}}})",
                  std::string(32, 'a'), spec));
  *pod.mutable_spec() = job.pod_spec();
  return AddSource(job, {}, "", pod);
}

TEST(PodSource, ComesFirstAndTakesNoMoreRoom) {
  k8s::Pod pod;
  ASSERT_EQ(WithSource(fmt::format(R"({{"initContainers": [{{"name": "i", "workingDir": "/x"}}],
                                        "containers": [{}]}})",
                                   Cpu(2, R"(, "workingDir": "b", "image": "gcc")")),
                       pod),
            OkStatus());
  EXPECT_EQ(pod.spec().initcontainers(0).name(), kSourceContainer);
  EXPECT_EQ(pod.spec().initcontainers(0).image(), "gcc");
  EXPECT_EQ(pod.spec().initcontainers(1).workingdir(), "/x");
  EXPECT_EQ(pod.spec().containers(0).workingdir(), "/armada/checkout/src/b");
  EXPECT_EQ(LoadOf(pod)["cpu"], 2000);
}

TEST(PodSource, ANameThatIsTakenIsRefused) {
  for (const char* spec :
       {R"({"containers": [{"name": "armada-source"}]})",
        R"({"containers": [{"name": "c"}], "volumes": [{"name": "armada-source"}]})",
        R"({"containers": [{"name": "c", "volumeMounts": [{"mountPath": "/armada"}]}]})"}) {
    k8s::Pod pod;
    EXPECT_THAT(Message(WithSource(spec, pod)), HasSubstr("is needed for the job's checkout"));
  }
}

}  // namespace
}  // namespace armada
