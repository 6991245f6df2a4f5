"""What the build promises: an installation that works, and layers that hold."""

import collections
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from harness import BUILD_DIR, REPO


def test_an_installation_runs_a_job(armada_once):
    armada = armada_once
    prefix = armada.root / "prefix"
    subprocess.run(["cmake", "--install", BUILD_DIR, "--prefix", prefix], check=True)
    # As in ~/bin: a link to the one program, and the other nowhere on the PATH.
    link = armada.folder("links") / "armadactl"
    link.symlink_to(prefix / "bin/armadactl")
    armada.env["PATH"] = f"{link.parent}:/usr/bin:/bin"

    assert armada("run", "--", "echo", "installed").stdout == "installed\n"
    assert os.readlink(f"/proc/{armada.status()['pid']}/exe") == str(prefix / "bin/armadad")


def header_in(folder):
    return min((REPO / folder).rglob("*.h")).relative_to(REPO)


def preprocess(folder, header):
    """Includes `header` with the flags of each target in `folder`."""
    commands = {
        entry["command"].partition(" -o ")[0]: entry["directory"]
        for entry in json.loads((BUILD_DIR / "compile_commands.json").read_text())
        # A batch of sources is in the build's folder of the same name.
        if any(Path(entry["file"]).is_relative_to(top / folder) for top in (REPO, BUILD_DIR))
    }
    assert commands
    return [
        subprocess.run(
            [*shlex.split(command), "-E", "-x", "c++", "-"],
            input=f'#include "{header}"\n',
            cwd=directory,
            env={**os.environ, "LC_ALL": "C"},
            capture_output=True,
            text=True,
            check=False,
        )
        for command, directory in commands.items()
    ]


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("cli", "daemon"),
        ("daemon", "cli"),
        ("core", "cli"),
        ("core", "daemon"),
        ("core/jobdb", "core/engine"),
        ("core/engine", "core/os"),
        ("core/scheduler", "core/os"),
        ("daemon/supervisor", "daemon/rpc"),
    ],
)
def test_a_wrong_way_include_fails(folder, forbidden):
    header = header_in(forbidden)

    for result in preprocess(folder, header):
        assert f"{header}: No such file" in result.stderr or "file not found" in result.stderr


def test_a_right_way_include_works():
    assert [result.stderr for result in preprocess("core/engine", header_in("core/jobdb"))] == [""]


def test_no_two_headers_define_types_of_one_name():
    """The linker would quietly use the code of either for both."""
    places = collections.defaultdict(list)
    for header in (path for top in ("core", "daemon", "cli") for path in (REPO / top).rglob("*.h")):
        text = header.read_text()
        namespace = re.search(r"^namespace (armada[\w:]*) \{", text, re.MULTILINE)
        for name in re.findall(r"^(?:class|struct|enum class) (\w+) [^;\n]*\{", text, re.MULTILINE):
            places[namespace[1], name].append(header.relative_to(REPO))
    # The two programs share only `core`.
    clashes = {
        name: paths
        for name, paths in places.items()
        if any(len([p for p in paths if p.parts[0] != other]) > 1 for other in ("cli", "daemon"))
    }
    assert len(places) > 100
    assert clashes == {}
