"""Armada's and Databricks' operators against armadad. `scripts/test --clients` runs these.

Airflow takes long to start, so all the tests share one, and one daemon.
"""

import json

import pytest

pytest.register_assert_rewrite("deployment")

import harness  # noqa: E402
from deployment import Airflow  # noqa: E402
from spark_runs import on_this_machine  # noqa: E402


@pytest.fixture(scope="session")
def shared_airflow(bin_dir):
    sandbox = harness.Sandbox(harness.INVOKER, bin_dir)
    airflow = Airflow(sandbox)
    try:
        with pytest.MonkeyPatch.context() as patch:
            # Airflow can spend a minute on its imports alone.
            patch.setattr(harness, "PATIENCE_SECONDS", 5 * harness.PATIENCE_SECONDS)
            sandbox.configure(
                json.dumps({"spark": on_this_machine(sandbox, terminationGracePeriodSeconds=2)})
            )
            ports = "--grpc-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"
            sandbox.start(*ports, "--allow-anonymous")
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
