"""How the web page is served, and who gets in. web/ tests the page itself."""

import hashlib
import json

import pytest

from cluster import free_port
from harness import FOREVER, job
from lookout_client import Page

VIEWER = "armadad.v1.Lookout.GetViewer"
TOKEN_AUTH = {"users": {"guest": {"tokenSha256": hashlib.sha256(b"token").hexdigest()}}}


@pytest.fixture
def armada(armada_once):
    armada_once.configure(f"lookout: {{port: {free_port()}}}")
    return armada_once


def link(armada, *arguments, **options):
    return Page(armada("lookout", *arguments, **options).stdout)


def test_no_port_is_open_until_a_link_is_asked_for(armada):
    armada.start()
    listening = ["ss", "--listening", "--tcp", "--processes"]
    mark = f"pid={armada.status()['pid']},"
    assert mark not in armada.execute(*listening).stdout
    assert link(armada).address.startswith("127.0.0.1:")
    assert mark in armada.execute(*listening).stdout


def test_a_link_signs_one_browser_in_until_it_is_signed_out(armada):
    page = link(armada)
    refused = page.post(VIEWER, {})
    assert (refused.status, refused.getheader("WWW-Authenticate")) == (401, None)
    assert page.sign_in()(VIEWER).local
    assert page.redeem().status == 401

    armada("daemon", "restart")
    assert link(armada).address == page.address
    assert page(VIEWER).local
    assert page.authorization.split("_")[-1] not in (armada.home / "lookout.sessions").read_text()
    other = link(armada).sign_in()
    assert (
        other.send("DELETE", "/lookout/api/session", authorization=other.authorization).status
        == 204
    )
    assert (other.post(VIEWER, {}).status, page.post(VIEWER, {}).status) == (401, 200)
    armada("lookout", "--sign-out")
    assert json.loads(page.post(VIEWER, {}).body)["code"] == "unauthenticated"


def test_a_browser_can_steer_jobs_and_cannot_submit_one(armada):
    page = link(armada).sign_in()
    running = armada.submit(FOREVER)
    assert page("armadad.v1.Batch.CancelJobs", jobs={"ids": [running]}).changed == 1
    submit = {"queue": "default", "jobSetId": "s", "jobRequestItems": [job()]}
    assert page.post("api.Submit.SubmitJobs", submit).status == 501
    assert page.post("armadad.v1.Daemon.Stop", {}).status == 501
    assert page.send("POST", "/v1/job/submit", "{}", authorization=page.authorization).status == 404
    assert armada.ended(running)["state"] == "CANCELLED"


def test_other_sites_and_rebound_names_are_turned_away(armada):
    page = link(armada).sign_in()
    assert page.post(VIEWER, {}, origin=f"http://{page.address}").status == 200
    assert page.post(VIEWER, {}, origin="http://elsewhere.example").status == 403
    assert page.post(VIEWER, {}, origin="http://127.0.0.1:1").status == 403
    assert page.post(VIEWER, {}, host="elsewhere.example").status == 403
    assert page.post(VIEWER, {}, content_type="text/plain").status == 415


def test_every_path_gives_the_page_under_a_policy_that_allows_no_other_site(armada):
    page = link(armada)
    assert page.send("GET", "/").getheader("Location") == "/lookout/"
    first, deep = (page.send("GET", path) for path in ("/lookout/", "/lookout/sets/a%2Fb/c"))
    assert (first.status, first.body) == (200, deep.body)
    assert first.body.lower().startswith(b"<!doctype html>")
    policy = first.getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy
    assert "connect-src 'self';" in policy
    assert page.send("GET", "/lookout/assets/../../etc/passwd").status == 404


def test_a_link_from_a_server_carries_the_callers_own_login(armada):
    ports = {"grpcListen": f"127.0.0.1:{free_port()}", "httpListen": f"127.0.0.1:{free_port()}"}
    armada.configure(json.dumps({"server": ports, "auth": {"tokenAuth": TOKEN_AUTH}}))
    armada.start()
    context = armada.write(
        "context.yaml", f"{{armadaUrl: '{ports['grpcListen']}', forceNoTls: true}}"
    )
    page = link(armada, "--config", context, env={"ARMADA_TOKEN": "token"})
    assert page.address == ports["httpListen"]
    assert "token" not in page.code
    viewer = page.sign_in()(VIEWER)
    assert (viewer.user, viewer.local, list(viewer.permissions)) == ("guest", False, [])
    offers = json.loads(page.send("GET", "/lookout/api/config").body)
    assert offers == {"anonymous": False, "password": False, "token": True, "oidc": None}


def test_it_can_be_switched_off(armada):
    address = f"127.0.0.1:{free_port()}"
    armada.configure("lookout: {enabled: false}")
    armada.start("--http-listen", address, "--allow-anonymous")
    assert "Lookout is off" in armada("lookout", code=1).stderr
    assert Page(f"http://{address}").send("GET", "/lookout/").status == 404


@pytest.mark.parametrize("url", ["ftp://host", "https://host/path", "https://a;b", "[x]"])
def test_an_address_that_is_no_origin_is_refused(armada, url):
    armada.configure(f"lookout: {{url: {url}}}")
    assert "lookout.url" in armada.execute("armadad", "--check", code=2).stderr
