"""The runs API, as far as it needs no Spark. tests/compat/spark runs applications."""

import hashlib
import json
import re
import uuid

import pytest

from cluster import free_port
from harness import FOREVER, log_position, until
from spark_runs import NO_SPARK, Runs, results, spark_processes, task, template


@pytest.fixture
def armada(armada_once):
    return armada_once


def stuck_spark(armada, **more):
    """An installation whose master never comes up."""
    home = armada.folder("spark")
    (home / "bin").mkdir()
    for name in "spark-class", "java":
        armada.write(home / "bin" / name, f"touch {armada.root}/begun; {FOREVER}", 0o755)
    spark = {"runtime": "process", "home": str(home), "template": template({"JAVA_HOME": home})}
    return spark | more


@pytest.fixture
def runs(armada):
    return Runs.serve(armada, stuck_spark(armada))


def failing(key, **fields):
    return task(key, cluster={"spark_env_vars": NO_SPARK}, **fields)


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_every_call_of_each_version(runs, version):
    def call(verb, name, body=None):
        return runs.ok(verb, f"/api/{version}/jobs/runs/{name}", body)

    legacy = {key: value for key, value in task("x").items() if key.endswith(("task", "cluster"))}
    run_id = call("POST", "submit", {"run_name": "nightly", **legacy})["run_id"]
    assert 0 < run_id < 2**53
    runs.await_state(run_id, "Provisioning")

    # As deferrable Airflow asks.
    run = call("GET", "get", {"run_id": str(run_id)})
    assert (run["run_name"], run["state"]["life_cycle_state"]) == ("nightly", "PENDING")
    assert run["run_page_url"] == f"{runs.url}/lookout/set?queue=default&name=nightly-{run_id}"
    assert [each["run_id"] for each in call("GET", "list?active_only=true")["runs"]] == [run_id]
    status, refusal = runs("POST", "delete", {"run_id": run_id})
    assert (status, refusal["error_code"]) == (400, "INVALID_STATE")

    assert call("POST", "cancel", {"run_id": run_id}) == {}
    assert runs.await_state(run_id)["state"]["result_state"] == "CANCELED"
    assert spark_processes() == []
    output = call("GET", f"get-output?run_id={run['tasks'][0]['run_id']}")
    assert output["error"].startswith("cancelled by ")

    assert call("POST", "delete", {"run_id": run_id}) == {}
    status, refusal = runs("GET", f"get?run_id={run_id}")
    assert (status, refusal["error_code"]) == (404, "RESOURCE_DOES_NOT_EXIST")
    assert f"Run {run_id} does not exist" in refusal["message"]
    assert not call("GET", "list").get("runs")


def test_placementds_routes(runs):
    reply = runs.ok("POST", "/v1/runs/submit", {"tasks": [failing("a")]})
    assert (reply["state"], str(uuid.UUID(reply["ident"]))) == ("Planned", reply["ident"])
    runs.await_state(reply["run_id"])

    run = runs.ok("GET", f"/v1/runs/{reply['ident']}")

    assert (run["ident"], run["state"], run["result"]) == (reply["ident"], "Finalized", "FAILED")
    assert "there is no Spark in /nowhere" in run["message"]
    assert [each["task_key"] for each in run["tasks"]] == ["a"]
    assert runs("GET", f"/v1/runs/{uuid.uuid4()}")[0] == 404


def test_a_run_is_a_job_set_and_a_cluster_a_gang(armada, runs):
    tags = {"custom_tags": {"armada_queue": "etl"}}
    run = runs.await_state(runs.submit(task("load", workers="2", cluster=tags)), "Provisioning")

    jobs = armada.jobs("--queue", "etl", "--job-set", run["armada_job_set"])
    assert sorted(each["name"] for each in jobs) == ["load", "load/worker-1", "load/worker-2"]
    gang = f"spark-{run['tasks'][0]['run_id']}"
    assert all(gang in armada("describe", "job", each["id"]).stdout for each in jobs)


