"""Jobs that come after others, and reruns."""

import json

import pytest

from api_client import Client, Code, refusal
from harness import FOREVER, UNKNOWN_ID, gang, job, job_file


def step(name, script="true", **annotations):
    own = {f"armadactl/{key}": value for key, value in {"name": name, **annotations}.items()}
    return job(script, annotations=own)


def verdicts(armada):
    """By name, of the jobs that are not superseded."""
    return {
        each["name"]: each["skipped"] or each["state"]
        for each in armada.jobs()
        if not each["supersededBy"]
    }


def rerun(armada, *arguments):
    return json.loads(armada("rerun", "-o", "json", *arguments).stdout)


def test_a_job_waits_for_its_parents_across_restarts(armada):
    armada.start(cpus=8)
    gates = armada.gate(), armada.gate()
    parents = [armada.submit(f"{gate.wait}; echo parent >> order") for gate in gates]
    child = armada.submit("echo child >> order", "--after", ",".join(parents))

    gates[0].open()
    armada.ended(parents[0])
    armada.crash()
    armada("daemon", "restart")
    waiting = json.loads(armada("describe", "job", child, "-o", "json").stdout)["waitingReason"]
    assert waiting == f"it waits for 1 of 2 jobs to succeed, first of all {parents[1]}"
    assert waiting in armada("get", "job-report", child).stdout
    gates[1].open()

    assert armada.ended(child)["state"] == "SUCCEEDED"
    assert armada.lines("order") == ["parent", "parent", "child"]


def test_dependants_of_a_failed_job_end_at_once_and_name_it(armada):
    gate = armada.gate()
    slow, bad = armada.submit(FOREVER), armada.submit(f"{gate.wait}; exit 3")
    child = armada.submit("touch ran", "--after", slow, "--after", bad)
    grandchild = armada.submit("touch ran", "--after", child)

    gate.open()

    assert armada.ended(child)["reason"] == f"skipped: it comes after job {bad}, which failed"
    assert child in armada.ended(grandchild)["reason"]
    late = armada("run", "--after", bad, "--", "touch", "ran", code=1)
    assert bad in late.stderr
    assert armada.states(slow, child) == ["RUNNING", "CANCELLED"]
    assert not (armada.work / "ran").exists()


def test_a_parent_is_judged_by_its_last_attempt(armada_once):
    flaky = armada_once.submit("test -e tried || { touch tried; exit 1; }", "--retries", "1")

    armada_once("run", "--after", flaky, "--", "true")


RUN, FAILED, SPARE = "SUCCEEDED", "ParentFailed", "NotNeeded"
PARENTS = ["good", "bad", "spare", "good,bad", "good,spare", "bad,spare"]
RULES = {
    "ALL_SUCCESS": [RUN, FAILED, SPARE, FAILED, RUN, FAILED],
    "at-least-one-success": [RUN, FAILED, SPARE, RUN, RUN, RUN],
    "NONE_FAILED": [RUN, FAILED, SPARE, FAILED, RUN, FAILED],
    "ALL_DONE": [RUN, RUN, SPARE, RUN, RUN, RUN],
    "AT_LEAST_ONE_FAILED": [SPARE, RUN, SPARE, RUN, SPARE, RUN],
    "ALL_FAILED": [SPARE, RUN, SPARE, SPARE, SPARE, SPARE],
}


@pytest.mark.parametrize("parents_have_ended", [False, True])
def test_each_rule(armada_once, parents_have_ended):
    armada = armada_once
    parents = [step("good"), step("bad", "false"), step("spare", afterFailure="good")]
    children = [step(f"any {p}", afterAny=p) for p in PARENTS]
    children += [step(f"{rule} {p}", after=p, runIf=rule) for rule in RULES for p in PARENTS]

    for jobs in [parents, children] if parents_have_ended else [children + parents]:
        armada.submit_jobs(jobs)
        armada("wait", "--job-set", "default", code=1)

    found = verdicts(armada)
    assert {rule: [found[f"{rule} {p}"] for p in PARENTS] for rule in RULES} == RULES
    assert {found[f"any {p}"] for p in PARENTS} == {RUN}


def test_a_handler_that_is_not_needed_fails_nothing(armada_once):
    armada = armada_once
    armada.submit("true", "--name", "build")
    armada.submit("false", "--name", "alert", "--after-failure", "build")

    armada("wait", "--job-set", "default")

    assert verdicts(armada) == {"build": RUN, "alert": SPARE}


def test_cancelling_a_parent_runs_its_handlers_and_cancelling_the_set_does_not(armada_once):
    armada = armada_once
    steps = [step("a", FOREVER), step("b", after="a"), step("handler", afterFailure="a")]
    steps += [step("c", FOREVER), step("last", afterAny="c")]
    a, _, handler, *_ = armada.submit_jobs(steps)

    armada("cancel", "job", a)
    armada.ended(handler)
    armada("cancel", "job-set", "default", "default")
    armada("wait", "--job-set", "default", code=1)

    assert list(verdicts(armada).values()) == [
        "CANCELLED",
        "ParentCancelled",
        RUN,
        *["CANCELLED"] * 2,
    ]


