"""Pulsar as a store, in the shape that stores.py describes. It runs on loopback only."""

import itertools
import os
import shutil
import tempfile

from pulsar_broker import Broker


class Pulsar:
    def __init__(self):
        # What armadad needs in its environment to find the client.
        self.env = {"ARMADA_PULSAR_LIBRARY": os.environ.get("ARMADA_PULSAR_LIBRARY", "")}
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

    def contract_env(self):
        return self.env | {
            "ARMADA_TEST_LOG_URL": self.broker.url,
            "ARMADA_TEST_LOG_ADMIN_URL": self.broker.admin_url,
        }

    def close(self):
        self.crash()
        shutil.rmtree(self.broker.folder)