REFUSALS = [
    ({"tasks": [task("n", notebook_task={"notebook_path": "/a"})]}, r"tasks\[n\].*cannot run here"),
    (
        {"tasks": [task("e", new_cluster=None, existing_cluster_id="0923-x")]},
        r"tasks\[e\].*no cluster '0923-x'",
    ),
    ({"tasks": []}, "give 1 to 100"),
    ({"tasks": [task(f"t{number}") for number in range(101)]}, "give 1 to 100"),
    ({"tasks": [task("a"), task("a")]}, "two tasks have it"),
    ({"tasks": [task("a b")]}, "letters, digits"),
    ({"tasks": [task("load"), task("b", after=["laod"])]}, r"tasks\[b\].*laod.*load"),
    ({"tasks": [task("a", after=["b"]), task("b", after=["a"])]}, "cycle"),
    ({"tasks": [task("a", run_if="SOMETIMES")]}, "ALL_SUCCESS"),
    ({"tasks": [task("a", "dbfs:/a.py")]}, "no DBFS"),
    ({"tasks": [task("a", "a.py")]}, "relative"),
    ({"tasks": [task("a", "/a.py", "{{secrets/a/b}}")]}, "would not be filled in"),
    ({"tasks": [task("a", workers=-1)]}, "num_workers"),
    ({"tasks": [task("a", workers=1001)]}, "spark.maxWorkers"),
    ({"tasks": [task("big", workers=30)]}, "task big: its cluster cannot run"),
    ({"tasks": [task("a", cluster={"spark_conf": {"spark.driver.memory": "x"}})]}, "512m"),
    ({"tasks": [task("a", libraries=[{"cran": {"package": "x"}}])]}, "use jar, maven"),
    ({"tasks": [task("a", libraries=[{"pypi": {"package": "--pre"}}])]}, "no package"),
    ({"tasks": [task("a", spark_submit_task={"parameters": ["--master", "x", "/a"]})]}, "remove"),
    ({"tasks": [task("a")], "idempotency_token": "t" * 65}, "at most 64"),
    ({"tasks": [task("a")], "git_source": {"git_url": "file:///a", "git_tag": "v"}}, "only over"),
    ({"tasks": [task("a")], "run_name": "n" * (1 << 20)}, "at most 1"),
    ({"tasks": [task("a", depend_on=[])]}, "did you mean depends_on"),
    ({"tasks": [task("a", cluster={"num_worker": 2})]}, "did you mean num_workers"),
    ({"tasks": [task("a", disabled=True)]}, "leave the task out"),
    ({"tasks": [task("a")], "libraries": [{"jar": "/a.jar"}]}, "move this into one"),
    ({"tasks": [task("a", cluster={"init_scripts": [{}]})]}, "would not be run"),
    ({"tasks": [task("a", cluster={"docker_image": {"url": "x"}})]}, "remove docker_image"),
    ({"tasks": [task("a", cluster={"spark_conf": {"spark.authenticate": True}})]}, "no secret"),
    ({"tasks": [task("a", cluster={"spark_conf": {"spark.driver.memory": "0"}})]}, "450m"),
    ({"tasks": [task("a", cluster={"spark_env_vars": {"A": "a" * 200_000}})]}, "in a file"),
    ({"tasks": [task("a")], "git_source": {"git_url": "git://u:a/b@127.0.0.1/r"}}, "%2F"),
    (b'{"tasks": [', "request:1"),
    (b"[]", "request:1"),
]


def test_what_cannot_run_is_refused_and_leaves_no_trace(armada, runs):
    position = log_position(armada)

    for request, reason in REFUSALS:
        status, refusal = runs("POST", "submit", request)
        assert (status, refusal.get("error_code")) == (400, "INVALID_PARAMETER_VALUE"), reason
        assert re.search(reason, refusal["message"]), refusal

    assert armada.jobs() == []
    assert log_position(armada) <= position + 1  # The queue may have been made.


def test_what_has_no_effect_gets_a_warning(runs):
    sized = task("a", cluster={"node_type_id": "i3.xlarge"}, existing_cluster_id="", max_retries=3)

    for path in "submit", "/v1/runs/submit":
        warnings = runs.ok("POST", path, {"tasks": [sized], "timeout_seconds": "60.0"})["warnings"]
        assert ["max_retries" in warnings[0], "i3.xlarge" in warnings[1]] == [True, True], warnings


