"""Drives tests/unit/log/pulsar_shell: one replica's end of a log, in a process of its own."""

import json
import select
import subprocess
import tempfile

from harness import BUILD_DIR, PATIENCE_SECONDS, until


class PulsarShell:
    def __init__(self, log, env):
        """`log` is as in the configuration. `opened` is the code and text of opening it."""
        settings = [log["url"], log["adminUrl"], log["topic"], log.get("failoverTimeout", "30s")]
        settings += [log.get("tokenPath", ""), log.get("caPath", "")]
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [BUILD_DIR / "tests/unit/log/pulsar_shell", *settings],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
        )
        self.opened = self.answer()

    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def send(self, command):
        self.process.stdin.write(f"{command}\n".encode())

    def has_answer(self, seconds=0):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def answer(self):
        assert self.has_answer(PATIENCE_SECONDS), "the log does not answer"
        code, _, text = self.process.stdout.readline().decode().partition(" ")
        assert code, f"the shell ended with {self.process.wait()}: {self.errors()}"
        return code, text.strip()

    def attempt(self, command):
        self.send(command)
        return self.answer()

    def do(self, command):
        code, text = self.attempt(command)
        assert code == "OK", f"{command}: {code} {text}"
        return text

    def look(self):
        return json.loads(self.do("look"))

    def lead(self):
        until(lambda: self.attempt("claim")[0] == "OK", "a claim succeeds")
        return self

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def close(self):
        """Returns the exit code after an orderly end, and 0 if it was killed before."""
        if self.process.stdin.closed:
            return 0
        try:
            self.process.communicate(timeout=PATIENCE_SECONDS)
        finally:
            self.process.kill()
        return self.process.returncode
