"""Runs clang-tidy in parallel, on those files that it has not already passed.

A pass is remembered under a hash of all that decides it: the clang-tidy build, its configuration,
the compile command, and the content of every file that the compiler would read. The checkout's
own path is left out, so a fresh clone starts warm. Failures are never remembered.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Earlier versions also match every system header, which takes most of their time.
CLANG_TIDY = "clang-tidy-22"
SCAN_DEPS = "clang-scan-deps-22"
# The commands are GCC's, whose warning flags mean something else to clang. The build checks those.
CLANG_FLAGS = ["-Wno-error", "-Wno-unknown-warning-option", "-Qunused-arguments"]
TIDY_FLAGS = ["--quiet", *(f"--extra-arg={flag}" for flag in CLANG_FLAGS)]
FORGET_AFTER_SECONDS = 30 * 24 * 3600
CPUS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Unit:
    """One source file or a batch of them, and what it is compiled with."""

    source: Path
    command: str
    inputs: frozenset[Path]  # With links resolved, since the build reaches headers through links.


@functools.cache
def resolve(path: str) -> Path:
    return Path(path).resolve()


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def is_batch(source: Path) -> bool:
    return source.parent.name == "Unity"


def load_units(build: Path) -> list[Unit]:
    """The project's own units."""
    entries = {
        source: entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if not (source := resolve(entry["file"])).is_relative_to(build) or is_batch(source)
    }
    with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
        for_clang = [
            {**entry, "command": " ".join([entry["command"], *CLANG_FLAGS])}
            for entry in entries.values()
        ]
        json.dump(for_clang, database)
        database.flush()
        scan = subprocess.run(
            [SCAN_DEPS, "-format=experimental-full", f"-compilation-database={database.name}"],
            stdout=subprocess.PIPE,
            check=False,
        )
    if scan.returncode != 0:
        sys.exit("tidy: the sources cannot be preprocessed; see the errors above")
    return [
        Unit(source, entries[source]["command"], frozenset(map(resolve, command["file-deps"])))
        for unit in json.loads(scan.stdout)["translation-units"]
        for command in unit["commands"]
        for source in [resolve(command["input-file"])]
    ]


def select(units: list[Unit], files: set[Path]) -> list[Unit]:
    """The units of the sources, and for each header that those do not reach, one that does."""
    sources = {file for file in files if file.suffix == ".cc"}
    chosen = [unit for unit in units if unit.inputs & sources]
    for file in sorted(files):
        if any(file in unit.inputs for unit in chosen):
            continue
        readers = [unit for unit in units if file in unit.inputs]
        if not readers:
            sys.exit(f"tidy: no target compiles {os.path.relpath(file)}; add it to one")
        chosen.append(min(readers, key=lambda u: len(u.inputs)))
    return chosen


def cache_key(unit: Unit, program: Path) -> str:
    configs = [
        config
        for folder in unit.source.parents
        if folder.is_relative_to(ROOT) and (config := folder / ".clang-tidy").exists()
    ]
    facts = [*TIDY_FLAGS, unit.command]
    # A batch only names its sources, by paths that differ between checkouts.
    inputs = [path for path in unit.inputs if not is_batch(path)]
    facts += [f"{path} {digest(path)}" for path in [program, *configs, *inputs]]
    portable = sorted(fact.replace(f"{ROOT}/", "<root>/") for fact in facts)
    return hashlib.sha256("\n".join(portable).encode()).hexdigest()


def unchanged_since(unit: Unit, moment: float) -> bool:
    """After an edit in mid-run, a pass may not be of the content that was hashed."""
    return all(path.exists() and path.stat().st_mtime < moment for path in unit.inputs)


def run_tidy(unit: Unit, build: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [CLANG_TIDY, *TIDY_FLAGS, "-p", build, unit.source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def count_unused_usings(sources: list[Path]) -> int:
    """misc-unused-using-decls does not look into the sources of a batch, so this does."""
    count = 0
    for source in sources:
        code = re.sub(r"//.*", "", source.read_text())
        for name in re.findall(r"^using [\w:]*::(\w+);", code, re.MULTILINE):
            if len(re.findall(rf"\b{name}\b", code)) == 1:
                print(f"{os.path.relpath(source)}: the using-declaration of {name} is unused")
                count += 1
    return count


def forget_unused(cache: Path) -> None:
    for verdict in cache.iterdir():
        if verdict.stat().st_mtime < time.time() - FORGET_AFTER_SECONDS:
            verdict.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=resolve, required=True, help="a configured build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("files", type=resolve, nargs="+", help="sources and headers")
    args = parser.parse_args()

    program = shutil.which(CLANG_TIDY)
    if program is None:
        sys.exit(f"tidy: {CLANG_TIDY} is missing; run scripts/install-deps lint")
    started = time.time()
    units = select(load_units(args.build), set(args.files))
    args.cache.mkdir(parents=True, exist_ok=True)
    verdicts = {unit: args.cache / cache_key(unit, resolve(program)) for unit in units}
    due = [unit for unit in units if not verdicts[unit].exists()]
    for unit in set(units) - set(due):
        verdicts[unit].touch()
    forget_unused(args.cache)

    # The heaviest go first, so that no core is left alone with one at the end.
    due.sort(key=lambda unit: len(unit.inputs), reverse=True)
    failures = count_unused_usings([file for file in args.files if file.suffix == ".cc"])
    pool = ThreadPoolExecutor(CPUS)
    try:
        runs = {pool.submit(run_tidy, unit, args.build): unit for unit in due}
        for done, run in enumerate(as_completed(runs), start=1):
            unit, result = runs[run], run.result()
            print(f"[{done}/{len(due)}] {os.path.relpath(unit.source)}", flush=True)
            if result.returncode != 0:
                failures += 1
                print(result.stdout, flush=True)
            elif unchanged_since(unit, started):
                verdicts[unit].touch()
    finally:
        pool.shutdown(cancel_futures=True)

    print(f"checked {len(due)}, passed before {len(units) - len(due)}, with findings {failures}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