def test_a_name_or_an_element_stands_for_a_whole_array(armada_once):
    armada = armada_once
    armada.start(cpus=8)
    gate = armada.gate()
    script = f"[ $ARMADA_ARRAY_INDEX = 1 ] || {gate.wait}"
    ids = armada.submit(script, "--name", "shard", "--array", "1-3").split()

    armada("run", "--after", ids[0], "--", "true")
    whole = [
        armada.submit("true", "--after", form)
        for form in ("shard", f"array:{ids[0]}", "\n".join(ids), " ".join(ids))
    ]
    for each in whole:
        assert "waits for 2 of 3 jobs" in armada("describe", "job", each).stdout
    gate.open()

    armada("wait", *whole)


def test_parents_that_end_during_a_submit_are_counted(armada_once):
    armada = armada_once
    armada.submit("true", "--name", "quick", "--array", "1-1500")

    children = [armada.submit("true", "--after", "quick") for _ in range(20)]

    armada("wait", *children)
    jobs = armada.jobs()
    assert min(each["started"] for each in jobs[1500:]) >= max(e["ended"] for e in jobs[:1500])


def test_a_file_means_its_own_jobs_and_a_command_the_earlier_ones_of_its_name(armada_once):
    armada = armada_once
    steps = [step("second", after="first"), step("first", "test -e ready")]
    armada("submit", "-", "--wait", stdin=job_file(steps), code=1)
    armada.write("ready", "")

    armada("submit", "-", "--wait", stdin=job_file(steps))

    assert (
        "failed"
        in armada("run", "--name", "first", "--after", "first", "--", "true", code=1).stderr
    )


def test_a_gang_waits_whole(armada_once):
    armada = armada_once
    gate = armada.gate()
    parent = armada.submit(gate.wait, "--name", "parent")
    member = job(annotations={"armadactl/after": "parent", **gang("g", 2)})
    members, broken = armada.submit_jobs([member] * 2), armada.submit_jobs([member] * 2)
    uneven = job_file([member, job(annotations=gang("g", 2))])
    assert "starts whole" in armada("submit", "-", stdin=uneven, code=2).stderr

    armada("cancel", "job", broken[0])
    assert armada.ended(broken[1])["state"] == "REJECTED"
    gate.open()

    armada("wait", parent, *members)


def test_a_job_that_waits_for_a_pipeline_lends_its_room_to_it(armada_once):
    armada = armada_once
    armada.start(cpus=2)
    armada("create", "queue", "default", "--limit", "armada-default:cpu=0.5")
    inner = """
        armadactl submit -o id --name first --array 1-3%1 -- true > /dev/null
        armadactl run --after $(armadactl submit -o id --after first -- true) -- echo done"""

    assert armada("run", "--", "sh", "-c", inner).stdout == "done\n"


def test_cycles_and_unknown_parents_are_refused_and_queue_nothing(armada_once):
    armada = armada_once
    for options, words in [
        (["--after", UNKNOWN_ID], f"--after: no job has the id '{UNKNOWN_ID}'"),
        (["--after-any", "biuld"], "--after-any: 'biuld' is neither"),
        (["--after-failure", f"{UNKNOWN_ID},"], "--after-failure: an item of this list is empty"),
        (["--after", UNKNOWN_ID, "--after", ""], "--after"),
        (["--after", ""], "--after"),
        (["--name", "me", "--after", "me"], "cannot come after itself"),
        (["--run-if", "all-done"], "--run-if"),
        (["--after", "x", "--run-if", "often"], "ALL_SUCCESS"),
    ]:
        assert words in armada("submit", *options, "--", "true", code=2).stderr

    ring = [step("free"), step("a", after="free,b"), step("b", afterAny="c"), step("c", after="a")]
    for flags in ([], ["--dry-run"]):
        text = armada("submit", "-", *flags, stdin=job_file(ring), code=2).stderr
        assert "jobs[1].annotations.armadactl/after: this is a cycle" in text
        assert "a after b after c after a" in text
    twins = job_file([step("twin", after="twin")] * 2)
    assert "cycle" in armada("submit", "-", stdin=twins, code=2).stderr
    with Client.local(armada) as api:
        assert refusal(api.submit, *ring)[0] == Code.INVALID_ARGUMENT

    assert armada.jobs() == []


def test_armadas_clients_see_a_skipped_job_cancelled_with_the_reason(armada_once):
    armada_once.start()
    with Client.local(armada_once) as api:
        parent, child = api.submit(step("a", "false"), step("b", after="a"))
        armada_once.ended(child)

        history = api.history(child)

    assert list(history) == ["submitted", "queued", "cancelled"]
    assert parent in history["cancelled"].reason


