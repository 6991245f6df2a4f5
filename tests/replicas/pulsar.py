"""Pulsar as a store, in the shape that stores.py describes. It runs on loopback only."""

import itertools
import os
import shutil
import tempfile
from types import MappingProxyType

from pulsar_broker import Broker
from pulsar_shell import PulsarShell


class Pulsar:
    # What armadad needs in its environment to find the client.
    env = MappingProxyType({"ARMADA_PULSAR_LIBRARY": os.environ.get("ARMADA_PULSAR_LIBRARY", "")})

    def __init__(self):
        self.broker = Broker(tempfile.mkdtemp(prefix="armada-pulsar-"))
        self._names = (f"log_{number}" for number in itertools.count())
        self.start()

    def start(self):
        self.broker.start()

    def crash(self):
        self.broker.kill()

    def new_log(self, namespace="public/default"):
        if not self.broker.process:  # A test has failed while it was down.
            self.start()
        return {
            "url": self.broker.url,
            "adminUrl": self.broker.admin_url,
            "topic": f"persistent://{namespace}/{next(self._names)}",
        }

    def first_record(self, log):
        shell = PulsarShell(log, self.env)
        end = shell.look()["end"]
        kept = (at for at in range(end) if shell.attempt(f"read {at} {at + 1}")[0] != "DATA_LOSS")
        first = next(kept, end) + 1
        assert shell.close() == 0
        return first

    def contract_env(self):
        return self.env | {
            "ARMADA_TEST_LOG_URL": self.broker.url,
            "ARMADA_TEST_LOG_ADMIN_URL": self.broker.admin_url,
        }

    def close(self):
        self.crash()
        shutil.rmtree(self.broker.folder)
