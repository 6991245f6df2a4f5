"""Each kind of task, with its libraries, its settings and its errors."""

import json
import zipfile
from datetime import timedelta

import pytest
from databricks.sdk import WorkspaceClient, errors
from databricks.sdk.service.jobs import GitProvider, GitSource, RunResultState, SubmitTask

from cluster import free_port
from harness import until
from repositories import Repository
from spark_runs import NO_SPARK, results, spark_home, spark_processes, task

AWKWARD = ["two words", "", '"quoted" \\ $(HOME) $HOME', "--master", "naïve 😀\nline"]

MAIN = """
import json, os, sys
from pyspark.sql import SparkSession
import from_the_repository, from_a_wheel

context = SparkSession.builder.getOrCreate().sparkContext
work = lambda n: from_the_repository.double(n) + from_a_wheel.ONE
print(json.dumps({
    "sum": context.range(100, numSlices=2).map(work).sum(),
    "master": context.master.partition(":")[0],
    "arguments": sys.argv[1:],
    "conf": [context.getConf().get(f"spark.test.{key}") for key in ("text", "flag")],
    "variable": context.range(1).map(lambda _: os.environ["GREETING"]).first(),
}))
"""

APP = """
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

public class App {
  public static void main(String[] args) {
    if (args[0].equals("fail")) throw new IllegalStateException("no such table: " + args[1]);
    try (JavaSparkContext context = new JavaSparkContext(new SparkConf())) {
      int sum = context.parallelize(List.of(1, 2, 3)).map(n -> n * n).reduce(Integer::sum);
      System.out.println(args[0] + " " + sum + " " + context.getConf().get("spark.test", "unset"));
    }
  }
}
"""


@pytest.fixture
def sdk(runs):
    return WorkspaceClient(host=runs.url, token="unused").jobs


def run_with(sdk, *tasks, **fields):
    waiter = sdk.submit(tasks=[SubmitTask.from_dict(each) for each in tasks], **fields)
    return waiter.result(timeout=timedelta(minutes=10))


@pytest.fixture
def jar(armada):
    armada.write("App.java", APP)
    armada.execute("javac", "-proc:none", "-cp", f"{spark_home()}/jars/*", "App.java")
    armada.execute("jar", "cf", "app.jar", "App.class")
    return armada.work / "app.jar"


def wheel(armada):
    path = armada.work / "from_a_wheel-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("from_a_wheel.py", "ONE = 1\n")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: from_a_wheel\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"from_a_wheel-1.dist-info/{name}", text)
    return path


def serve_git(armada):
    port = free_port()
    flags = "--verbose", "--export-all", "--listen=127.0.0.1", f"--port={port}"
    armada.spawn("daemon", *flags, f"--base-path={armada.root}", program="git").await_output(
        "Ready"
    )
    return f"git://127.0.0.1:{port}"


def test_python_from_git_with_a_library_runs_on_a_worker(armada, sdk):
    armada.write("main.py", MAIN)
    script = "echo 'def double(n): return 2 * n' > from_the_repository.py"
    repository = Repository.create(armada, script=f"{script}; mkdir jobs; cp ../work/main.py jobs")
    source = GitSource(f"{serve_git(armada)}/app", GitProvider.GIT_HUB, git_branch="main")
    cluster = {
        "spark_conf": {"spark.test.text": "a = b\\c\n😀", "spark.test.flag": True},
        # This Python has pip.
        "spark_env_vars": {
            "GREETING": "$(hello)",
            "PYSPARK_PYTHON": str(spark_home().parents[3] / "bin/python"),
        },
    }
    python = {"python_file": "jobs/main.py", "source": "GIT", "parameters": AWKWARD}
    libraries = [{"whl": str(wheel(armada))}]

    run = run_with(
        sdk,
        task("etl", workers=1, cluster=cluster, spark_python_task=python, libraries=libraries),
        git_source=source,
    )

    output = sdk.get_run_output(run.tasks[0].run_id)
    assert run.state.result_state == RunResultState.SUCCESS, output
    assert json.loads(output.logs) == {
        "sum": 10_000,
        "master": "spark",
        "arguments": AWKWARD,
        "conf": ["a = b\\c\n😀", "true"],
        "variable": "$(hello)",
    }
    assert run.git_source.git_snapshot.used_commit == repository.head
    assert [each["state"] for each in armada.jobs()] == ["SUCCEEDED"] * 2
    assert spark_processes() == []
    until(lambda: not any(armada.home.glob("scratch/*")), "its files are gone")

    assert [each.run_id for each in sdk.list_runs()] == [run.run_id]
    sdk.delete_run(run.run_id)
    with pytest.raises(errors.ResourceDoesNotExist):
        sdk.get_run(run.run_id)


def test_tasks_end_as_run_if_says(sdk, jar):
    def jar_task(key, *parameters, **fields):
        kind = {"main_class_name": "App", "parameters": parameters}
        return task(key, spark_jar_task=kind, libraries=[{"jar": str(jar)}], **fields)

    submit = ["--conf", "spark.test=given", "--class", "App", str(jar), "handled"]
    handler = {"spark_submit_task": {"parameters": submit}, "run_if": "AT_LEAST_ONE_FAILED"}
    # Each of these fails at once if it is run.
    ran, failed, excluded = "FAILED", "UPSTREAM_FAILED", "EXCLUDED"
    rules = {
        "ALL_SUCCESS": (ran, failed, failed),
        "AT_LEAST_ONE_SUCCESS": (ran, ran, failed),
        "NONE_FAILED": (ran, failed, failed),
        "ALL_DONE": (ran, ran, ran),
        "AT_LEAST_ONE_FAILED": (excluded, ran, ran),
        "ALL_FAILED": (excluded, excluded, ran),
    }
    probes, expected = [], {"good": "SUCCESS", "bad": "FAILED", "handler": "SUCCESS"}
    for rule, ends in rules.items():
        for parents, end in zip((["good"], ["good", "bad"], ["bad"]), ends, strict=True):
            key = "-".join([rule, *parents])
            probes.append(
                task(key, after=parents, run_if=rule, cluster={"spark_env_vars": NO_SPARK})
            )
            expected[key] = end

    run = run_with(
        sdk,
        jar_task("good", "squares", workers=1),
        jar_task("bad", "fail", "sales"),
        task("handler", after=["bad"], **handler),
        *probes,
    )

    assert results(run.as_dict()) == expected
    assert run.state.result_state == RunResultState.FAILED
    good, bad, handled = (sdk.get_run_output(each.run_id) for each in run.tasks[:3])
    assert (good.logs, handled.logs) == ("squares 14 unset\n", "handled 14 given\n")
    assert bad.error == "the driver failed: java.lang.IllegalStateException: no such table: sales"
    assert "at App.main(App.java:8)" in bad.error_trace
    assert spark_processes() == []


def test_a_handled_failure_is_a_success_with_failures(armada, sdk):
    script = armada.write("handler.py", "print('handled')")

    run = run_with(
        sdk, task("load", "/missing.py"), task("tidy", script, after=["load"], run_if="ALL_DONE")
    )

    assert results(run.as_dict()) == {"load": "FAILED", "tidy": "SUCCESS"}
    assert run.state.result_state == RunResultState.SUCCESS_WITH_FAILURES
    assert "can't open file '/missing.py'" in run.state.state_message
