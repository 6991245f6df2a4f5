"""Who the daemon takes a caller on its ports to be. Each way to log in is tried on both ports."""

import collections
import contextlib
import hashlib
import hmac
import json
import os
import pty
import re
import signal
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import grpc
import pytest
from cryptography.hazmat.primitives import serialization

from api_client import Client, Code
from harness import MIB, PATIENCE_SECONDS, REPO, job, memory_bytes, until
from logins import (
    AUDIENCE,
    GrpcDoor,
    Key,
    Provider,
    RestDoor,
    WebServer,
    b64url,
    basic,
    config,
    kubernetes_auth,
    make_certificate,
    reload,
)

PASSWORD = "pass: wörd"
TOKEN = "a token for tests only"
BEARER = f"Bearer {TOKEN}"
ADMINS = {"delete_queue": ["admins"]}
CROWD = 80  # More than either port has threads.


@pytest.fixture
def armada(armada_once):
    return armada_once


@pytest.fixture(params=[GrpcDoor, RestDoor], ids=["grpc", "rest"])
def serve(request, armada):
    def start(**auth):
        armada.configure(config(**auth))
        armada.start()
        return request.param(armada.status())

    return start


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


def hashed(armada, password=PASSWORD):
    return armada.execute("armadad", "hash-password", stdin=password).stdout.strip()


def passwords(**hashes):
    return {"users": {name: {"passwordHash": each} for name, each in hashes.items()}}


def tokens(token=TOKEN, **fields):
    digest = hashlib.sha256(token.encode()).hexdigest()
    return {"users": {"robot": {"tokenSha256": digest, **fields}}}


def together(call, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(call, arguments))


def daemon_log(armada):
    return (armada.home / "armadad.log").read_text()


# Anonymous callers


def test_anonymous_callers_may_do_anything_until_permissions_are_mapped(armada, serve):
    door = serve(anonymousAuth=True)
    assert door.may_delete(None)

    reload(armada, anonymousAuth=True, permissionGroupMapping=ADMINS)
    assert door.user(None) == "anonymous"
    assert door.user("Negotiate abc") == "anonymous"

    reload(armada, anonymousAuth=True, permissionGroupMapping={"delete_queue": ["everyone"]})
    assert door.may_delete(None)


def test_wrong_credentials_never_pass_as_anonymous(armada, serve):
    door = serve(anonymousAuth=True, basicAuth=passwords(one=hashed(armada)), tokenAuth=tokens())

    assert "wrong" in door.refusal(basic("one", "other"))
    assert "bearer token" in door.refusal("Bearer other")


def test_a_stranger_is_told_the_schemes_and_no_secret_is_quoted(armada, serve):
    door = serve(basicAuth=passwords(one=hashed(armada)), tokenAuth=tokens())

    assert door.refusal(None).endswith("with Basic or Bearer")
    for header in (
        "s3cret",
        "s3cret x",
        "Bearer s3cret",
        "Basic s3cret",
        basic("s3cret", "s3cret"),
    ):
        assert "s3cret" not in door.refusal(header)
    assert "s3cret" not in daemon_log(armada)


# Passwords


def test_a_password_logs_in_its_own_user_only(armada, serve):
    door = serve(basicAuth=passwords(one=hashed(armada), Zwölf=hashed(armada, "twelve")))
    header = basic("one", PASSWORD)

    for spelling in (header, header.replace("Basic", "basic"), header.replace(" ", "  ")):
        assert door.user(spelling) == "one"
    assert door.user(basic("Zwölf", "twelve")) == "Zwölf"
    wrong = [("one", ""), ("one", "twelve"), ("one", PASSWORD + "\0"), ("one", "x" * 5000)]
    # An unknown name is hashed as some account is, whose password must not let it in.
    unknown = [(name, word) for name in ("One", "", "other") for word in (PASSWORD, "twelve")]
    assert {door.refusal(basic(*pair)) for pair in wrong + unknown} == {
        "the user name or the password is wrong"
    }
    for malformed in ("Basic", "Basic !!!", "Basic " + b64url("one")):
        assert "USER:PASSWORD" in door.refusal(malformed)


