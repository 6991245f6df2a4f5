"""config.yaml, and reloading it. The unit tests hold each key's fine print."""

import os
import re
import signal

import pytest

from harness import FOREVER, MIB, REPO, container, job, pod, until

URGENT = "scheduling:\n  priorityClasses:\n    urgent: {priority: 2000}\n"
ONE_LICENCE = """
scheduling:
  floatingResources:
    - {name: example.com/licence, pools: [{name: default, quantity: 1}]}
"""
DOCUMENTED = re.findall(r"```yaml\n(.*?)```", (REPO / "docs/configuration.md").read_text(), re.S)


def reload(armada, text, code=0):
    armada.configure(text)
    return armada("daemon", "reload", code=code)


def accepts_class(armada, name):
    return armada("run", "--priority-class", name, "--", "true", code=None).code == 0


def await_log(armada, text):
    until(lambda: text in armada("daemon", "logs").stdout, f"the daemon logs {text!r}")


@pytest.mark.parametrize("index", range(len(DOCUMENTED)))
def test_the_documented_examples_load_without_warnings(armada_once, index):
    armada_once.configure(DOCUMENTED[index])

    assert armada_once.execute("armadad", "--check").stderr == ""


def test_the_file_may_have_four_mebibytes(armada_once):
    armada_once.configure(URGENT.ljust(4 * MIB, "#"))
    assert armada_once.execute("armadad", "--check").stderr == ""

    armada_once.configure(URGENT.ljust(4 * MIB + 1, "#"))
    assert "limit of 4Mi" in armada_once.execute("armadad", "--check", code=2).stderr


def test_a_configured_class_preempts(armada):
    armada.configure(URGENT)
    armada.start(cpus=1)
    victim = armada.submit(FOREVER, "--priority-class", "armada-preemptible")
    armada.await_state("RUNNING", victim)

    armada("run", "--priority-class", "urgent", "--", "true")

    assert armada.states(victim) == ["PREEMPTED"]


def test_the_policy_is_in_force_from_the_first_round(armada):
    armada.configure(ONE_LICENCE)
    armada.start()
    gate = armada.gate()
    licensed = job(gate.wait, {"cpu": "100m", "example.com/licence": "1"})
    first, second = armada.submit_jobs([licensed, licensed])
    armada.await_state("RUNNING", first)

    armada.crash()
    armada("run", "--", "true")

    assert armada.states(first, second) == ["RUNNING", "QUEUED"]
    gate.open()
    armada("wait", first, second)


def test_a_rate_limit_wakes_the_scheduler_by_itself(armada):
    armada.configure("scheduling: {maximumSchedulingRate: 4, maximumSchedulingBurst: 1}")
    armada.start(cpus=4)

    armada.submit_jobs([job(f"date +%s.%N >> {armada.work}/starts; {FOREVER}")] * 4)

    # No call reaches the daemon meanwhile, and no job ends.
    starts = sorted(map(float, armada.await_lines("starts", 4)))
    assert starts[-1] - starts[0] > 0.25


def test_a_retry_policy_acts_on_a_configured_category(armada):
    armada.configure("""
scheduling:
  retryPolicy: {defaultPolicyName: flaky}
  retryPolicies:
    - {name: flaky, retryLimit: 2, rules: [{action: Retry, onCategory: network}]}
  errorCategories:
    categories: [{name: network, rules: [{onExitCodes: {values: [75]}}]}]
""")

    assert armada.ended(armada.submit("exit 75"))["attempts"] == 3
    assert armada.ended(armada.submit("exit 1"))["attempts"] == 1


def test_the_node_has_its_pool_and_taints(armada):
    armada.configure("node: {pool: lab, taints: [{key: fragile}]}")
    tolerant = pod(
        container("true"),
        nodeSelector={"armadaproject.io/pool": "lab"},
        tolerations=[{"key": "fragile", "operator": "Exists"}],
    )

    assert armada.run_job(tolerant)["state"] == "SUCCEEDED"
    assert "fragile" in armada("run", "--", "true", code=2).stderr


def test_status_lists_pods_only_if_the_node_states_them(armada):
    armada.start()
    armada.await_state("RUNNING", armada.submit(FOREVER))
    assert "pods" not in armada.status()["resources"]

    reload(armada, "node: {resources: {pods: 3}}")

    assert armada.status()["resources"]["pods"] == {"capacity": 3, "allocated": 1}


