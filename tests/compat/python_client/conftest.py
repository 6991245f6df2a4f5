"""The `armada-client` package against armadad, over TCP. `scripts/test --clients` runs these."""

import contextlib
import signal

import pytest

pytest.register_assert_rewrite("driver")

from driver import QUEUE, AsyncioDriver, SyncDriver  # noqa: E402
from harness import PATIENCE_SECONDS  # noqa: E402


@pytest.fixture(autouse=True)
def _no_hang():
    """The client sets no deadlines, and its event stream reconnects for ever."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("gave up waiting for the client"))
    signal.alarm(2 * PATIENCE_SECONDS)
    yield
    signal.alarm(0)


@pytest.fixture
def daemon(armada_once):
    """A sandbox whose daemon has two cpus and an open port."""
    armada_once.start("--grpc-listen", "127.0.0.1:0", "--allow-anonymous", cpus=2)
    return armada_once


@pytest.fixture(params=[SyncDriver, AsyncioDriver], ids=["sync", "asyncio"])
def connect(request, armada_once):
    with contextlib.ExitStack() as stack:

        def new_client(credentials=None, **options):
            driver = request.param(armada_once.status()["grpcAddress"], credentials, **options)
            return stack.enter_context(contextlib.closing(driver))

        yield new_client


@pytest.fixture
def client(daemon, connect):
    client = connect()
    client.create_queue(client.create_queue_request(QUEUE, 1))
    return client
