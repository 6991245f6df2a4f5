"""armadactl's configuration file, and the commands that read and rewrite it."""

import json
import os
import shutil
import stat

import pytest

from harness import INVOKER, NOBODY, require
from recorder import Recorder, queue_stream

CONTEXTS = "contexts:\n  staging: {armadaUrl: 'localhost:1'}\n  prod: {armadaUrl: 'localhost:2'}\n"


def configure(armada, content, mode=0o644):
    return armada.write(armada.user_home / ".armadactl.yaml", content, mode)


@pytest.fixture
def server():
    with Recorder({"api.Submit/GetQueues": queue_stream()}) as recorder:
        yield recorder


def test_the_commands_print_armadas_lines(armada):
    configure(armada, "currentContext: staging\n" + CONTEXTS)

    def config(*words, **options):
        return armada("config", *words, **options).stdout

    assert config("get-contexts") == "Available contexts: prod, staging (current)\n"
    assert config("current-context") == "Current context: staging\n"
    assert config("use-context", "prod") == "Current context set to prod\n"
    assert config("get-contexts") == "Available contexts: prod (current), staging\n"
    assert config("current-context", "-c", "staging") == "Current context: staging\n"
    chosen = {"CURRENTCONTEXT": "staging"}
    assert config("get-contexts", env=chosen) == "Available contexts: prod, staging (current)\n"
    assert "CURRENTCONTEXT is set" in armada("config", "use-context", "prod", env=chosen).stderr
    assert not armada.home.exists()


def test_with_no_file_there_is_only_this_machine(armada):
    assert armada("config", "get-contexts").stdout == "Available contexts: \n"
    assert armada("config", "current-context").stdout == "Current context: \n"

    armada("config", "use-context", "local")

    path = armada.user_home / ".armadactl.yaml"
    assert path.read_text() == "currentContext: local\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert armada("config", "get-contexts").stdout == "Available contexts: local (current)\n"


def test_use_context_decides_where_commands_go(armada_once, server):
    armada = armada_once
    configure(armada, f"contexts:\n  team: {{armadaUrl: '{server.url}'}}\n")
    assert "use-context" in armada("get", "queues", code=2).stderr

    armada("config", "use-context", "TEAM")
    armada("get", "queues")
    assert len(server.take_calls()) == 1

    armada("config", "use-context", "local")
    assert armada("run", "--", "echo", "here").stdout == "here\n"
    assert server.take_calls() == []


KEPT = "# Équipe 🚀\nother: &shared {currentContext: staging}  # kept\n" + CONTEXTS
FLOW = '"contexts": {"staging": {}, "prod": {}}'

EDITS = {
    "comments": (KEPT + "currentContext:   staging  # why\n", "staging  # why", "prod  # why"),
    "quoted": ("'currentContext': \"staging\"\n" + KEPT, '"staging"', "prod"),
    "other case": ("CURRENTCONTEXT: gone\n" + KEPT, "gone", "prod"),
    "empty": ("currentContext: # none\n" + KEPT, ": # none", ": prod # none"),
    "next line": ("currentContext:\n  gone\n" + KEPT, "gone", "prod"),
    "block": ("currentContext: >-\n  gone\n\n" + KEPT, ">-\n  gone", "prod"),
    "alias": ("x-first: &first gone\ncurrentContext: *first\n" + KEPT, "*first", "prod"),
    "merged": ("<<: {currentContext: gone}\n" + KEPT, "<<", "currentContext: prod\n<<"),
    "absent": ("---\n" + KEPT, "other:", "currentContext: prod\nother:"),
    "indented": ("  contexts: {prod: {}}", "contexts", "currentContext: prod\n  contexts"),
    "CRLF": (KEPT.replace("\n", "\r\n") + "currentContext: gone\r\n", "gone", "prod"),
    "CRLF, absent": (KEPT.replace("\n", "\r\n"), "other:", "currentContext: prod\r\nother:"),
    "BOM": ("\ufeffcurrentContext: gone\n" + KEPT, "gone", "prod"),
    "JSON": ('{\n\t"currentContext": "gone",\n\t' + FLOW + "\n}\n", "gone", "prod"),
    "JSON, escapes": (
        r'{"x-a": "\ud83d\uDE80", "currentContext": "x1",' + FLOW + "}",
        "x1",
        "prod",
    ),
    "JSON, absent": ("{" + FLOW + "}", '"contexts"', '"currentContext": "prod","contexts"'),
}