def test_a_reload_changes_the_policy_and_leaves_jobs_running(armada):
    armada.start()
    pid = armada.status()["pid"]
    running = armada.submit(FOREVER)
    assert not accepts_class(armada, "urgent")

    result = reload(armada, URGENT)

    assert (result.stdout, result.stderr) == (f"Reloaded {armada.home}/config.yaml\n", "")
    assert accepts_class(armada, "urgent")
    armada.await_state("RUNNING", running)
    assert armada.status()["pid"] == pid


def test_a_cordoned_node_takes_jobs_once_a_reload_opens_it(armada):
    armada.configure("node: {cordoned: true}")
    armada.start()
    job_id = armada.submit("true")
    assert "cordoned" in armada("describe", "job", job_id).stdout

    reload(armada, "node: {cordoned: false}")

    armada("wait", job_id)


def test_a_reload_rejects_no_queued_job(armada):
    armada.configure("node: {cordoned: true}")
    armada.start()
    job_id = armada.submit("true")

    reload(armada, "node: {taints: [{key: slip}]}")
    assert armada.states(job_id) == ["QUEUED"]

    reload(armada, "")
    armada("wait", job_id)


def test_a_failed_reload_names_the_line_and_changes_nothing(armada):
    armada.configure(URGENT)
    armada.start()

    result = reload(
        armada, "node: {resources: {fpga: 1}}\nscheduling:\n  reservation: {afer: 1m}\n", code=2
    )

    assert re.search(r"config\.yaml:3: scheduling\.reservation\.afer: .*'after'", result.stderr)
    assert accepts_class(armada, "urgent")
    assert "fpga" not in armada.status()["resources"]


def test_sighup_reloads_and_logs_a_failure(armada):
    armada.start()
    pid = armada.status()["pid"]

    armada.configure(URGENT)
    os.kill(pid, signal.SIGHUP)
    await_log(armada, "reloaded")
    armada.configure("scheduling:\n  pools: 3\n")
    os.kill(pid, signal.SIGHUP)
    await_log(armada, "config.yaml:2: scheduling.pools")

    assert accepts_class(armada, "urgent")
    assert armada.status()["pid"] == pid


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("process: {ignoreVolumeMounts: true}", "armadactl daemon restart"),
        ("node: {cpus: 7}", "--cpus overrides it"),
        ("scheduling: {maxQueueLookback: 10}", "no effect here: maxQueueLookback"),
        ("scheduling: {maximumSchedulingBurst: 10}", "no effect without its rate"),
        (
            "scheduling:\n  indexedResources: [cpus]",
            ":2: scheduling.indexedResources[0]: there is no",
        ),
        ("scheduling: {maximumResourceFractionToSchedule: {memroy: 0.5}}", "no resource 'memroy'"),
        (ONE_LICENCE.replace("default", "cpu"), "to this machine's pool, 'default'"),
        ("scheduling: {retryPolicies: [{name: p, retryLimit: 20}]}", "at most 5 retries"),
    ],
)
def test_a_reload_warns_of_what_has_no_effect(armada_once, text, warning):
    armada_once.start(cpus=2)

    assert warning in reload(armada_once, text).stderr
    assert armada_once.status()["resources"]["cpu"]["capacity"] == 2


def test_a_reload_starts_no_daemon(armada_once):
    assert "not running" in armada_once("daemon", "reload", code=3).stderr
    assert not armada_once.daemon_runs()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("node:\n  memory: 16\n", "node.memory: 16 is less than 1Mi"),
        ("node:\n  labels: {armadaproject.io/pool: lab}\n", "set node.pool"),
        ("node:\n  taints: [{value: a}]\n", "'key' is missing"),
        ("node:\n  resources: {example.com/licence: 1}" + ONE_LICENCE, "floatingResources"),
    ],
)
def test_a_bad_node_is_refused_with_its_line(armada_once, text, problem):
    armada_once.configure(text)

    result = armada_once.execute("armadad", "--check", code=2)

    assert "config.yaml:2: " in result.stderr
    assert problem in result.stderr


def test_a_reload_warns_of_a_queue_that_loses_its_retry_policy(armada_once):
    armada_once.configure("scheduling: {retryPolicies: [{name: flaky, retryLimit: 2}]}")
    armada_once("create", "queue", "ci", "--retry-policies", "flaky")

    assert "queue ci has the retry policy 'flaky'" in reload(armada_once, "").stderr
