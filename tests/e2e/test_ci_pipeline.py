"""The pipeline of the README, run as it is written there, and in its longer form."""

import re
from xml.etree import ElementTree

import pytest

from harness import REPO

SHARD = """#!/bin/sh
echo "shard $ARMADA_ARRAY_INDEX sees $(cat version)"
case $ARMADA_ARRAY_INDEX in
  3) mkdir "$MARKS/tried" 2> /dev/null && { echo "a flake" >&2; exit 1; } ;;
  7) test -e "$MARKS/fixed" || { echo "expected <1> & got ]]>" >&2; exit 5; } ;;
  9) printf 'caf\\351 \\000 \\033[2J\\n' ;;
esac
echo "$ARMADA_ARRAY_INDEX" >> "$MARKS/done"
"""
REPORT = '#!/bin/sh\necho "report of $(wc -l < "$MARKS/done") shards"\n'

BY_IDS = """
ids=$(armadactl submit --job-set ci-42 --array 1-20 --retries 2 --git-snapshot -o id -- ./shard.sh)
armadactl submit --job-set ci-42 --after-any "$(echo $ids | tr ' ' ,)" -- ./report.sh
armadactl wait --job-set ci-42 --logs --junit report.xml --timeout 20m --cancel-on-signal
"""


def readme_pipeline():
    blocks = re.findall(r"```sh\n(.*?)```", (REPO / "README.md").read_text(), re.DOTALL)
    [block] = [each for each in blocks if "--junit" in each]
    return block


@pytest.mark.parametrize("script", [readme_pipeline(), BY_IDS], ids=["by_name", "by_ids"])
def test_the_pipeline_with_a_flaky_a_failing_and_a_binary_shard(armada, script):
    marks = armada.folder("marks")
    armada.env["MARKS"] = marks
    armada.write("shard.sh", SHARD, 0o755)
    armada.write("report.sh", REPORT, 0o755)
    armada.write("version", "old")
    armada.execute("git", "init", "--quiet")
    armada("create", "queue", "default", "--cordon")

    pipeline = armada.spawn("-ec", script, program="sh")
    pipeline.await_output("Submitted job")
    armada.write("version", "new")
    armada("uncordon", "queue", "default")
    result = pipeline.finish(code=1)

    *shards, report = armada.jobs()
    ends = {each["arrayIndex"]: (each["state"], each["attempts"]) for each in shards}
    sound = dict.fromkeys(range(1, 21), ("SUCCEEDED", 1))
    assert ends == {**sound, 3: ("SUCCEEDED", 2), 7: ("FAILED", 3)}
    assert armada.logs(report["id"]) == "report of 19 shards\n"
    assert re.findall(r"^\[.*\] shard \d+ sees (\w+)$", result.stdout, re.MULTILINE) == ["old"] * 20
    assert "flaky" in result.stdout + result.stderr
    assert "a flake" in armada("logs", "--attempt", "1", shards[2]["id"]).stderr
    assert b"caf\xe9 \0" in armada("logs", shards[8]["id"]).raw_stdout

    cases = list(ElementTree.parse(armada.work / "report.xml").iter("testcase"))
    [failed] = [each for each in cases if each.find("failure") is not None]
    assert (len(cases), "7" in failed.get("name")) == (21, True)
    assert "expected <1> & got ]]>" in "".join(failed.itertext())

    (marks / "fixed").touch()
    again = armada("rerun", "--job-set", "ci-42", "--failed", "-o", "id").stdout.strip()
    armada("wait", "--job-set", "ci-42")
    assert armada.logs(again) == "shard 7 sees old\n"