def crypt(armada, password, setting):
    """By the system's own crypt(3)."""
    script = "print crypt($ARGV[0], $ARGV[1])"
    return armada.execute("perl", "-e", script, password, setting).stdout


def test_the_hashes_of_other_tools_are_taken(armada, serve):
    settings = {"bcrypt": "$2y$05$" + "a" * 21 + "e", "sha256": "$5$salt", "sha512": "$6$salt"}
    hashes = {name: crypt(armada, "word", setting) for name, setting in settings.items()}
    door = serve(basicAuth=passwords(**hashes))

    for name in settings:
        assert door.user(basic(name, "word")) == name
        assert "wrong" in door.refusal(basic(name, "Word"))


def test_an_unknown_name_costs_a_hash_and_a_known_password_only_one(armada):
    """yescrypt maps its 16 MiB afresh, so the daemon's peak memory shows whether it ran."""
    armada.configure(config(basicAuth=passwords(one=hashed(armada))))
    armada.start()
    status = armada.status()
    door = RestDoor(status)

    def hashes(header):
        with open(f"/proc/{status['pid']}/clear_refs", "w") as peak:
            peak.write("5")
        before = memory_bytes(status["pid"], "VmHWM")
        door.ask(header)
        return memory_bytes(status["pid"], "VmHWM") - before > 12 * MIB

    door.ask(None)
    assert hashes(basic("nobody", "wrong"))
    assert hashes(basic("one", "wrong"))
    assert hashes(basic("one", PASSWORD))
    assert not hashes(basic("one", PASSWORD))
    assert hashes(basic("one", "wrong"))


def test_a_crowd_with_right_passwords_is_never_turned_away(armada, serve):
    names = [f"user{number % 20}" for number in range(CROWD)]
    door = serve(basicAuth=passwords(**dict.fromkeys(names, hashed(armada))))

    assert together(lambda name: door.user(basic(name, PASSWORD)), names) == names


@contextlib.contextmanager
def flood(door, header_of):
    """Yields a count of the answers by code, once the daemon has begun to shed the load."""
    answers = collections.Counter()
    over = threading.Event()

    def knock(number):
        while not over.is_set():
            answers[door.ask(header_of(number))[0]] += 1

    with ThreadPoolExecutor(24) as pool:
        knockers = [pool.submit(knock, number) for number in range(24)]
        try:
            until(lambda: answers[Code.UNAVAILABLE], "callers are turned away")
            yield answers
        finally:
            over.set()
    for knocker in knockers:
        knocker.result()


def test_wrong_passwords_for_one_name_keep_nobody_else_out(armada, serve):
    door = serve(basicAuth=passwords(**dict.fromkeys(["one", "two"], hashed(armada))))

    with flood(door, lambda number: basic("one", number)) as answers:
        assert door.user(basic("two", PASSWORD)) == "two"

    assert set(answers) <= {Code.UNAVAILABLE, Code.UNAUTHENTICATED}
    assert door.user(basic("one", PASSWORD)) == "one"


def test_wrong_passwords_for_many_names_keep_out_nobody_who_has_logged_in(armada, serve):
    auth = {"basicAuth": passwords(one=hashed(armada)), "tokenAuth": tokens()}
    door = serve(**auth)
    assert door.user(basic("one", PASSWORD)) == "one"
    reload(armada, **auth)

    with flood(door, lambda number: basic(f"guess{number}", "wrong")):
        for _ in range(10):
            assert door.user(basic("one", PASSWORD)) == "one"
            assert door.user(BEARER) == "robot"
        armada("run", "--", "true")


@pytest.mark.parametrize("written", ["word", "word\n", "word\r\n", "\ufeffword\r\n"])
def test_hash_password_reads_one_line(armada, written):
    result = hashed(armada, written)

    assert result.startswith("$y$")
    assert crypt(armada, "word", result) == result
    assert hashed(armada, written) != result
    assert not armada.home.exists()


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("", "1 to 511 bytes"),
        ("\n", "1 to 511 bytes"),
        ("a\0b", "NUL"),
        pytest.param("x" * 512, "1 to 511 bytes", id="long"),
        pytest.param("x" * 5000, "standard input", id="vast"),
        ("one\ntwo\n", "several lines"),
    ],
)
def test_hash_password_refuses_what_is_no_password(armada, written, cause):
    result = armada.execute("armadad", "hash-password", stdin=written, code=2)
    assert (result.stdout, cause in result.stderr) == ("", True)


