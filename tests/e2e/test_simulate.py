"""armadactl simulate, which needs no daemon."""

import contextlib
import csv
import json
import os
import pty
from xml.etree import ElementTree

import pytest

from harness import REPO

FILES = ("--clusters", "clusters.yaml", "--workloads", "workloads.yaml")


def template(number, runtime="1m", cpu=1, **fields):
    return {
        "number": number,
        "requirements": {"resourceRequirements": {"requests": {"cpu": cpu}}},
        "runtimeDistribution": {"minimum": runtime},
        **fields,
    }


def scenario(armada, queues, pool="cpu"):
    """One node of four cpus, and a template for each queue."""
    nodes = [{"number": 1, "totalResources": {"resources": {"cpu": 4}}}]
    clusters = [{"name": "site", "pool": pool, "nodeTemplates": nodes}]
    workload = [{"name": name, "jobTemplates": [jobs]} for name, jobs in queues.items()]
    armada.write("clusters.yaml", json.dumps({"clusters": clusters}))
    armada.write("workloads.yaml", json.dumps({"queues": workload}, indent=1))


def example(armada):
    for name in ("clusters.yaml", "workloads.yaml"):
        armada.write(name, (REPO / "examples/simulation" / name).read_text())


def results(armada, *flags):
    return json.loads(armada("simulate", *FILES, "-o", "json", *flags).stdout)


def test_the_example_runs_quietly_with_no_daemon(armada):
    example(armada)
    result = armada("simulate", *FILES)
    assert "6684 of 6684 jobs" in result.stdout
    assert [line.split()[0] for line in result.stdout.splitlines()[-4:]] == [
        "QUEUE",
        "research",
        "ci",
        "training",
    ]
    assert result.stderr == ""
    assert not armada.home.exists()


def test_the_seed_makes_a_run_repeatable(armada_once):
    example(armada_once)
    first = results(armada_once)
    assert first == results(armada_once, "--seed", 7)
    assert first["makespanSeconds"] != results(armada_once, "--seed", 8)["makespanSeconds"]


def test_figures_in_json_and_csv(armada_once):
    scenario(armada_once, {"a": template(6), "b": template(2)})
    summary = results(armada_once, "--csv", "out.csv")
    assert summary["makespanSeconds"] == 120
    assert summary["pools"] == [{"name": "cpu", "nodes": 1, "utilisation": {"cpu": 1}}]
    assert [queue["waitSeconds"]["mean"] for queue in summary["queues"]] == [40, 0]
    rows = csv.DictReader(armada_once.lines("out.csv"))
    assert [(row["seconds"], row["queue"], row["allocated_cpu"]) for row in rows] == [
        ("0", "a", "2"),
        ("0", "b", "2"),
        ("60", "a", "4"),
        ("60", "b", "0"),
        ("120", "a", "0"),
    ]


def test_names_stay_text(armada_once):
    name, pool = '=cmd|"x",<script>&é', "@</text>"
    scenario(armada_once, {name: template(1)}, pool)
    summary = results(armada_once, "--csv", "out.csv", "--svg", "out.svg")
    assert summary["queues"][0]["name"] == name
    row = next(csv.DictReader(armada_once.lines("out.csv")))
    assert (row["queue"], row["pool"]) == (f"'{name}", f"'{pool}")
    assert (
        f"{name} in pool {pool}"
        in ElementTree.parse(armada_once.work / "out.svg").getroot().itertext()
    )


@pytest.mark.parametrize(
    "flags",
    [
        ("--cycle", "50s", "--until", "3m"),
        ("--schedulerCyclePeriodSeconds=50", "--hardTerminationMinutes=3", "--enableFastForward"),
    ],
)
def test_the_cycle_and_the_time_to_stop_at(armada_once, flags):
    scenario(armada_once, {"a": template(40)})
    summary = results(armada_once, *flags)
    assert (summary["complete"], summary["makespanSeconds"], summary["finished"]) == (False, 180, 8)


def test_a_configuration_applies_and_unknown_keys_warn(armada_once):
    low = template(4, "1h", priorityClassName="low")
    scenario(armada_once, {"a": low, "b": template(1, cpu=4, earliestSubmitTime="1m")})
    armada_once.write(
        "config.yaml",
        "priorityClasses: {low: {priority: 1, preemptible: true}, high: {priority: 2}}\n"
        "defaultPriorityClassName: high\ncolour: red\n",
    )
    result = armada_once("simulate", *FILES, "--config", "config.yaml", "-o", "json")
    assert json.loads(result.stdout)["queues"][0]["preemptions"] == 4
    assert "config.yaml:3: colour: unknown key" in result.stderr


@pytest.mark.parametrize(
    ("jobs", "flags", "message"),
    [
        (template(-1), (), "workloads.yaml:7: queues[0].jobTemplates[0].number: found '-1'"),
        (template(1, cpu=5), (), "workloads.yaml:6: queues[0].jobTemplates[0]: its jobs can never"),
        (template(1), ("--clusters", "workloads.yaml"), "'clusters' is missing"),
        (template(1), ("--config", "nowhere.yaml"), "nowhere.yaml"),
        (template(1), ("--cycle", "0"), "--cycle: '0' is too short"),
        (template(1), ("--seed", "x"), "--seed: 'x' is not a whole number"),
        (template(1), ("--csv", "no/folder.csv"), "no/folder.csv"),
        (template(1), ("--svg", "./clusters.yaml"), "is given for another flag too"),
    ],
)
def test_bad_input_exits_2(armada_once, jobs, flags, message):
    scenario(armada_once, {"a": jobs})
    result = armada_once("simulate", *FILES, *flags, code=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_a_failed_write_is_a_failure(armada_once):
    scenario(armada_once, {"a": template(1)})
    assert "/dev/full" in armada_once("simulate", *FILES, "--csv", "/dev/full", code=1).stderr


def test_a_terminal_shows_progress_and_is_left_clean(armada_once):
    scenario(armada_once, {"a": template(8)})
    ours, theirs = pty.openpty()
    process = armada_once.popen("armadactl", "simulate", *FILES, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # How a terminal says that it has ended.
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert process.wait() == 0
    assert shown.startswith(b"\r0% of 8 jobs")
    assert b"\r\x1b[KMakespan:" in shown