def test_a_git_server_that_is_down_is_worth_another_try(runs):
    source = {"git_url": f"git://127.0.0.1:{free_port()}/r", "git_branch": "main"}

    assert runs("POST", "submit", {"tasks": [task("a")], "git_source": source})[0] == 503


def test_nothing_stays_in_a_tasks_own_tmpdir(armada, runs):
    folder = armada.folder("big-disk")
    run_id = runs.submit(task("a", cluster={"spark_env_vars": {"TMPDIR": str(folder)}}))
    until(lambda: (armada.root / "begun").exists(), "it has begun")
    assert any(folder.iterdir())

    runs.cancel(run_id)

    runs.await_state(run_id)
    assert not any(folder.iterdir())


def test_spark_runs_on_this_machine_only_if_it_is_asked_to(armada):
    status, refusal = Runs.serve(armada, {})("POST", "submit", {"tasks": [task("a")]})

    assert status == 400
    assert "spark: {runtime: process}" in refusal["message"]


def test_a_known_existing_cluster_stands_for_a_new_one(armada):
    runs = Runs.serve(armada, stuck_spark(armada, clusters={"shared": {"num_workers": 2}}))

    runs.submit(task("a", new_cluster=None, existing_cluster_id="shared"))

    assert len(armada.jobs()) == 3


def test_a_token_gives_one_run_even_after_a_crash(armada, runs):
    first = runs.submit(failing("a"), idempotency_token="once")
    runs.await_state(first)
    armada.crash()
    armada("daemon", "start")

    assert runs.submit(failing("b"), idempotency_token="once") == first
    assert runs.submit(failing("a"), idempotency_token="twice") != first
    runs.ok("POST", "delete", {"run_id": first})
    status, refusal = runs("POST", "submit", {"tasks": [task("a")], "idempotency_token": "once"})
    assert (status, "was deleted" in refusal["message"]) == (400, True)


def test_pages_of_the_list(runs):
    ids = [runs.submit(failing("a")) for _ in range(5)]
    for run_id in ids:
        runs.await_state(run_id)
    active = runs.submit(task("a"))

    first = runs.ok("GET", "list?limit=3&completed_only=true")
    last = runs.ok("GET", f"list?limit=3&completed_only=true&page_token={first['next_page_token']}")

    assert [run["run_id"] for run in first["runs"] + last["runs"]] == ids[::-1]
    assert "next_page_token" not in last
    [run] = runs.ok("GET", "list?active_only=true&expand_tasks=true")["runs"]
    assert (run["run_id"], len(run["tasks"])) == (active, 1)


def test_the_time_outs_of_a_task_of_a_run_and_of_a_start(armada):
    runs = Runs.serve(armada, stuck_spark(armada, startTimeout="3s"))
    of_task = runs.submit(
        task("a", timeout_seconds=1), failing("b", after="a", run_if="ALL_FAILED")
    )
    of_run = runs.submit(task("a"), task("b", after="a", run_if="ALL_DONE"), timeout_seconds="1")
    of_start = runs.submit(task("a", workers=1))

    assert results(runs.await_state(of_task)) == {"a": "TIMEDOUT", "b": "FAILED"}
    run = runs.await_state(of_run)
    assert (run["state"]["result_state"], results(run)["a"]) == ("TIMEDOUT", "TIMEDOUT")
    assert "its cluster was not ready after" in runs.await_state(of_start)["state"]["state_message"]
    assert spark_processes() == []


def test_cancelling_a_task_flows_downstream_and_its_handler_runs(runs):
    handler = failing("handler", after="a", run_if="AT_LEAST_ONE_FAILED")
    run = runs.await_state(runs.submit(task("a"), task("b", after="a"), handler), "Provisioning")
    assert run["tasks"][1]["state"]["life_cycle_state"] == "BLOCKED"

    runs.cancel(run["tasks"][0]["run_id"])

    run = runs.await_state(run["run_id"])
    assert "after task a, " in run["tasks"][1]["state"]["state_message"]
    assert results(run) == {
        "a": "CANCELED",
        "b": "UPSTREAM_CANCELED",
        "handler": "FAILED",
    }


