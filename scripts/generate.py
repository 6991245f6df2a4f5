"""Writes completions/, man/ and schema/ from what the built programs say of themselves."""

import argparse
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# As `armadactl __describe` and `armadad --describe` print it.
Command = dict[str, Any]

SECTIONS = Path(__file__).resolve().parents[1] / "packaging" / "man"
COMPLETIONS = {"bash": "armadactl.bash", "zsh": "_armadactl", "fish": "armadactl.fish"}

# roff would print these as typographic marks, which cannot be pasted into a shell.
ESCAPES = {"-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha", '"': r"\(dq"}


def escape(text: str) -> str:
    return "".join(
        r"\e" if c == "\\" else ESCAPES.get(c, c) if c.isascii() else rf"\[u{ord(c):04X}]"
        for c in text
    )


def bold(text: str) -> str:
    return rf"\fB{escape(text)}\fR"


def italic(text: str) -> str:
    return rf"\fI{escape(text)}\fR"


def line(text: str) -> str:
    """A line of text as it is, which roff must not take for a request."""
    return (r"\&" if text.startswith(".") else "") + escape(text)


def sentence(text: str) -> str:
    """Help text, with what is in backticks in bold."""
    pieces = re.split("`([^`]*)`", text.rstrip(".") + ".")
    return line(pieces[0]) + "".join(
        escape(piece) if i % 2 else bold(piece) for i, piece in enumerate(pieces[1:])
    )


def page_name(command: Command) -> str:
    return str(command["path"]).replace(" ", "-")


def runnable(command: Command) -> Iterator[Command]:
    if command["runs"]:
        yield command
    for below in command["commands"]:
        yield from runnable(below)


def synopsis(command: Command) -> str:
    words = [bold(command["path"])]
    if command["options"]:
        words.append(f"[{italic('OPTION')}...]")
    for argument in command["arguments"]:
        name = italic(argument["name"])
        words.append(f"[{name}...]" if argument["repeats"] else name)
    if command["takesCommand"]:
        tail = f"{bold('--')} {italic('COMMAND')} [{italic('ARG')}...]"
        words.append(f"[{tail}]" if command["arguments"] else tail)
    return " ".join(words)


def parameters(command: Command) -> Iterator[str]:
    for argument in command["arguments"]:
        yield from (".TP", italic(argument["name"]), sentence(argument["help"]))
    heading = ""
    for option in command["options"]:
        if option["heading"] != heading:
            heading = option["heading"]
            yield from (".PP", escape(heading or "Other options") + ":")
        names = ", ".join(bold(name) for name in (option["shortName"], option["name"]) if name)
        yield ".TP"
        yield f"{names} {italic(option['type'])}" if option["type"] else names
        yield sentence(option["help"])


def examples(command: Command) -> Iterator[str]:
    yield from (".RS 4", ".EX", *map(line, command["examples"]), ".EE", ".RE")


def opening(command: Command, section: int, summary: str) -> Iterator[str]:
    name = page_name(command)
    yield r".\" Written by scripts/generate. Change the definitions, not this file."
    yield f'.TH "{escape(name.upper())}" {section} "" "Armada" "Armada Manual"'
    # A hyphen at a line's end would look like part of an option.
    yield from (".nh", ".ad l", ".SH NAME")
    yield rf"{escape(name)} \- {escape(summary.replace('`', ''))}"


def synopses(command: Command) -> Iterator[str]:
    yield ".SH SYNOPSIS"
    yield "\n.br\n".join(map(synopsis, runnable(command)))


def subcommands(command: Command) -> Iterator[str]:
    below = [each for each in runnable(command) if each is not command]
    if below:
        yield ".SH COMMANDS"
    for each in below:
        yield from (f'.SS "{escape(each["path"])}"', sentence(each["summary"]))
        if each["aliases"]:
            yield f"Also called {', '.join(map(bold, each['aliases']))}."
        yield from parameters(each)
        if each["examples"]:
            yield from (".PP", "For example:", *examples(each))


def command_page(command: Command) -> Iterator[str]:
    yield from opening(command, 1, command["summary"])
    yield from synopses(command)
    yield from (".SH DESCRIPTION", sentence(command["summary"]))
    yield from parameters(command)
    yield from subcommands(command)
    if command["runs"] and command["examples"]:
        yield from (".SH EXAMPLES", *examples(command))
    yield ".SH SEE ALSO"
    yield f"{bold('armadactl')}(1), for the options of every command and the exit status."


def client_page(root: Command) -> Iterator[str]:
    yield from opening(root, 1, "submit and steer batch jobs")
    yield ".SH SYNOPSIS"
    yield f"{bold('armadactl')} [{italic('OPTION')}...] {italic('COMMAND')} [{italic('ARG')}...]"
    yield from (".SH DESCRIPTION", sentence(root["summary"]), ".SH COMMANDS")
    for command in root["commands"]:
        yield from (".TP", f"{bold(page_name(command))}(1)", sentence(command["summary"]))
    yield from (".SH OPTIONS", f"Every command takes these, and {bold('--help')}.")
    yield from parameters(root)
    yield from (".SH EXAMPLES", *examples(root))
    yield (SECTIONS / "armadactl.roff").read_text().rstrip()


def daemon_page(root: Command) -> Iterator[str]:
    yield from opening(root, 8, "queue, schedule and run batch jobs")
    yield from synopses(root)
    yield from (".SH DESCRIPTION", sentence(root["summary"]), ".SH OPTIONS")
    yield from parameters(root)
    yield from subcommands(root)
    yield from (".SH EXAMPLES", *examples(root))
    yield (SECTIONS / "armadad.roff").read_text().rstrip()


def layout(value: Any, indent: str = "") -> str:
    """JSON with each short value on one line, so that a change makes a small difference."""
    flat = json.dumps(value)
    if len(flat) <= 80 or not isinstance(value, dict):
        return flat
    inner = indent + "  "
    members = (f"{inner}{json.dumps(key)}: {layout(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def generate(programs: Path) -> dict[str, str]:
    def ask(program: str, *arguments: str) -> str:
        return subprocess.check_output([programs / program, *arguments], encoding="utf-8")

    client = json.loads(ask("armadactl", "__describe"))
    pages = {
        "armadactl.1": client_page(client),
        "armadad.8": daemon_page(json.loads(ask("armadad", "--describe"))),
        **{f"{page_name(command)}.1": command_page(command) for command in client["commands"]},
    }
    return {
        **{f"man/{name}": "\n".join(lines) + "\n" for name, lines in pages.items()},
        **{
            f"completions/{name}": ask("armadactl", "completion", shell)
            for shell, name in COMPLETIONS.items()
        },
        "schema/job.schema.json": layout(json.loads(ask("armadactl", "schema"))) + "\n",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the folder of the programs")
    parser.add_argument("--into", type=Path, required=True, help="the root of the checkout")
    arguments = parser.parse_args()

    files = generate(arguments.programs.resolve())
    for folder in {arguments.into / Path(name).parent for name in files}:
        shutil.rmtree(folder, ignore_errors=True)  # With the page of any command that is gone.
        folder.mkdir(parents=True)
    for name, text in files.items():
        (arguments.into / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
