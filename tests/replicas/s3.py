"""A real S3 server, MinIO, on loopback. It has one bucket, and checks every signature.

s3 = S3()
blobs = s3.new_blobs()   # The `blobs` section for a new, empty prefix, as a dictionary.
s3.objects(blobs)        # The names of its objects, but for the one that says whose they are.
s3.crash(); s3.start(); s3.close()
"""

import contextlib
import http.client
import itertools
import os
import shutil
import signal
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest

from cluster import free_port
from harness import PATIENCE_SECONDS, SPARED, ask_common_sh, freeze, until

BUCKET = "armada"
KEY_ID = "armada-test"
SECRET = "s3cret/with+signs"


def minio_program():
    path = ask_common_sh('printf %s "$MINIO_ENV/bin/minio"')
    if not os.access(path, os.X_OK):
        pytest.fail("MinIO is missing; run scripts/install-deps s3")
    return path


class S3:
    """`tls` is a certificate and its key."""

    def __init__(self, tls=None):
        self._program = minio_program()
        self._folder = Path(tempfile.mkdtemp(prefix="armada-s3-"))
        self._prefixes = (f"site/{number}" for number in itertools.count())
        self._authority = tls[0] if tls else None
        self.port = free_port()
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        (self._folder / "data" / BUCKET).mkdir(parents=True)
        (self._folder / "certs").mkdir()
        for source, name in zip(tls or (), ("public.crt", "private.key"), strict=False):
            shutil.copy(source, self._folder / "certs" / name)
        self.start()

    def start(self):
        env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            # With these it makes no connection of its own, and opens no second port.
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
        }
        where = ["--address", f"127.0.0.1:{self.port}", "--certs-dir", "certs", "data"]
        with (self._folder / "log").open("a") as log:
            self._server = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", self._program, "server", "--quiet", *where],
                cwd=self._folder,
                env=env,
                stdout=log,
                stderr=log,
            )
        SPARED.add(self._server.pid)
        until(self._answers, "MinIO answers")

    def _answers(self):
        assert self._server.poll() is None, (self._folder / "log").read_text()
        if self._authority:
            context = ssl.create_default_context(cafile=self._authority)
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False

    def crash(self):
        self._server.kill()
        self._server.wait(PATIENCE_SECONDS)
        SPARED.discard(self._server.pid)

    @contextlib.contextmanager
    def down(self):
        self.crash()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def silent(self):
        """Connections are accepted, and get no answer."""
        freeze(self._server.pid)
        try:
            yield
        finally:
            self._server.send_signal(signal.SIGCONT)

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)

    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def new_blobs(self, **changes):
        """A value of None leaves the key out."""
        place = {"endpoint": self.endpoint, "bucket": BUCKET, "prefix": next(self._prefixes)}
        keys = {**place, "accessKeyId": KEY_ID, "secretAccessKey": SECRET, **changes}
        return {"s3": {key: value for key, value in keys.items() if value is not None}}

    def objects(self, blobs):
        top = self._folder / "data" / BUCKET / blobs["s3"]["prefix"]
        found = [folder for folder, _, files in os.walk(top) if "xl.meta" in files]
        names = (os.path.relpath(folder, top) for folder in found)
        return sorted(name for name in names if not name.startswith("owner/"))
