"""Jobs that are run again: by their own count, or by their queue's policy."""

import re

import pytest

from harness import (
    FOREVER,
    MIB,
    container,
    describe,
    gang,
    hold_memory,
    job,
    job_file,
    outcome,
    pod,
)

# Sets $try to the number of this attempt.
COUNT = "echo >> tries; try=$(wc -l < tries)"

POLICIES = """
node: {memory: 1Gi}
scheduling:
  errorCategories:
    categories:
      - name: flaky
        rules: [{onExitCodes: {operator: In, values: [75]}, subcategory: network}]
      - name: bad-node
        rules: [{onExitCodes: {operator: In, values: [76]}}]
      - name: fatal
        rules: [{onExitCodes: {operator: In, values: [77]}}]
  retryPolicies:
    - name: careful
      retryLimit: 2
      defaultAction: Fail
      rules:
        - {action: Retry, onCategory: flaky}
        - {action: Fail, onCategory: fatal}
        - {action: Retry, onCategory: bad-node, mutate: {affinity: {avoidSameNode: true}}}
        - {action: Retry, onCategory: oom, mutate: {resources: {memory: {factor: 4}}}}
"""


def use_policy(armada):
    armada.configure(POLICIES)
    armada("create", "queue", "default", "--retry-policies", "careful")


def requeued_job(armada):
    """A job whose first attempt has failed, and whose second is held back by a cordon."""
    gate = armada.gate()
    script = f"{COUNT}; echo try $try; {gate.wait}; [ $try = 2 ]"
    job_id = armada.submit(script, "--retries", "1")
    armada.await_state("RUNNING", job_id)
    armada("cordon", "queue", "default")
    gate.open()
    armada.await_state("QUEUED", job_id)
    return job_id


def test_run_follows_every_attempt_and_exits_as_the_last_did(armada):
    script = f"{COUNT}; echo out $try; echo err $try >&2; exit $((3 - try))"

    result = armada("run", "--retries", "5", "--", "sh", "-c", script)

    assert result.stdout == "out 1\nout 2\nout 3\n"
    expected = "err 1\n.*attempt 1 failed.*code 2.*\nerr 2\n.*attempt 2 failed.*code 1.*\nerr 3\n"
    assert re.fullmatch(expected, result.stderr)
    [item] = armada.jobs()
    assert (item["state"], item["attempts"], item["category"]) == ("SUCCEEDED", 3, None)


def test_retries_run_out(armada):
    armada("run", "--retries", "2", "--", "sh", "-c", f"{COUNT}; exit $((10 + try))", code=13)

    item = describe(armada, armada.jobs()[0]["id"])
    assert outcome(item) == ("FAILED", "Exited", 13)
    assert [(run["attempt"], run["exitCode"]) for run in item["runs"]] == [
        (1, 11),
        (2, 12),
        (3, 13),
    ]
    assert len({run["runId"] for run in item["runs"]}) == 3
    text = armada("describe", "job", item["id"]).stdout
    assert re.search(r"Category:? +user_error", text)
    assert re.findall(r"Outcome.*code (\d+)", text) == ["11", "12", "13"]


def test_each_attempt_keeps_its_log(armada):
    job_id = armada.submit(f"{COUNT}; echo try $try; [ $try = 3 ]", "--retries", "2")

    assert armada("wait", job_id).stdout.endswith("\n1 job succeeded (1 flaky)\n")

    assert armada.logs(job_id) == "try 3\n"
    assert armada.logs(job_id, "-f") == "try 1\ntry 2\ntry 3\n"
    assert armada.logs(job_id, "--attempt", "1") == "try 1\n"
    assert armada.logs(job_id, "-f", "--attempt", "2") == "try 2\n"
    assert "3 attempts" in armada("logs", "--attempt", "4", job_id, code=2).stderr


def test_a_requeued_job_has_not_ended(armada):
    job_id = requeued_job(armada)
    watch = armada.spawn("watch", "default", "default", "--exit-if-inactive")
    watch.await_output("Job failed")

    item = armada.job(job_id)
    assert (*outcome(item), item["attempts"]) == ("QUEUED", None, None, 1)
    assert (item["started"], item["ended"], item["reason"]) == (None, None, None)
    assert armada.logs(job_id) == "try 1\n"
    armada("wait", job_id, "--timeout", "10ms", code=124)

    armada("uncordon", "queue", "default")
    assert "JobSucceededEvent" in watch.finish().stdout


def test_a_job_cancelled_between_attempts_shows_no_exit(armada):
    job_id = requeued_job(armada)
    follower = armada.spawn("logs", "-f", job_id)
    follower.await_output("attempt 1 failed")

    armada("cancel", "job", job_id)

    assert outcome(armada.ended(job_id)) == ("CANCELLED", None, None)
    assert [run["exitCode"] for run in describe(armada, job_id)["runs"]] == [1]
    assert follower.finish().stdout == "try 1\n"