@pytest.mark.parametrize(("again", "code"), [(b"word", 0), (b"ward", 2), (None, -signal.SIGINT)])
def test_hash_password_asks_twice_on_a_terminal_and_shows_nothing(armada, again, code):
    ours, theirs = pty.openpty()

    def echoes():
        return bool(termios.tcgetattr(theirs)[3] & termios.ECHO)

    command = armada.spawn("hash-password", program="armadad", stdin=theirs)
    command.await_output("Password: ")
    assert not echoes()
    os.write(ours, b"word\n")
    command.await_output("Again: ")
    if again:
        os.write(ours, again + b"\n")
    else:
        command.process.send_signal(signal.SIGINT)

    printed = command.finish(code).stdout.strip()
    assert printed == (crypt(armada, "word", printed) if code == 0 else "")
    assert echoes()
    os.close(ours)
    os.close(theirs)


# Static tokens


def new_token(armada):
    printed = armada.execute("armadad", "new-token").stdout
    return re.fullmatch(r"token: (armada_\w{64})\ntokenSha256: (\w{64})\n", printed).groups()


def test_a_new_token_logs_in_and_its_hash_does_not(armada, serve):
    token, digest = new_token(armada)
    door = serve(tokenAuth={"users": {"robot": {"tokenSha256": digest.upper()}}})

    assert door.user(f"Bearer {token}") == door.user(f"bearer {token}") == "robot"
    for other in (digest, token[:-1], token + "0", new_token(armada)[0]):
        assert "not one that this server knows" in door.refusal(f"Bearer {other}")
    assert "empty" in door.refusal("Bearer")


def test_a_reload_changes_passwords_tokens_and_groups(armada, serve):
    door = serve(basicAuth=passwords(one=hashed(armada)), tokenAuth=tokens())
    assert (door.user(basic("one", PASSWORD)), door.user(BEARER)) == ("one", "robot")

    accounts = {"users": {"one": {"passwordHash": hashed(armada, "new"), "groups": ["admins"]}}}
    robot = tokens("new", groups=["others", "admins"])
    reload(armada, basicAuth=accounts, tokenAuth=robot, permissionGroupMapping=ADMINS)

    for old in (basic("one", PASSWORD), BEARER):
        door.refusal(old)
    assert door.may_delete(basic("one", "new"))
    assert door.may_delete("Bearer new")

    armada.configure(config())
    assert "without credentials" in armada("daemon", "reload", code=2).stderr
    assert door.may_delete("Bearer new")


# OpenID Connect


def test_a_job_belongs_to_the_subject_of_its_token(armada, provider):
    rights = {"submit_any_jobs": ["everyone"], "watch_all_events": ["everyone"]}
    armada.configure(config(openIdAuth=provider.settings(), permissionGroupMapping=rights))
    armada.start()
    armada("create", "queue", "q")
    channel = grpc.insecure_channel(armada.status()["grpcAddress"])

    with Client(channel, [("authorization", provider.bearer(sub="a-b|1"))]) as api:
        [job_id] = api.submit(job())
        assert armada.ended(job_id)["state"] == "SUCCEEDED"
        assert api.history(job_id)["submitted"].job.owner == "a-b|1"


