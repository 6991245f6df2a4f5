"""completions/, man/ and schema/: that they are up to date, and that their readers accept them."""

import json
import re
import shutil
import subprocess
import sys

import jsonschema
import pytest
import yaml

from harness import REPO, container, job, job_file, pod, require


def files_in(root):
    return {
        str(path.relative_to(root)): path.read_text()
        for folder in ("completions", "man", "schema")
        for path in (root / folder).iterdir()
    }


@pytest.fixture(scope="module")
def fresh(bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    script = REPO / "scripts/generate.py"
    subprocess.run([sys.executable, script, "--programs", bin_dir, "--into", folder], check=True)
    return folder


def test_the_committed_files_are_up_to_date(fresh):
    committed, wanted = files_in(REPO), files_in(fresh)

    stale = sorted(name for name in committed | wanted if committed.get(name) != wanted.get(name))

    assert not stale, f"run scripts/generate, and commit what it changes: {', '.join(stale)}"


def render(page):
    require(shutil.which("groff"), "groff")
    command = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=300n", page]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert result.stderr == ""
    return result.stdout


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-zA-Z][\w-]*", text)) - {"--help"}


def test_the_pages_have_every_command_option_and_example(armada_once, fresh):
    pages = {page.stem: render(page) for page in (fresh / "man").glob("*.1")}
    helps = re.findall(r"^# (.*)\n((?:(?!# ).*\n)*)", armada_once("docs").stdout, re.MULTILINE)

    assert len(helps) > 40
    for path, text in helps:
        page = pages["-".join(path.split()[:2])]
        assert path in page
        assert options_in(text) <= options_in(page), path
        for example in text.partition("Examples:\n")[2].splitlines():
            assert example.strip() in page
    for name in pages.keys() - {"armadactl"}:
        assert f"{name}(1)" in pages["armadactl"]


def test_the_daemons_page_has_its_options_and_no_hidden_one(armada_once, fresh):
    page = render(fresh / "man/armadad.8")

    assert options_in(armada_once.execute("armadad", "--help").stdout) <= options_in(page)
    assert re.search(r"--cpus N\s+Cpus to offer", page)
    assert re.search(r"--check\s+Only check", page)
    assert "armadad recover" in page
    assert "--ready-fd" not in page


@pytest.fixture(scope="module")
def validator(fresh):
    schema = json.loads((fresh / "schema/job.schema.json").read_text())
    kind = jsonschema.validators.validator_for(schema, default=None)
    kind.check_schema(schema)
    return kind(schema)


def faults(validator, text):
    """Where each is, as in "jobs.0.priority"."""
    return [
        ".".join(map(str, error.absolute_path))
        for document in yaml.safe_load_all(text)
        if document is not None
        for error in validator.iter_errors(document)
    ]


def test_the_schema_accepts_the_examples(validator):
    examples = [
        path for path in (REPO / "examples").glob("*.yaml") if "\njobs:" in path.read_text()
    ]

    assert len(examples) >= 3
    assert {path.name: faults(validator, path.read_text()) for path in examples} == {
        path.name: [] for path in examples
    }


def test_the_schema_judges_the_quirks_of_real_files(validator):
    found = {
        path.name: faults(validator, path.read_text())
        for path in (REPO / "tests/inputs").glob("*.yaml")
    }

    assert {name: places for name, places in found.items() if places} == {
        "bad-quantity.yaml": ["jobs.1.podSpec.containers.0.resources.requests.memory"],
        "misplaced-key.yaml": ["jobs.0"],
        "bare-scalars.yaml": [""],  # For the case of two keys, and for nothing else.
    }
    text = (REPO / "tests/inputs/bare-scalars.yaml").read_text()
    assert faults(validator, text.replace("Queue:", "queue:").replace("jobsetid", "jobSetId")) == []


def annotated(key, value):
    return job(annotations={f"armadactl/{key}": value})


FIRST = "jobs.0.podSpec.containers.0"
PROBE = {"httpGet": {"port": "http"}, "periodSeconds": 5}
# A job, and where its fault is.
JOBS = [
    (job(priority=1.5, labels={"n": 7, "none": None}, **{"x-note": [1]}), None),
    (job(requests={"cpu": 0.5, "memory": "1.5Gi", "ephemeral-storage": "1e6"}), None),
    (pod(container("true", livenessProbe=PROBE), volumes=[{"name": "v", "emptyDir": {}}]), None),
    ({"podSpecs": [job()["podSpec"]], "services": [{"type": "Headless", "ports": [80]}]}, None),
    (job(annotations={"armadactl/array": "1-9:2,20%3", "armadactl/retries": 2, "a/b": "c"}), None),
    ({"priority": 1}, "jobs.0"),
    (job(priorty=1), "jobs.0"),
    (job(priority="high"), "jobs.0.priority"),
    (job(labels=["a"]), "jobs.0.labels"),
    (job(services=[{"type": "Other", "ports": [80]}]), "jobs.0.services.0.type"),
    ({"podSpecs": [job()["podSpec"]] * 2}, "jobs.0.podSpecs"),
    (pod(), "jobs.0.podSpec.containers"),
    (pod(container("true"), activeDeadlineSeconds=0), "jobs.0.podSpec.activeDeadlineSeconds"),
    (pod(container("true"), hostNetwork="maybe"), "jobs.0.podSpec.hostNetwork"),
    (pod(container("true", args="a b")), f"{FIRST}.args"),
    (pod(container("true", env={"A": "b"})), f"{FIRST}.env"),
    (job(requests={"cpu": -1}), f"{FIRST}.resources.requests.cpu"),
    (job(requests={"memory": "Gi"}), f"{FIRST}.resources.requests.memory"),
    (annotated("retrys", "1"), "jobs.0.annotations"),
    (annotated("retries", "many"), "jobs.0.annotations.armadactl/retries"),
    (annotated("retries", 1001), "jobs.0.annotations.armadactl/retries"),
    (annotated("runtime", "vm"), "jobs.0.annotations.armadactl/runtime"),
    (annotated("array", "1..9"), "jobs.0.annotations.armadactl/array"),
]


def test_the_schema_and_submit_agree(armada_once, validator):
    for spec, place in JOBS:
        text = job_file([spec])
        result = armada_once("submit", "-", "--dry-run", stdin=text, code=None)

        assert faults(validator, text) == ([place] if place else []), spec
        assert (result.code == 2 or "unknown key" in result.stderr) == bool(place), result


@pytest.mark.parametrize("text", ["queue: q", "jobs: []", "jobs: {a: b}", "[]", "kind: Queue"])
def test_the_schema_refuses_what_is_no_job_file(validator, text):
    assert faults(validator, text)
