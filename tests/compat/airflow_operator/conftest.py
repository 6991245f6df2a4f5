"""The `armada-airflow` operator against armadad. `scripts/test --clients` runs these.

Airflow takes long to start, so all the tests share one, and one daemon.
"""

import pytest

pytest.register_assert_rewrite("deployment")

import harness  # noqa: E402
from deployment import Airflow  # noqa: E402


@pytest.fixture(scope="session")
def shared_airflow(bin_dir):
    sandbox = harness.Sandbox(harness.INVOKER, bin_dir)
    airflow = Airflow(sandbox)
    try:
        with pytest.MonkeyPatch.context() as patch:
            # Airflow can spend a minute on its imports alone.
            patch.setattr(harness, "PATIENCE_SECONDS", 5 * harness.PATIENCE_SECONDS)
            sandbox.start("--grpc-listen", "127.0.0.1:0", "--allow-anonymous")
            daemon = sandbox.status()["pid"]
            airflow.start()
            yield airflow
            assert harness.alive(daemon)
    finally:
        sandbox.close()


@pytest.fixture
def airflow(shared_airflow):
    yield shared_airflow
    print(shared_airflow.output())  # Shown if the test failed.
