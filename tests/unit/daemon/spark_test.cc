#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/spark/driver_output.h"
#include "daemon/spark/job_template.h"
#include "daemon/spark/run_forms.h"
#include "daemon/spark/run_request.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(SparkRequest, SubmitOptionsBecomePropertiesAndTheRestStaysInOrder) {
  const auto request = ReadSparkRequest(R"(
new_cluster: {autoscale: {min_workers: "2", max_workers: 8}, spark_conf: {spark.jars: /a.jar}}
libraries: [{maven: {coordinates: "g:a:1"}}]
spark_submit_task:
  parameters: [--supervise, --jars, /b.jar, --driver-memory=2g, -c, k=v=w, --class, App, /app.jar,
               --conf, of-the-application]
)",
                                        "request", {});

  ASSERT_TRUE(request.ok()) << request.status();
  const SparkTaskRequest& task = request->tasks.at(0);
  EXPECT_EQ(task.cluster.workers, 2);
  EXPECT_THAT(task.application.arguments,
              ElementsAre("--class", "App", "/app.jar", "--conf", "of-the-application"));
  EXPECT_THAT(task.cluster.conf, ElementsAre(Pair("k", "v=w"), Pair("spark.driver.memory", "2g"),
                                             Pair("spark.jars", "/a.jar,/b.jar"),
                                             Pair("spark.jars.packages", "g:a:1")));
}

TEST(SparkRequest, MemoryIsReadAsSparkReadsIt) {
  EXPECT_EQ(ParseJvmMemory("512"), 512 << 20);
  EXPECT_EQ(ParseJvmMemory(" 1GB "), 1 << 30);
  EXPECT_EQ(ParseJvmMemory("7b"), 7);
  for (const char* bad : {"", "1.5g", "1Gi", "-1m", "999999999999999t"}) {
    EXPECT_EQ(ParseJvmMemory(bad), std::nullopt) << bad;
  }
}

TEST(SparkTemplate, MapsAndNamedListsMergeAndANullRemoves) {
  const std::vector<YamlNode::Ptr> overrides = {
      *ParseYaml("podSpec: {containers: [{name: spark, env: [{name: A, value: a}]}]}", "site"),
      *ParseYaml(R"(
podSpec:
  enableServiceLinks: null
  containers: [{name: spark, image: ours, env: [{name: B, value: b}, {name: A, value: c}]}])",
                 "worker")};
  Diagnostics diagnostics("site", /*strict=*/true);

  const auto job = SparkJobTemplate(overrides, diagnostics);

  ASSERT_TRUE(job.ok()) << job.status();
  const k8s::Container& container = job->pod_spec().containers(0);
  EXPECT_EQ(container.image(), "ours");
  EXPECT_TRUE(container.has_securitycontext());
  ASSERT_EQ(container.env_size(), 2);
  EXPECT_EQ(container.env(0).value() + container.env(1).value(), "cb");
  EXPECT_FALSE(job->pod_spec().has_enableservicelinks());
}

TEST(SparkErrors, TheExceptionThatEndedTheDriverIsFound) {
  struct Case {
    const char* output;
    const char* errors;
    const char* want;
  };
  const std::vector<Case> cases = {
      {"Traceback (most recent call last):\n  File \"a\"\nKeyError: 1\n\nDuring handling:\n\n"
       "Traceback (most recent call last):\n  File \"b\"\nValueError: 2\n",
       "Exception in thread \"main\" SparkUserAppException", "ValueError: 2"},
      {"Traceback (most recent call last):\n  File \"a\"\nPy4JJavaError: in o1.\n: IOException\n",
       "", "Py4JJavaError: in o1.: IOException"},
      {"Traceback (most recent call last):\n  File \"a\"\nPy4JJavaError: in o1.\n"
       ": PythonException: Traceback (most recent call last):\n  File \"b\"\nKeyError: 3\n",
       "", "KeyError: 3"},
      {"Traceback (most recent call last):\n  File \"a\"\nKeyError: 1\nno rows\n", "",
       "KeyError: 1; its last output was: no rows"},
      {"", "INFO x\nException in thread \"main\" a.B: c\n\tat App\nINFO y\n", "a.B: c"},
      {"",
       "Exception in thread \"main\" java.lang.reflect.InvocationTargetException\n\tat x\n"
       "Caused by: a.B: c\n",
       "a.B: c"},
      {"", "Error: Failed to load class App.\n", "Error: Failed to load class App."},
      {"Traceback (most recent call last):", "", ""},
      {"", "", ""},
  };
  for (const Case& each : cases) {
    EXPECT_EQ(FindException(each.output, each.errors).value_or(DriverError()).summary, each.want);
  }
  EXPECT_EQ(LastWords("").summary, "");
  EXPECT_EQ(LastWords("a\nb\n\n").summary, "b");
}

TEST(SparkVerdict, ARunGoesByItsLeaves) {
  struct Case {
    sparkv1::Result first;
    sparkv1::Result after_it;
    sparkv1::Result want;
  };
  const std::vector<Case> cases = {
      {sparkv1::SUCCESS, sparkv1::EXCLUDED, sparkv1::SUCCESS},
      {sparkv1::SUCCESS, sparkv1::TIMEDOUT, sparkv1::FAILED},
      {sparkv1::FAILED, sparkv1::SUCCESS, sparkv1::SUCCESS_WITH_FAILURES},
      {sparkv1::FAILED, sparkv1::UPSTREAM_FAILED, sparkv1::FAILED},
      {sparkv1::CANCELED, sparkv1::UPSTREAM_CANCELED, sparkv1::CANCELED},
  };
  for (const Case& each : cases) {
    SparkRunRow run;
    run.plan.add_tasks()->set_key("first");
    run.plan.add_tasks()->add_depends_on("first");
    for (const sparkv1::Result result : {each.first, each.after_it}) {
      run.tasks.emplace_back().mutable_verdict()->set_result(result);
    }
    EXPECT_EQ(VerdictOfRun(run).result(), each.want) << each.first << " " << each.after_it;
  }
}

}  // namespace
}  // namespace armada