def test_each_allowed_algorithm_verifies(serve, provider):
    keys = [Key("rsa", family + bits) for family in ("RS", "PS") for bits in ("256", "384", "512")]
    keys += [Key(name, name) for name in ("ES256", "ES384", "ES512")]
    unusable = [{"kty": "OKP", "crv": "Ed25519", "x": "AA"}, {"kty": "EC", "crv": "P-256"}, 7]
    provider.publish(*unusable, *(key.jwk() for key in keys[5:]))
    door = serve(openIdAuth=provider.settings())

    for key in keys:
        header = provider.bearer(key, sub=key.algorithm)
        assert door.user(header) == key.algorithm
        assert door.user(provider.bearer(key, {"kid": None})) == "subject"
        head, _, signature = header.split(".")
        other_claims = provider.bearer(key, sub="admin").split(".")[1]
        assert "signature" in door.refusal(f"{head}.{other_claims}.{signature}")
        for spoilt in (signature[:-2], signature[:4], "A" * len(signature), signature + "AAAA"):
            door.refusal(header.replace(signature, spoilt))


def test_the_claims_must_fit_this_server_and_this_moment(serve, provider):
    door = serve(openIdAuth=provider.settings())
    now = int(time.time())
    good = [{"aud": ["other", AUDIENCE]}, {"nbf": now + 30}, {"exp": now + 999.5}, {"n": 10**30}]
    bad = [
        ({"iss": provider.issuer + "2"}, "issuer"),
        ({"iss": provider.issuer + "/"}, "issuer"),
        ({"iss": None}, "issuer"),
        ({"aud": "other"}, "audience is 'other'; ask for a token for 'armada'"),
        ({"aud": ["other", AUDIENCE + "2"]}, "audience"),
        ({"aud": None}, "audience"),
        ({"exp": now - 1}, "expired"),
        ({"exp": None}, "no expiry"),
        ({"exp": str(now + 999)}, "no expiry"),
        ({"nbf": now + 3000}, "not valid yet"),
        ({"sub": None}, "names no user"),
        ({"sub": 7}, "names no user"),
        ({"sub": "two\nlines"}, "printable"),
        ({"sub": "x" * 513}, "512 bytes"),
        ({"sub": "admin\0other"}, "no JWT"),
    ]

    for claims in good:
        assert door.user(provider.bearer(**claims)) == "subject"
    for claims, cause in bad:
        assert cause in door.refusal(provider.bearer(**claims)), claims


def test_a_token_that_has_passed_stops_when_it_expires(serve, provider):
    door = serve(openIdAuth=provider.settings())

    def passing_token():
        header = provider.bearer(exp=time.time() + 1)
        return door.knows(header) and header

    header = until(passing_token, "a token passes")
    until(lambda: not door.knows(header), "it no longer does")
    assert "expired" in door.refusal(header)


def test_only_the_providers_private_keys_can_sign(serve, provider):
    secret = b"published by mistake"
    weak, cipher, own = Key("weak", bits=1024), Key("cipher"), Key("own")
    symmetric = {"kty": "oct", "kid": "shared", "k": b64url(secret)}
    provider.publish(provider.key.jwk(alg="RS256"), weak.jwk(), cipher.jwk(use="enc"), symmetric)
    door = serve(openIdAuth=provider.settings())
    claims = provider.bearer().split(".")[1]
    pem = provider.key.private.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )

    def forged(algorithm, key_id="first", key=None):
        text = b64url(json.dumps({"alg": algorithm, "kid": key_id})) + "." + claims
        return f"Bearer {text}." + (
            b64url(hmac.digest(key, text.encode(), "sha256")) if key else ""
        )

    cases = [
        *((forged(name), "is not accepted") for name in ("none", "None", "", None, ["RS256"])),
        (forged("HS256", key=pem), "'HS256' is not accepted"),
        (forged("HS256", "shared", secret), "'HS256' is not accepted"),
        (forged("RS256"), "no signature"),
        (forged("ES256", key=pem), "signature is not"),
        (provider.bearer(Key("first", "PS256")), "signature is not"),
        (provider.bearer(own, {"kid": "first"}), "signature is not"),
        (provider.bearer(own, {"kid": None, "jwk": own.jwk()}), "signature is not"),
        (provider.bearer(own, {"jku": provider.url + "/other"}), "no key 'own'"),
        (provider.bearer(weak), "no key 'weak'"),
        (provider.bearer(cipher), "no key 'cipher'"),
        (provider.bearer(header={"crit": ["x"], "x": 1}), "crit"),
    ]

    assert door.user(provider.bearer()) == "subject"
    for header, cause in cases:
        assert cause in door.refusal(header), header
    assert set(provider.asked) == {provider.DISCOVERY, "/keys"}


