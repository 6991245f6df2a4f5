#!/usr/bin/python3
"""Plants bugs in copies of the sources, and checks that the simulation finds each."""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
PROGRAM = "tests/faults/fault_simulation"


@dataclass(frozen=True)
class Bug:
    name: str
    file: str
    sound: str
    broken: str
    fault: str = ""  # Words of the check that must be the one to find it.


RUNS, TABLE = "core/engine/runs.cc", "daemon/link/run_table.cc"
LEDGER, FORWARDS = "daemon/federation/ledger.cc", "core/engine/forwards.cc"
SNAPSHOT = "core/jobdb/snapshot.cc"
BUGS = [
    Bug("A lease is ordered again after a reboot", RUNS, "!same_epoch || run", "run"),
    Bug("A stop is not repeated on reconnecting", RUNS, "if (unwanted) Stop(job);", ""),
    Bug("A new node gets a job that is leased ahead", RUNS, " && !MayPlaceTwice()", ""),
    Bug(
        "A job starts before the one that it preempts has gone",
        "core/engine/start_gate.cc",
        "if (!crowded) return false;",
        "return false;",
    ),
    Bug("An executor obeys a repeated start", TABLE, "if (known) return false;", ""),
    Bug("A passed lease stops nothing", TABLE, "AddOrder(Order::STOP, run, orders);", ""),
    Bug("A submit in doubt is never sent again", LEDGER, "set.in_doubt.insert(number);", ""),
    Bug("A cancel gives up a job that may have arrived", LEDGER, " && !job.doubted", ""),
    Bug("A remote is not told of a cancel", FORWARDS, "remote->second.changed.insert(job);", ""),
    Bug(
        "A snapshot takes a lease ahead for a firm one",
        SNAPSHOT,
        "const bool ahead = run.phase == Run::Phase::kAhead;",
        "const bool ahead = false;",
    ),
    Bug(
        "A snapshot loses a job's id",
        SNAPSHOT,
        "saved.set_id(job.id.Bytes());",
        "saved.set_id(db.last_id().Bytes());",
        fault="was acknowledged, and is lost",
    ),
]


def compile_with(bug: Bug, build: Path, scratch: Path) -> Path:
    """Returns an object that stands in for the batch of sources which holds the file."""
    original = REPO / bug.file
    text = original.read_text()
    if text.count(bug.sound) != 1:
        sys.exit(f"{bug.file} no longer has `{bug.sound}` once; plant this bug another way")
    copy = scratch / original.name
    copy.write_text(text.replace(bug.sound, bug.broken))
    for unit in json.loads((build / "compile_commands.json").read_text()):
        if "/Unity/" in unit["file"] and f'"{original}"' in Path(unit["file"]).read_text():
            batch = scratch / "batch.cc"
            batch.write_text(Path(unit["file"]).read_text().replace(str(original), str(copy)))
            words = shlex.split(unit["command"])
            flags = [*words[: words.index("-o")], "-O0", "-w"]
            subprocess.run([*flags, "-c", batch, "-o", scratch / "bug.o"], cwd=build, check=True)
            return scratch / "bug.o"
    sys.exit(f"{build} has no batch with {bug.file}; build it with scripts/test")


def link_with(stand_in: Path, build: Path) -> Path:
    commands = subprocess.check_output(["ninja", "-t", "commands", "-s", PROGRAM], cwd=build)
    words = [word for word in shlex.split(commands.decode()) if word not in (":", "&&")]
    program, at = stand_in.with_suffix(""), words.index("-o")
    words[at : at + 2] = [str(stand_in), "-o", str(program)]
    subprocess.run(words, cwd=build, check=True)
    return program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=REPO / "build", help="a build with tests")
    parser.add_argument("--seeds", type=int, default=20_000, help="the most to try for one bug")
    parser.add_argument("--only", default="", help="plant the bugs whose names have this text")
    args = parser.parse_args()
    bugs = [bug for bug in BUGS if args.only in bug.name]
    if not bugs:
        parser.error(f"no bug's name has `{args.only}`")
    missed = 0
    for bug in bugs:
        with tempfile.TemporaryDirectory() as scratch:
            program = link_with(compile_with(bug, args.build, Path(scratch)), args.build)
            command = [str(program), "1", str(args.seeds)]
            said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        if " fails; " in said:
            fault = said.splitlines()[0].partition("internal error: ")[2].partition(" (")[0]
            print(f"{bug.name}: {said.splitlines()[-1].partition(' fails; ')[0]}: {fault}")
            if bug.fault not in fault:
                print(f"{bug.name}: NOT FOUND by the check that says `{bug.fault}`")
                missed += 1
        else:
            print(f"{bug.name}: NOT FOUND")
            missed += 1
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
