"""Follows a page of the manual, word for word.

A block is followed if its first line is a comment that says where, such as "# On the server".
"""

import re

import yaml

from harness import REPO

# The words in capitals that a reader replaces, and where in a command's output they are found.
PRINTED = {
    "TOKEN": r"(?:--token|^token:) (\S+)",
    "HASH": r"--ca-sha256 (\S+)",
    "DIGITS": r"^tokenSha256: (\S+)",
}


def merged(old, new):
    if not isinstance(old, dict):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


class Reader:
    """`hosts` is by the comment up to its first comma. `words` are replaced wherever they stand."""

    def __init__(self, page, hosts, words):
        self.words = dict(words)
        self._hosts = hosts
        text = (REPO / "docs" / page).read_text()
        self._blocks = re.findall(r"^```(sh|yaml)\n# (.*?)\n(.*?)^```", text, re.M | re.S)

    def follow_through(self, text):
        """Goes on up to the next block that has `text`. Returns what that one printed."""
        while True:
            language, comment, body = self._blocks.pop(0)
            host = self._hosts[comment.partition(",")[0]]
            if language == "sh":
                printed = self._run(host, self._filled_in(body))
            else:
                printed = self._edit(host, comment.split()[-1], self._filled_in(body))
            if text in body:
                return printed

    def at_end(self):
        return not self._blocks

    def _filled_in(self, body):
        for word, value in self.words.items():
            body = re.sub(rf"\b{re.escape(word)}\b", value, body)
        return body

    def _run(self, host, script):
        printed = host.execute("sh", "-exc", script).stdout
        for word, pattern in PRINTED.items():
            if found := re.search(pattern, printed, re.M):
                self.words[word] = found[1]
        return printed

    @staticmethod
    def _edit(host, name, text):
        path = host.user_home / name[2:] if name.startswith("~/") else host.home / name
        if path.exists():
            text = yaml.safe_dump(merged(yaml.safe_load(path.read_text()), yaml.safe_load(text)))
        path.write_text(text)
        return ""