def test_what_is_no_jwt_is_refused(serve, provider):
    door = serve(openIdAuth=provider.settings(), tokenAuth=tokens())
    head, claims, signature = provider.bearer().removeprefix("Bearer ").split(".")
    bodies = ["", "[]", "{", b"\xff", '{"sub":"a","sub":"b"}', '{"a":' + "[" * 10_000]
    malformed = [".", "..", f"{head}.{claims}", f"{head}.{claims}.{signature}.x"]
    malformed += [f"{head}.{claims}.{signature[:8]} {signature[8:]}"]
    malformed += [f"{head}.{b64url(body)}.{signature}" for body in bodies]

    for token in malformed:
        assert "no JWT" in door.refusal(f"Bearer {token}")
    assert door.user(BEARER) == "robot"


def test_groups_scopes_and_claims_give_permissions(armada, serve, provider):
    mappings = {
        "permissionGroupMapping": ADMINS,
        "permissionScopeMapping": {"delete_queue": ["armada/delete"]},
        "permissionClaimMapping": {"delete_queue": ["is_operator"]},
    }
    door = serve(openIdAuth=provider.settings(), **mappings)
    many = [f"group-number-{number}" for number in range(900)]
    allowed = [{"groups": ["a", "admins"]}, {"groups": "admins"}, {"groups": [*many, "admins"]}]
    allowed += [{"scope": "openid armada/delete"}, {"is_operator": True}]
    denied = [{}, {"groups": ["Admins", "armada/delete", "is_operator"]}, {"groups": {"admins": 1}}]
    denied += [{"scope": "admins armada/deleted"}, {"admins": True}, {"sub": "admins"}]

    assert [claims for claims in allowed if not door.may_delete(provider.bearer(**claims))] == []
    assert [claims for claims in denied if door.may_delete(provider.bearer(**claims))] == []

    reload(armada, openIdAuth=provider.settings(groupsClaim="realm.roles"), **mappings)
    assert door.may_delete(provider.bearer(realm={"roles": ["admins"]}))
    assert door.may_delete(provider.bearer(**{"realm.roles": ["admins"]}))
    assert not door.may_delete(provider.bearer(groups=["admins"]))


def test_the_audience_check_can_be_skipped_and_a_last_slash_left_out(serve, provider):
    settings = {"providerUrl": provider.issuer, "skipClientIDCheck": True}
    provider.issuer += "/"
    provider.describe()
    door = serve(openIdAuth=settings)

    assert door.user(provider.bearer(aud="other")) == door.user(provider.bearer(aud=None))


@pytest.mark.parametrize("key_id", ["second", "first"])
def test_a_new_key_is_fetched_once_when_it_is_first_used(serve, provider, key_id):
    door = serve(openIdAuth=provider.settings())
    assert set(together(door.user, [provider.bearer()] * CROWD)) == {"subject"}
    assert provider.asked["/keys"] == 1

    new = Key(key_id, "ES256")
    provider.publish(new.jwk())

    assert set(together(door.user, [provider.bearer(new)] * CROWD)) == {"subject"}
    assert provider.asked["/keys"] == 2
    door.refusal(provider.bearer())


def test_made_up_key_ids_cause_a_fetch_every_five_seconds_at_most(serve, provider):
    door = serve(openIdAuth=provider.settings())
    began = time.monotonic()

    for number in range(50):
        assert f"no key '{number}'" in door.refusal(provider.bearer(header={"kid": str(number)}))
    new = Key("second")
    provider.publish(new.jwk())
    until(lambda: door.knows(provider.bearer(new)), "the new key is fetched")

    assert provider.asked["/keys"] <= 2 + (time.monotonic() - began) // 5


@pytest.mark.parametrize("by_reload", [False, True])
def test_a_withdrawn_key_stops_working_though_no_token_names_another(
    armada, serve, provider, by_reload
):
    settings = provider.settings(keyRefreshInterval="1h" if by_reload else "1s")
    door = serve(openIdAuth=settings)
    header = provider.bearer()
    assert door.knows(header)

    provider.publish(Key("second").jwk())
    if by_reload:
        reload(armada, openIdAuth=settings)

    until(lambda: not door.knows(header), "the old key is dropped")
    assert "no key 'first'" in door.refusal(header)


