"""A real terminal: a shell in tmux, whose screen can be read."""

import re
import time
import unicodedata

import pytest

from harness import PATIENCE_SECONDS

PROMPT = "ready$"


def width(text):
    """The columns that text takes."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


class Terminal:
    """Its server is the sandbox's own, and ends with it."""

    def __init__(self, armada, columns=100, rows=30, **env):
        self._armada = armada
        self._env = {"LANG": "C.UTF-8", "SHELL": "/bin/sh", **env}
        shell = ["env", f"PS1={PROMPT} ", "bash", "--noprofile", "--norc"]
        self._tmux("start-server", ";", "set", "-g", "status", "off", ";",
                   "new-session", "-d", "-x", columns, "-y", rows, *shell)  # fmt: skip
        self.await_prompt()

    def _tmux(self, *words):
        own = ["-u", "-f", "/dev/null", "-S", self._armada.root / "tmux"]
        return self._armada.execute("tmux", *own, *words, env=self._env).stdout

    def type(self, line):
        self._tmux("send-keys", "-l", line, ";", "send-keys", "Enter")

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def resize(self, columns, rows):
        self._tmux("resize-window", "-x", columns, "-y", rows)

    def fact(self, name):
        """One of tmux's formats, such as `alternate_on`."""
        return self._tmux("display-message", "-p", f"#{{{name}}}").strip()

    def screen(self, *flags):
        """With -e it has its colours, and with -J wrapped lines are whole."""
        return self._tmux("capture-pane", "-p", *flags).rstrip()

    def await_screen(self, condition):
        """Returns the first screen that has a text, or that passes a test."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            screen = self.screen()
            if condition(screen) if callable(condition) else condition in screen:
                return screen
            if time.monotonic() > deadline:
                pytest.fail(f"the screen never had {condition!r}:\n{screen}")
            time.sleep(0.05)

    def await_prompt(self):
        return self.await_screen(lambda screen: screen.endswith(PROMPT))

    def start(self, command):
        """Runs a command on a clear screen. Its exit code is shown afterwards."""
        self.type(f"printf '\\033[H\\033[2J'; {command}; echo \"exit=$?\"")

    def finish(self, code=0):
        """The screen once the command has ended, without the lines that came after it."""
        screen = self.await_screen(lambda s: re.search(rf"exit=\d+\n{re.escape(PROMPT)}\Z", s))
        assert screen.split("\n")[-2].endswith(f"exit={code}"), screen
        return screen.rpartition("exit=")[0]
