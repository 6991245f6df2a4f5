"""Task runs that Airflow's own scheduler starts, defers, retries and kills."""

from pathlib import Path

import pytest

from harness import FOREVER, alive, descendants, kill

MODES = ["waiting", "deferred"]


def test_the_example_runs(airflow):
    run = airflow.trigger("armada_example")

    assert run.await_end() == "success", run.log()
    assert [airflow.sandbox.logs(job["id"]) for job in run.jobs()] == [
        f"Preparing {run.id}\n",
        f"Reporting on {run.id}\n",
    ]


@pytest.mark.parametrize(
    ("dag_id", "meanwhile"), list(zip(MODES, ["running", "deferred"], strict=True))
)
def test_a_task_succeeds_with_its_job(airflow, dag_id, meanwhile):
    gate = airflow.sandbox.gate()
    run = airflow.trigger(dag_id, gate.wait)
    job_id = run.await_running_job()
    run.await_task(meanwhile)

    gate.open()

    run.await_task("success")
    assert [(job["id"], job["state"]) for job in run.jobs()] == [(job_id, "SUCCEEDED")]
    result = run.xcom("return_value")
    assert (result["job_id"], result["job_state"]) == (job_id, "SUCCEEDED")


@pytest.mark.parametrize("dag_id", MODES)
def test_a_task_fails_with_its_job_and_says_why(airflow, dag_id):
    gate = airflow.sandbox.gate()
    run = airflow.trigger(dag_id, f"{gate.wait}; exit 3")
    run.await_running_job()
    run.await_task("deferred" if dag_id == "deferred" else "running")

    gate.open()

    run.await_task("failed")
    [job] = run.jobs()
    assert (job["state"], job["exitCode"]) == ("FAILED", 3)
    run.await_log("terminated with state 'Failed'. Termination reason: ")
    assert "code 3" in run.log()


@pytest.mark.parametrize("dag_id", ["waiting_for_long", "deferred_for_long"])
def test_killing_a_task_cancels_its_job(airflow, dag_id):
    run = airflow.trigger(dag_id, f"echo $$ > {airflow.sandbox.work}/{dag_id}; {FOREVER}")
    job_id = run.await_running_job()
    [pid] = airflow.sandbox.await_pids(dag_id)
    if dag_id == "waiting_for_long":
        # The operator cancels in a signal handler, which hangs if it interrupts a call to Airflow.
        wchan = Path(f"/proc/{run.task()['pid']}/wchan")
        airflow.until(lambda: "nanosleep" in wchan.read_text(), "the task sleeps between polls")
    else:
        run.await_log(" starting")  # The trigger, which is what cancels a deferred task's job.

    run.mark_failed()

    airflow.sandbox.await_state("CANCELLED", job_id)
    assert not alive(pid)
    run.await_log(f"Cancelled job with id ['{job_id}']")


def test_a_retry_takes_up_the_job_of_a_task_that_died(airflow):
    gate = airflow.sandbox.gate()
    run = airflow.trigger("retried", gate.wait)
    job_id = run.await_running_job()
    pid = run.task()["pid"]
    assert pid in descendants()

    kill(pid)

    run.await_log(f"Attached to existing Armada job with job-id {job_id}")
    gate.open()
    assert run.await_task("success")["try_number"] == 2
    assert [(job["id"], job["attempts"]) for job in run.jobs()] == [(job_id, 1)]


def test_a_retry_after_a_failed_job_submits_another(airflow):
    marker = airflow.sandbox.work / "tried"
    run = airflow.trigger("retried", f"test -e {marker} || {{ touch {marker}; exit 1; }}")

    assert run.await_task("success")["try_number"] == 2
    assert [job["state"] for job in run.jobs()] == ["FAILED", "SUCCEEDED"]


def test_a_rejected_job_is_not_retried(airflow):
    run = airflow.trigger("retried", cpu="64")

    assert run.await_task("failed")["try_number"] == 1
    assert [job["state"] for job in run.jobs()] == ["REJECTED"]
    run.await_log("terminated with state 'Rejected'. Termination reason: ")