def test_the_daemon_starts_while_its_provider_is_down_and_recovers(armada, serve, provider):
    provider.down = True
    door = serve(openIdAuth=provider.settings(), tokenAuth=tokens())

    message = door.refusal(provider.bearer(), Code.UNAVAILABLE)
    assert f"OpenID provider cannot be had: cannot reach {provider.issuer}" in message
    assert message in daemon_log(armada)
    assert door.user(BEARER) == "robot"
    assert "expired" in door.refusal(provider.bearer(exp=1))

    provider.down = False
    until(lambda: door.knows(provider.bearer()), "the provider is asked again")


def test_known_keys_serve_through_an_outage_and_a_reload(armada, serve, provider):
    door = serve(openIdAuth=provider.settings())
    assert door.knows(provider.bearer())

    provider.down = True
    reload(armada, openIdAuth=provider.settings(), permissionGroupMapping=ADMINS)

    assert "cannot reach" in door.refusal(provider.bearer(Key("second")), Code.UNAVAILABLE)
    assert door.may_delete(provider.bearer(groups=["admins"]))
    assert "signature" in door.refusal(provider.bearer(Key("second"), {"kid": "first"}))


def test_a_provider_that_hangs_holds_up_nobody_else(armada, serve, provider):
    door = serve(openIdAuth=provider.settings(), tokenAuth=tokens())
    assert door.knows(provider.bearer())
    header = provider.bearer(Key("second"))

    with provider.hanging(), ThreadPoolExecutor(CROWD) as pool:
        calls = [pool.submit(door.refusal, header, Code.UNAVAILABLE) for _ in range(CROWD)]
        assert "slow or down" in next(as_completed(calls, PATIENCE_SECONDS)).result()
        assert (door.user(provider.bearer()), door.user(BEARER)) == ("subject", "robot")
        assert any("did not answer within 5s" in call.result() for call in calls)


def test_the_daemon_starts_and_stops_while_its_provider_hangs(armada, provider):
    armada.configure(config(openIdAuth=provider.settings()))

    with provider.hanging():
        armada.start()
        until(lambda: provider.asked, "the provider is asked")
        armada.stop()


def replying(path, status, body):
    return lambda provider: provider.replies.update({path: (status, body)})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: p.describe(issuer=p.url + "/other"), "/other'; auth.openIdAuth.providerUrl"),
        (lambda p: p.describe(jwks_uri=None), "gives no jwks_uri"),
        (lambda p: p.describe(jwks_uri=f"http://0.0.0.0:{p.server_port}/keys"), "not encrypted"),
        (lambda p: p.describe(jwks_uri="file:///keys"), "not an http or https URL"),
        (lambda p: p.publish(Key("first", bits=1024).jwk()), "2048 bits"),
        (replying(Provider.DISCOVERY, 404, ""), "openid-configuration answered HTTP 404"),
        (replying("/keys", 200, "<html>"), "did not answer with JSON"),
        (replying("/keys", 200, {}), "lists no keys"),
        (replying("/keys", 200, " " * (2 << 20)), "is over 1048576 bytes"),
    ],
)
def test_a_provider_that_answers_wrongly_is_explained(armada, provider, spoil, cause):
    spoil(provider)
    armada.configure(config(openIdAuth=provider.settings()))
    armada.start()

    assert cause in RestDoor(armada.status()).refusal(provider.bearer(), Code.UNAVAILABLE)


def test_a_private_authority_is_trusted_only_when_named(armada, serve):
    with Provider(make_certificate(armada, "provider")) as provider:
        door = serve(openIdAuth=provider.settings())
        assert "not trusted" in door.refusal(provider.bearer(), Code.UNAVAILABLE)

        reload(armada, openIdAuth=provider.settings(caPath=str(make_certificate(armada, "x")[0])))
        assert "not trusted" in door.refusal(provider.bearer(), Code.UNAVAILABLE)

        reload(armada, openIdAuth=provider.settings(caPath="../work/provider.pem"))
        assert door.user(provider.bearer()) == "subject"