@pytest.mark.parametrize(("before", "old", "new"), EDITS.values(), ids=EDITS)
def test_use_context_changes_nothing_else(armada_once, before, old, new):
    path = configure(armada_once, before)
    assert before.count(old) == 1

    armada_once("config", "use-context", "prod")

    assert path.read_bytes() == before.replace(old, new).encode()
    assert armada_once("config", "current-context").stdout == "Current context: prod\n"


def test_a_file_in_utf16_keeps_its_text(armada_once):
    path = configure(armada_once, ("currentContext: gone\n" + KEPT).encode("utf-16"))

    armada_once("config", "use-context", "prod")

    assert path.read_text() == "currentContext: prod\n" + KEPT


@pytest.mark.parametrize("name", ["no", "null", "010", "a: b # c", 'say "\\"', "é", "eu.west"])
def test_a_name_stays_text(armada_once, name):
    configure(armada_once, f"contexts:\n  {json.dumps(name)}: {{}}\n")

    armada_once("config", "use-context", name)

    assert armada_once("config", "get-contexts").stdout == f"Available contexts: {name} (current)\n"


def test_the_file_is_replaced_whole_behind_its_link(armada):
    folder = armada.folder("dotfiles")
    real = armada.write(folder / "armada.yaml", CONTEXTS, 0o640)
    link = armada.user_home / ".armadactl.yaml"
    link.symlink_to("../dotfiles/armada.yaml")

    with real.open() as opened_before:
        armada("config", "use-context", "prod")
        assert opened_before.read() == CONTEXTS

    assert link.is_symlink()
    assert real.read_text() == "currentContext: prod\n" + CONTEXTS
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert list(folder.iterdir()) == [real]


def test_root_leaves_the_file_to_its_owner(armada_once):
    require(INVOKER.uid == 0, "root")
    path = armada_once.write("theirs.yaml", CONTEXTS, 0o600)
    os.chown(path, NOBODY.uid, NOBODY.gid)

    assert armada_once("config", "use-context", "prod", "--config", "theirs.yaml").stdout == ""

    assert path.read_text() == "currentContext: prod\n" + CONTEXTS
    assert (path.stat().st_uid, path.stat().st_gid) == (NOBODY.uid, NOBODY.gid)


def test_a_read_only_file_is_changed_only_by_root(armada):
    path = configure(armada, CONTEXTS, 0o444)
    is_root = armada.user.uid == 0

    result = armada("config", "use-context", "prod", code=0 if is_root else 1)

    assert (path.read_text() != CONTEXTS) == is_root
    assert is_root or "cannot write it" in result.stderr


@pytest.mark.parametrize(
    ("content", "code", "message"),
    [
        ("contexts: {staging: {}}\n", 2, "use one of: staging, local"),
        ("contexts: {prod: [\n", 2, ".armadactl.yaml:"),
        ("contexts: [prod]\n", 2, ":1: contexts is not a map"),
        ("currentContext: [prod]\n" + CONTEXTS, 2, ":1: currentContext is not a name"),
        ("currentContext: &a staging\nother: *a\n" + CONTEXTS, 1, "by hand"),
    ],
    ids=["unknown", "broken", "list of contexts", "list of names", "shared value"],
)
def test_a_refused_change_leaves_the_file(armada_once, content, code, message):
    path = configure(armada_once, content)

    assert message in armada_once("config", "use-context", "prod", code=code).stderr

    assert path.read_text() == content


