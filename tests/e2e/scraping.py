"""Reads /metrics, and holds every answer to promtool's checks."""

import http.client
import os
import re
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE_SECONDS

LABEL = r'(\w+)="((?:[^"\\]|\\.)*)"'


def promtool(*arguments, stdin=""):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "armada"
    unpacked = Path(os.environ.get("PROMETHEUS_FOLDER", cache / "prometheus")) / "usr/bin"
    program = shutil.which("promtool") or shutil.which("promtool", path=unpacked)
    if program is None:
        pytest.fail("promtool is missing; run scripts/install-deps test")
    done = subprocess.run(
        [program, *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def fetch(address, ca_file=None, **headers):
    """The status and the body."""
    connection = http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)
    if ca_file:
        trust = ssl.create_default_context(cafile=ca_file)
        connection = http.client.HTTPSConnection(address, timeout=PATIENCE_SECONDS, context=trust)
    try:
        connection.request("GET", "/metrics", headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


class Scrape:
    """Calling it gives the sum of the series that have those labels, or None if there are none."""

    def __init__(self, address, ca_file=None, **headers):
        status, self.text = fetch(address, ca_file, **headers)
        assert status == 200, self.text
        assert promtool("check", "metrics", stdin=self.text) == ""
        lines = [line.rpartition(" ") for line in self.text.split("\n")[:-1] if line[0] != "#"]
        assert len({series for series, _, _ in lines}) == len(lines)
        self.samples = []
        for series, _, value in lines:
            name, _, rest = series.partition("{")
            labels = {key: re.sub(r"\\(.)", r"\1", text) for key, text in re.findall(LABEL, rest)}
            self.samples.append((name, labels, float(value)))

    def _matching(self, name, wanted):
        return [s[1:] for s in self.samples if s[0] == name and wanted.items() <= s[1].items()]

    def __call__(self, name, **labels):
        values = [value for _, value in self._matching(name, labels)]
        return sum(values) if values else None

    def by(self, label, name, **labels):
        """Sums by one label, without those that are 0."""
        sums = {}
        for found, value in self._matching(name, labels):
            sums[found[label]] = sums.get(found[label], 0) + value
        return {key: value for key, value in sums.items() if value}