def test_a_cancelled_run_is_not_retried(armada):
    job_id = armada.submit(FOREVER, "--retries", "3")
    armada.await_state("RUNNING", job_id)

    armada("cancel", "job", job_id)

    item = armada.ended(job_id)
    assert (item["state"], item["attempts"]) == ("CANCELLED", 1)


def test_a_job_that_cannot_start_is_retried_too(armada):
    armada("run", "--retries", "1", "--", "./missing", code=127)

    [item] = armada.jobs()
    assert (item["attempts"], item["category"]) == (2, "internal")
    assert item["subcategory"] == "job-creation-failed"


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [(gang("g", 2), "gang"), ({"armadaproject.io/failFast": "true"}, "failFast")],
)
def test_retries_that_could_never_happen_are_refused(armada_once, annotations, reason):
    spec = job(annotations={**annotations, "armadactl/retries": "1"})

    result = armada_once("submit", "-", stdin=job_file([spec]), code=2)

    assert re.search(f"armadactl/retries.*{reason}", result.stderr)


def test_a_policy_decides_by_category(armada):
    use_policy(armada)
    # A cordon rewrites the queue's settings, and must keep its policy.
    armada("cordon", "queue", "default")
    armada("uncordon", "queue", "default")
    own = {"armadactl/retries": "1"}
    cases = [
        (job("exit 75"), (3, "flaky", "network")),
        (job("exit 1"), (1, "user_error", None)),
        (job("exit 1", annotations=own), (2, "user_error", None)),
        (job("exit 77", annotations=own), (1, "fatal", None)),
        (
            job("exit 75", annotations={"armadaproject.io/failFast": "true"}),
            (1, "flaky", "network"),
        ),
    ]

    items = [armada.run_job(spec) for spec, _ in cases]

    found = [(item["attempts"], item["category"], item["subcategory"]) for item in items]
    assert found == [expected for _, expected in cases]


def test_a_policy_must_be_defined(armada):
    armada.configure(POLICIES)

    result = armada("create", "queue", "q", "--retry-policies", "careful,bold", code=2)

    assert re.search("'bold'.*scheduling.retryPolicies.*config.yaml.*careful", result.stderr)
    armada("get", "queue", "q", code=2)


def test_memory_grows_after_a_job_runs_out_of_it(armada):
    use_policy(armada)
    limit = {"name": "LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}
    hungry = hold_memory(100, then="time.sleep(3600 if $try == 1 else 0.3)")
    script = f"{COUNT}; echo $LIMIT >> limits; {hungry}"
    spec = pod(container(script, env=[limit], resources={"limits": {"memory": "64Mi"}}))

    item = describe(armada, armada.run_job(spec)["id"])

    assert item["state"] == "SUCCEEDED"
    assert [run["category"] for run in item["runs"]] == ["oom", None]
    assert armada.lines("limits") == [str(64 * MIB), str(256 * MIB)]


def test_a_job_that_would_outgrow_the_machine_fails(armada):
    armada.configure(POLICIES.replace("memory: 1Gi", "memory: 200Mi"))
    armada("create", "queue", "default", "--retry-policies", "careful")

    item = armada.ended(
        armada.submit(hold_memory(100, then="time.sleep(3600)"), "--memory", "64Mi")
    )

    assert (*outcome(item), item["attempts"]) == ("FAILED", "OutOfMemory", 137, 1)
    assert re.search("256 ?Mi", item["reason"])


def test_a_job_that_must_avoid_the_only_node_fails(armada):
    use_policy(armada)

    result = armada("run", "--", "sh", "-c", "exit 76", code=76)

    [item] = armada.jobs()
    assert (item["state"], item["attempts"], item["category"]) == ("FAILED", 1, "bad-node")
    assert re.search("code 76.*node", item["reason"])
    assert item["reason"] in result.stderr


def test_a_requeued_job_outlasts_a_killed_daemon(armada):
    job_id = requeued_job(armada)

    armada.crash()
    armada("uncordon", "queue", "default")

    item = armada.ended(job_id)
    assert (item["state"], item["attempts"]) == ("SUCCEEDED", 2)


def test_retries_are_counted_and_shown_once_across_a_killed_daemon(armada):
    gate = armada.gate()
    script = f"{COUNT}; echo try $try; [ $try != 2 ] || {gate.wait}; exit 9"
    running = armada.spawn("run", "--retries", "2", "--", "sh", "-c", script)
    running.await_output("try 2")

    armada.crash()
    gate.open()

    result = running.finish(code=9)
    assert result.stdout == "try 1\ntry 2\ntry 3\n"
    assert re.findall(r"attempt (\d) failed", result.stderr) == ["1", "2"]
