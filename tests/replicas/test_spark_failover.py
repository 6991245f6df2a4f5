"""A Spark run on a joined machine, while its control plane changes leader."""

import harness
from harness import until
from replicas import TOKENS, Site
from spark_runs import HELD, Runs, on_this_machine, results, spark_processes, task


def test_each_new_leader_carries_a_run_on(armada, postgres, monkeypatch):
    monkeypatch.setattr(harness, "PATIENCE_SECONDS", 3 * harness.PATIENCE_SECONDS)
    spark = on_this_machine(armada, terminationGracePeriodSeconds=4)
    site = Site(armada, postgres, count=2, spark=spark).start()
    site.join("one", "--cpus", 2, "--memory", "8Gi")

    def follower():
        return Runs(site.others(site.leader())[0].http_address, TOKENS["admin"])

    def fail_over_when(state):
        follower().await_state(run_id, state)
        old = site.leader()
        old.crash()
        site.leader()
        old.start()

    until(lambda: site("get", "nodes", "-o", "json").stdout.count('"one"'), "it has joined")
    run_id = follower().submit(task("a", armada.write("held.py", HELD), armada.work / "go"))
    fail_over_when("Provisioning")
    fail_over_when("Running")
    armada.write("go", "")
    fail_over_when("Completed")

    assert results(follower().await_state(run_id)) == {"a": "SUCCESS"}
    assert follower().output(run_id)["logs"] == "began\nended\n"
    assert spark_processes() == []
