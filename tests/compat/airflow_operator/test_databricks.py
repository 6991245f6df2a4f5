"""The Databricks provider's own operator, with a real Spark behind the runs API."""

import json

import pytest

from spark_runs import HELD, await_state, spark_processes

READ = "def read(_): raise ValueError('no such table: ' + 'sales')\n"
FAILING = {
    "spark_waiting": READ + "read(0)",
    "spark_deferred": READ + "import pyspark; pyspark.SparkContext().range(1).foreach(read)",
}


def trigger(airflow, dag_id, script):
    return airflow.trigger(dag_id, str(airflow.sandbox.write(f"{dag_id}.py", script)))


def newest_run(airflow):
    return json.loads(airflow.sandbox("runs", "list", "--limit", 1, "-o", "json").stdout)[0]


def driver_output(airflow):
    run = json.loads(
        airflow.sandbox("runs", "get", newest_run(airflow)["run_id"], "-o=json").stdout
    )
    return airflow.sandbox.logs(run["tasks"][0]["armada_job_id"])


def test_the_example_runs(airflow):
    run = airflow.trigger("spark_example")

    assert run.await_end() == "success", run.log()
    assert "pi is about 3.1\n" in driver_output(airflow)


def test_a_deferred_task_succeeds_with_its_application(airflow):
    script = "import pyspark\nprint('sum', pyspark.SparkContext().range(5).sum())"
    run = trigger(airflow, "spark_deferred", script)

    run.await_task("deferred")

    run.await_task("success")
    assert "sum 10\n" in driver_output(airflow)
    assert run.xcom("run_id") == newest_run(airflow)["run_id"]
    assert "/lookout/set?" in run.xcom("run_page_url")


@pytest.mark.parametrize("dag_id", FAILING)
def test_a_failing_task_shows_the_drivers_error(airflow, dag_id):
    run = trigger(airflow, dag_id, FAILING[dag_id])

    run.await_task("failed")

    run.await_log("ValueError: no such table: sales")


def test_killing_a_task_cancels_its_run(airflow):
    run = trigger(airflow, "spark_waiting", "import sys; sys.argv.append('/never')" + HELD)
    run.await_log("in run state")

    run.mark_failed()

    ended = await_state(lambda: newest_run(airflow), "Finalized")
    assert (ended["state"]["result_state"], spark_processes()) == ("CANCELED", [])
