#!/usr/bin/python3
"""Measures what forwarding costs, beside giving the same jobs to the remote directly.

Each turn has two new daemons on this machine, and runs from the submit until `--wait` has seen the
last job succeed. The two ways take turns, and the first turn only warms up.
"""

import argparse
import functools
import json
import socket
import sys
import tempfile
from pathlib import Path

from measuring import (
    REPO,
    SLOTS,
    compare,
    describe_machine,
    plain_env,
    positive,
    print_table,
    race,
    timed,
)

TARGET = 1.5


def turn(options: argparse.Namespace, forwarded: bool) -> float:
    armadactl = options.build_dir.resolve() / "bin/armadactl"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)

        def run(home: str, *arguments: object) -> float:
            env = {**plain_env(folder), "ARMADA_HOME": str(folder / home)}
            return timed([armadactl, *map(str, arguments)], env)

        main = {"name": "main", "image": "busybox", "command": ["/bin/true"]}
        jobs = [{"podSpec": {"containers": [main]}}] * options.jobs
        file = folder / "jobs.json"
        file.write_text(json.dumps({"queue": "default", "jobSetId": "bench", "jobs": jobs}))
        where = ["--on", "team"] if forwarded else ["--armadaUrl", f"localhost:{port}"]
        try:
            port_flags = "--grpc-listen", f"127.0.0.1:{port}", "--allow-anonymous"
            run("remote", "daemon", "start", "--cpus", SLOTS, *port_flags)
            run("local", "remote", "add", "team", f"localhost:{port}")
            return run("local", "submit", file, "--wait", *where)
        finally:
            for home in ("local", "remote"):
                run(home, "daemon", "stop", "--cancel-jobs")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build-dir", type=Path, default=REPO / "build", help="where the programs were built")
    add("--folder", default="/var/tmp", help="where to keep state")
    add("--jobs", type=positive, default=10_000, help="of /bin/true, on two slots")
    add("--turns", type=positive, default=5, help="for each way")
    options = parser.parse_args()

    print(describe_machine(Path(options.folder)))
    ways = (functools.partial(turn, options, forwarded) for forwarded in (True, False))
    row = compare(
        f"{options.jobs:,} forwarded jobs", "directly", race(options.turns, *ways), TARGET
    )
    print_table([row])
    return 0 if row.met else 1


if __name__ == "__main__":
    sys.exit(main())