def test_the_users_file_lies_over_the_defaults(armada_once, server):
    armada = armada_once
    program = shutil.copy(armada.bin_dir / "armadactl", armada.work)
    defaults = f"contexts:\n  site: {{armadaUrl: '{server.url}'}}\n"
    armada.write("armadactl-defaults.yaml", defaults)
    path = configure(
        armada, "contexts:\n  site: {execAuth: {cmd: sh, args: [-c, 'echo t | tee ran']}}\n"
    )

    armada.execute(program, "config", "use-context", "site")
    armada.execute(program, "get", "queues")

    assert len(server.take_calls()) == 1
    assert armada.lines("ran") == ["t"]
    assert path.read_text().startswith("currentContext: site\n")
    assert (armada.work / "armadactl-defaults.yaml").read_text() == defaults


def test_every_key_of_armada_is_known(armada_once, server):
    provider = {"providerUrl": "", "clientId": "", "scopes": []}
    context = {
        "armadaUrl": server.url,
        "armadaRestUrl": "localhost:8080",
        "executorClusters": ["kind"],
        "forceNoTls": 1,
        "grpcKeepAliveTime": "1m30s",
        "grpcKeepAliveTimeout": "0s",
        "cacheRefreshToken": True,
        "basicAuth": {"username": "", "password": ""},
        "kubernetesNativeAuth": {"enabled": False, "expiry": 3600},
        "openIdAuth": {**provider, "localPort": 26354},
        "openIdDeviceAuth": provider,
        "openIdPasswordAuth": {**provider, "username": "", "password": ""},
        "openIdClientCredentialsAuth": {**provider, "clientSecret": ""},
        "openIdKubernetesAuth": provider,
        "execAuth": {"cmd": "", "args": [], "env": [], "interactive": False},
    }
    for config in (context, {"currentContext": "a", "contexts": {"a": context, "b": "broken"}}):
        for text in (json.dumps(config), json.dumps(config).lower()):
            configure(armada_once, text)

            assert armada_once("get", "queues").stderr == ""
            assert len(server.take_calls()) == 1


def test_a_misspelt_key_gets_a_warning(armada_once, server):
    configure(armada_once, f"armadaUrl: {server.url}\nexecAth: {{cmd: x}}\n")

    assert (
        ":2: execAth: unknown key; did you mean 'execAuth'?" in armada_once("get", "queues").stderr
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forceNoTls: perhaps", "contexts.a.forceNoTls: found 'perhaps'"),
        ("grpcKeepAliveTime: soon", "contexts.a.grpcKeepAliveTime"),
        ("armadaUrl: https://localhost:1", "write HOST:PORT"),
        ("armadaUrl: me:hunter2@localhost:1", "basicAuth"),
        ("basicAuth: me:hunter2", "write a map"),
        ("tokenAuth: hunter2", "write a map"),
        ("tokenAuth: {token: hunter2, tokenPath: x}", "exactly one"),
        ("execAuth: {cmd: x, env: [A=hunter2]}", "write a map"),
        ("openIdAuth: {providerUrl: 'localhost:1', clientId: c}", "not an http or https URL"),
        ("openIdAuth: {providerUrl: 'http://localhost:1'}", "'clientId' is missing"),
        ("openIdAuth: {providerUrl: 'http://localhost:1', clientId: c, localPort: 70000}", "65535"),
    ],
)
def test_a_bad_value_is_named_and_no_secret_is_shown(armada_once, line, message):
    configure(armada_once, f"currentContext: a\ncontexts:\n  a:\n    {line}\n")

    result = armada_once("get", "queues", code=2)

    assert ".armadactl.yaml:4: " in result.stderr
    assert message in result.stderr
    assert "hunter2" not in result.stderr
    assert not armada_once.home.exists()