@pytest.mark.parametrize(("member", "result"), [("a", "CANCELED"), ("a/worker-1", "FAILED")])
def test_cancelling_a_members_job_ends_the_whole_cluster(armada, runs, member, result):
    run_id = runs.await_state(runs.submit(task("a", workers=2)), "Provisioning")["run_id"]

    armada("cancel", "job", *(each["id"] for each in armada.jobs() if each["name"] == member))

    assert results(runs.await_state(run_id)) == {"a": result}
    assert spark_processes() == []


def test_runs_outlast_the_views_and_go_with_their_jobs(armada, runs):
    old = runs.await_state(runs.submit(failing("a")))["run_id"]
    armada("prune", "--older-than", "0s")
    assert runs("GET", f"get?run_id={old}")[0] == 404

    ended = runs.await_state(runs.submit(failing("a"), task("b", after="a")))
    active = runs.await_state(runs.submit(task("a")), "Provisioning")["run_id"]
    armada.crash()
    for path in armada.home.glob("views.db*"):
        path.unlink()
    armada("daemon", "start")

    assert runs.get(ended["run_id"]) == ended
    runs.cancel(active)
    assert results(runs.await_state(active)) == {"a": "CANCELED"}


def test_a_user_sees_the_runs_of_their_own_queues(armada):
    names = "ann", "bob"
    users = {name: {"tokenSha256": hashlib.sha256(name.encode()).hexdigest()} for name in names}
    config = {"auth": {"tokenAuth": {"users": users}}, "process": {"shareOwnAccount": True}}
    nobody = Runs.serve(armada, stuck_spark(armada), **config)
    ann, bob = (Runs(nobody.url.removeprefix("http://"), name) for name in names)
    ids = {}
    for name, client in ("ann", ann), ("bob", bob):
        armada("create", "queue", name, "--owners", name)
        mine = task("a", cluster={"custom_tags": {"armada_queue": name}})
        ids[name] = client.submit(mine, idempotency_token="the same")

    assert [run["run_id"] for run in bob.ok("GET", "list")["runs"]] == [ids["bob"]]
    assert ann.get(ids["ann"])["creator_user_name"] == "ann"
    for client, refusal in (nobody, (401, "UNAUTHENTICATED")), (bob, (403, "PERMISSION_DENIED")):
        for verb, name in ("GET", "get"), ("GET", "get-output"), ("POST", "cancel"):
            status, reply = client(verb, name, {"run_id": ids["ann"]})
            assert (status, reply["error_code"]) == refusal
    assert nobody("POST", "/v1/runs/submit", {"tasks": [task("a")]})[0] == 401


def test_armadactl_runs(armada):
    armada.configure(json.dumps({"spark": stuck_spark(armada), "node": {"memory": "64Gi"}}))
    text = "run_name: <b>x\nnew_cluster: {}\nspark_python_task: {python_file: /a.py}\n"
    armada.write("run.yaml", "\ufeff" + text.replace("\n", "\r\n"))

    run_id = armada("runs", "submit", "run.yaml", "--queue", "etl", "-o", "id").stdout.strip()

    until(lambda: "Provisioning" in armada("runs", "get", run_id).stdout, "the run has begun")
    assert armada("runs", "list", "--active", "-o", "id").stdout.split() == [run_id]
    assert "CANCELED" in armada("runs", "cancel", run_id, "--wait").stdout
    [run] = json.loads(armada("runs", "list", "--queue", "etl", "-o", "json").stdout)
    assert (run["run_name"], run["state"]["result_state"]) == ("<b>x", "CANCELED")
    failed = armada(
        "runs", "submit", "-", "--wait", stdin=json.dumps({"tasks": [failing("a")]}), code=1
    )
    assert "there is no Spark in /nowhere" in failed.stdout
    assert "runs list" in armada("runs", "get", "x", code=2).stderr
    assert "is part of Spark run" in armada("rerun", armada.jobs()[-1]["id"], code=None).stderr
