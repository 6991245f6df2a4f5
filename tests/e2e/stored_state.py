"""What the maker of tests/stored_state and its tests agree on.

A version's folder there has `state.tar.xz` and `said.json`. The archive is a small fleet just after
a power cut, under the names that a sandbox gives its folders:

    state                    a control plane, which also runs jobs
    site-team                the daemon that is its remote
    executor-throw-away-*    two machines that have joined it
    backup.db                what `armadad backup` wrote before the cut
    throw-away-tokens.json   join tokens, which admit to no control plane but this one
"""

import json

from harness import REPO

STORED = REPO / "tests/stored_state"
HOST = "host"
BACKUP = "backup.db"
TOKENS = "throw-away-tokens.json"
REMOTE = "team"
# One trusts the control plane by a fingerprint, and one by a file. Each has a pool of its name.
PINNING, TRUSTING = EXECUTORS = "throw-away-pinning", "throw-away-trusting"
# The job set of the jobs that the power cut caught on their way. Each has a name of its own.
CAUGHT = "caught"


def shown(armada, *arguments):
    return json.loads(armada(*arguments, "-o", "json").stdout)


def history(armada):
    """What armadactl says of all that opening the state folder does not change."""

    def events(queue, job_set):
        lines = armada("watch", queue, job_set, "--raw", "--exit-if-inactive").stdout.splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]

    def listed(what, *keys):
        return [{key: each[key] for key in keys} for each in shown(armada, *what.split())]

    jobs = [each for each in armada.jobs() if each["jobSet"] != CAUGHT]
    sets = sorted({(each["queue"], each["jobSet"]) for each in jobs if each["queue"] != "held"})
    ran = [each["id"] for each in jobs if each["attempts"] > 0]
    return {
        "jobs": [
            shown(armada, "describe", "job", each["id"]) | {"waitingReason": None} for each in jobs
        ],
        "logs": [[(log := armada("logs", each)).stdout, log.stderr] for each in ran],
        "events": [events(*each) for each in sets],
        "queues": armada("get", "queues").stdout,
        "policies": armada("get", "retry-policies").stdout,
        "runs": shown(armada, "runs", "list"),
        "tokens": [each | {"connected": None} for each in shown(armada, "get", "join-tokens")],
        "executors": listed("get executors", "name", "cordoned"),
    }
