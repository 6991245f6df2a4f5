"""Real applications on Spark, through Databricks' SDK. `scripts/test --clients` runs these."""

import pytest

import harness
from spark_runs import Runs, on_this_machine


@pytest.fixture
def armada(armada_once, monkeypatch):
    monkeypatch.setattr(harness, "PATIENCE_SECONDS", 5 * harness.PATIENCE_SECONDS)
    return armada_once


@pytest.fixture
def runs(armada):
    return Runs.serve(armada, on_this_machine(armada, terminationGracePeriodSeconds=4))
