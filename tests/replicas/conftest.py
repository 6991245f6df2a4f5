"""Replicas of a control plane on real stores, which `scripts/test --replicas` installs.

The fixture `store` runs a test on each kind, and `postgres` or `pulsar` on that alone.
"""

import importlib.util
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "e2e"), str(TESTS / "cluster")]
pytest.register_assert_rewrite("stores", "replicas")

_spec = importlib.util.spec_from_file_location("e2e_fixtures", TESTS / "e2e" / "conftest.py")
_e2e = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_e2e)
bin_dir = _e2e.bin_dir

from harness import INVOKER  # noqa: E402
from pulsar import Pulsar  # noqa: E402
from s3 import S3  # noqa: E402
from stores import Postgres  # noqa: E402


@pytest.fixture
def armada(bin_dir):
    for sandbox in _e2e.sandbox_of(INVOKER, bin_dir):
        sandbox.env |= Pulsar.env
        yield sandbox


@pytest.fixture(scope="session")
def postgres():
    store = Postgres()
    yield store
    store.close()


@pytest.fixture(scope="session")
def s3():
    server = S3()
    yield server
    server.close()


@pytest.fixture(scope="session")
def pulsar():
    store = Pulsar()
    yield store
    store.close()


@pytest.fixture(params=["postgres", "pulsar"])
def store(request):
    return request.getfixturevalue(request.param)