def test_a_long_chain_in_any_order_is_skipped_and_rerun_whole(armada_once):
    armada = armada_once
    chain = [step(f"s{i}", after=f"s{i + 1}") for i in range(5000)] + [step("s5000", "false")]
    armada("submit", "-", "--wait", stdin=job_file(chain), code=1)

    assert len(rerun(armada, "--job-set", "default", "--failed")) == 5001


def test_many_names_of_earlier_jobs_each_find_their_own(armada_once):
    armada = armada_once
    armada.submit_jobs([step(f"p{i}", f"exit {i % 2}") for i in range(20)])

    armada.submit_jobs([step(f"c{i}", after=f"p{i}") for i in range(20)])

    armada("wait", "--job-set", "default", code=1)
    assert [verdicts(armada)[f"c{i}"] for i in range(20)] == [RUN, FAILED] * 10


# Reruns


def test_a_rerun_of_the_failed_brings_their_skipped_dependants(armada):
    script = "echo $ARMADA_ARRAY_ITEM $MARK; [ $ARMADA_ARRAY_ITEM = a ] || test -e fixed"
    options = ["--each-line", "-", "--name", "shard", "-o", "id"]
    ids = armada("submit", *options, "--", "sh", "-c", script, stdin="a\nb\nc", env={"MARK": "x"})
    ids = ids.stdout.split()
    armada.submit("true", "--name", "merge", "--after", "shard")
    armada.submit("true", "--name", "publish", "--after", "merge")
    armada.submit("true", "--name", "report", "--after-any", "shard")
    armada("wait", "--job-set", "default", code=1)

    for fixed in (False, True):
        if fixed:
            armada.write("fixed", "")
        new = json.loads(
            armada("rerun", "--job-set", "default", "--failed", "-o", "json", cwd="/").stdout
        )
        assert [each["name"] for each in new] == ["shard", "shard", "merge", "publish"]
        armada("wait", "--job-set", "default", code=0 if fixed else 1)

    assert [armada.logs(each["id"]) for each in new[:2]] == ["b x\n", "c x\n"]
    assert armada.logs(ids[1]) == "b x\n"
    assert armada.job(ids[1])["supersededBy"] == new[0]["supersedes"]
    armada("wait", ids[1], code=1)
    assert "no job" in armada("rerun", "--job-set", "default", "--failed").stderr
    before = armada.jobs()
    armada.stop()
    (armada.home / "views.db").unlink()
    assert armada.jobs() == before


def test_a_rerun_by_id_follows_earlier_reruns_and_needs_an_ended_job(armada_once):
    armada = armada_once
    first = armada.submit(f"test -e once && {FOREVER}; touch once", "--priority", "7")
    armada.ended(first)

    [second] = rerun(armada, first, first)
    assert (second["supersedes"], second["priority"]) == (first, 7)
    assert second["id"] in armada("rerun", first, code=1).stderr
    armada("cancel", "job", second["id"])
    armada.ended(second["id"])

    assert rerun(armada, "--job-set", "default", "--failed") == []
    assert rerun(armada, "--job-set", "default", "--cancelled")[0]["supersedes"] == second["id"]
    for bad in ([], ["--failed"], ["--job-set", "default"], [first, "--failed"], [UNKNOWN_ID]):
        armada("rerun", *bad, code=2)
    armada("rerun", "--job-set", "none", "--failed", code=2)


def test_a_rerun_keeps_an_arrays_limit_and_a_gang_whole(armada_once):
    armada = armada_once
    armada.start(cpus=8)
    armada("run", "--array", "1-3%1", "--", "sh", "-c", f"test -e again && {FOREVER}", code=1)
    members = [job(script, annotations=gang("g", 2)) for script in ("true", "false")]
    armada("wait", *armada.submit_jobs(members), code=1)
    armada.write("again", "")

    ids = [each["id"] for each in rerun(armada, "--job-set", "default", "--failed")]
    armada("wait", *ids[3:], code=1)
    armada.await_state("RUNNING", ids[0])

    assert armada.states(*ids) == ["RUNNING", "QUEUED", "QUEUED", "SUCCEEDED", "FAILED"]
    armada("cancel", "job", ids[0])
    armada.await_state("RUNNING", ids[1])
    [again] = rerun(armada, ids[0])
    assert "waits for 2 of 2 jobs" in armada("describe", "job", again["id"]).stdout


def test_pruning_a_failed_parent_does_not_let_its_dependant_run(armada_once):
    armada = armada_once
    parent = armada.submit("false", "--job-set", "old")
    skipped, ran = (armada.submit("true", flag, parent) for flag in ("--after", "--after-any"))
    armada("wait", skipped, ran, code=1)

    armada("prune", "--job-set", "old")

    assert "has since been pruned" in armada("rerun", skipped, code=1).stderr
    armada("wait", rerun(armada, ran)[0]["id"])