# Kubernetes. Here are the faults that a real cluster will not show on demand; the rest is in
# tests/compat/kubernetes_auth.


class Cluster(WebServer):
    REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"

    def __init__(self, armada, key_id):
        certificate = make_certificate(armada, key_id)
        super().__init__(certificate)
        self.key = Key(key_id, "ES256")
        self.authority = certificate[0].read_text()
        self.answer(authenticated=True, user={"username": f"account-of-{key_id}"})
        armada.write(key_id, f"\ufeff{self.url}/\r\n")

    @property
    def reviews(self):
        return self.asked[self.REVIEWS]

    def answer(self, **status):
        self.replies[self.REVIEWS] = 201, {"kind": "TokenReview", "status": status}

    def header(self, key_id=None, **claims):
        token = self.key.sign(claims, kid=self.key.id if key_id is None else key_id)
        return kubernetes_auth(token, self.authority)


@pytest.fixture
def cluster(armada):
    with Cluster(armada, "east") as server:
        yield server


def mapping(armada, **fields):
    return {"kidMappingFileLocation": f"{armada.work}/", **fields}


def test_verdicts_are_kept_for_their_time(armada, serve, cluster):
    door = serve(kubernetesAuth=mapping(armada))
    good, bad = cluster.header(sub="good"), cluster.header(sub="bad")

    assert [door.user(good) for _ in range(3)] == ["account-of-east"] * 3
    cluster.answer(authenticated=False, user={"username": "admin"})
    assert all("does not accept" in door.refusal(bad) for _ in range(3))
    assert (door.knows(good), cluster.reviews) == (True, 2)

    reload(armada, kubernetesAuth=mapping(armada, validTokenExpiry="1s", invalidTokenExpiry=1))
    assert not door.knows(good)
    cluster.answer(authenticated=True, user={"username": "back"})
    until(lambda: door.knows(good), "the refusal is forgotten")
    cluster.answer()
    until(lambda: not door.knows(good), "the approval is forgotten")


def test_a_token_goes_only_to_the_cluster_of_its_key(armada, serve, cluster):
    door = serve(kubernetesAuth=mapping(armada))
    cases = [
        ("KubernetesAuth", "these are not"),
        ("KubernetesAuth " + b64url('{"token": 1}'), "these are not"),
        (kubernetes_auth("opaque"), "these are not"),
        (cluster.header(exp=1), "expired"),
        (cluster.header(exp=None), "no expiry"),
        (cluster.header("west"), "no cluster with the key id 'west'"),
        *((cluster.header(bad), "no key id") for bad in ("", "..", "../work/east", "x" * 300)),
    ]

    for header, cause in cases:
        assert cause in door.refusal(header), header
    armada.write("west", "s3cret")
    message = door.refusal(cluster.header("west"), Code.UNAVAILABLE)
    assert ("https URL" in message, "s3cret" in message, cluster.reviews) == (True, False, 0)

    header = cluster.header()
    assert door.knows(header)
    (armada.work / "east").unlink()
    assert "no cluster" in door.refusal(header)


def test_a_cluster_that_fails_gives_no_verdict(armada, serve, cluster):
    door = serve(kubernetesAuth=mapping(armada))
    header = cluster.header()
    approval = cluster.replies[cluster.REVIEWS]

    for reply in [(500, approval[1]), (200, "<html>"), (429, "")]:
        cluster.replies[cluster.REVIEWS] = reply
        assert f"answered HTTP {reply[0]}" in door.refusal(header, Code.UNAVAILABLE)
    cluster.replies[cluster.REVIEWS] = approval
    cluster.down = True
    assert "cannot be asked" in door.refusal(header, Code.UNAVAILABLE)

    cluster.down = False
    assert door.knows(header)


def test_a_cluster_that_hangs_holds_up_no_other(armada, serve, cluster):
    door = serve(kubernetesAuth=mapping(armada))
    known = cluster.header()
    headers = [cluster.header(sub=str(number)) for number in range(CROWD)]
    assert set(together(door.user, [known] * CROWD)) == {"account-of-east"}
    assert cluster.reviews <= 4

    with Cluster(armada, "west") as other, cluster.hanging(), ThreadPoolExecutor(CROWD) as pool:
        calls = [pool.submit(door.refusal, header, Code.UNAVAILABLE) for header in headers]
        assert "too many" in next(as_completed(calls, PATIENCE_SECONDS)).result()
        assert door.user(known) == "account-of-east"
        assert door.user(other.header()) == "account-of-west"
        assert any("did not answer within 5s" in call.result() for call in calls)


# The configuration

URL = "https://127.0.0.1:1"
DIGEST = "ab" * 32


@pytest.mark.parametrize(
    ("auth", "cause"),
    [
        ({"basicAuth": {"users": {"a": {"password": "s3cret"}}}}, "armadad hash-password"),
        ({"basicAuth": {"users": {"a": "s3cret"}}}, "a map with passwordHash"),
        ({"basicAuth": passwords(a="s3cret")}, "not a whole yescrypt"),
        ({"basicAuth": passwords(a="$1$s3cret$" + "a" * 22)}, "weaker kinds are refused"),
        ({"basicAuth": passwords(a="$2b$20$" + "a" * 53)}, "too long to check"),
        ({"basicAuth": passwords(**{"a:b": "$2b$05$" + "a" * 53})}, "':'"),
        ({"tokenAuth": {"users": {"a": {"tokenSha256": "s3cret"}}}}, "64 hexadecimal digits"),
        ({"tokenAuth": {"users": {n: {"tokenSha256": DIGEST} for n in "ab"}}}, "another user"),
        ({"openIdAuth": {"clientId": "a"}}, "providerUrl"),
        ({"openIdAuth": {"providerUrl": URL}}, "set clientId"),
        ({"openIdAuth": {"providerUrl": "http://0.0.0.0:1", "clientId": "a"}}, "use https"),
        ({"openIdAuth": {"providerUrl": "https://a:s3cret@[::1]", "clientId": "a"}}, "password"),
        ({"openIdAuth": {"providerUrl": URL + Provider.DISCOVERY, "clientId": "a"}}, "an issuer"),
        ({"openIdAuth": {"providerUrl": URL, "clientId": "a", "caPath": "absent"}}, "absent"),
        ({"openIdAuth": {"providerUrl": URL, "clientId": "a", "caPath": "config.yaml"}}, "PEM"),
        ({"openIdAuth": {"providerUrl": URL, "clientId": "a", "keyRefreshInterval": 0}}, "1s or"),
        ({"openIdAuth": {"providerUrl": ""}}, "without credentials"),
        ({"kubernetesAuth": {"kidMappingFileLocation": "absent"}}, "is not a folder"),
        ({"permissionGroupMapping": {"create_queues": ["a"]}}, "did you mean 'create_queue'"),
    ],
)
def test_a_fault_in_the_configuration_is_named_and_no_secret_is(armada, auth, cause):
    armada.configure(config(**auth))

    message = armada.execute("armadad", "--check", code=2).stderr

    assert cause in message
    assert "s3cret" not in message


def test_trusting_the_callers_authority_gets_a_warning(armada):
    authority = str(make_certificate(armada, "cluster")[0])

    for settings in (mapping(armada), mapping(armada, caPath=authority)):
        armada.configure(config(kubernetesAuth=settings))
        warned = "set caPath" in armada.execute("armadad", "--check").stderr
        assert warned == ("caPath" not in settings)


def test_the_documented_examples_load(armada):
    examples = re.findall(r"```yaml\n(.*?)```", (REPO / "docs/authentication.md").read_text(), re.S)
    armada.configure("")
    (armada.home / "clusters").mkdir()
    make_certificate(armada, "clusters")[0].rename(armada.home / "clusters.pem")
    assert len(examples) == 3

    for example in examples:
        armada.configure(example.replace("HASH", hashed(armada)).replace("DIGITS", DIGEST))
        assert armada.execute("armadad", "--check").stderr == ""
