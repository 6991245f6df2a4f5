"""The image of deploy/Dockerfile, as nearly as it can be made with no registry.

It has the built programs, the libraries that they load, a shell, and the Dockerfile's own user,
variables and entry point. To test a real image instead, put what `docker save` wrote in
ARMADA_IMAGE_TAR.
"""

import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
from pathlib import Path

from harness import REPO

IMAGE = "registry.example.com/armada:0.1.0"
TOOLS = "/bin/sh", "/bin/cat", "/bin/mkdir"
LOADED_ON_USE = r"libcurl\.so\.4|libgit2\.so\.1\.5"


def last_stage():
    """The Dockerfile's instructions, by keyword."""
    text = (REPO / "deploy/Dockerfile").read_text().replace("\\\n", "").rpartition("\nFROM ")[2]
    return dict(re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE))


def output(*argv):
    return subprocess.check_output(argv, text=True)


def libraries(bin_dir):
    loaded = re.findall(rf"(?:{LOADED_ON_USE}) .*=> (\S+)", output("/sbin/ldconfig", "-p"))
    linked = re.findall(r"(/\S+) \(0x", output("ldd", *bin_dir.iterdir(), *TOOLS, *loaded))
    return sorted({*loaded, *linked})


def _add_bytes(archive, name, data):
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))


def _layer(bin_dir):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
        for program in bin_dir.iterdir():
            archive.add(program, f"usr/local/bin/{program.name}")
        for path in [*libraries(bin_dir), *TOOLS]:
            archive.add(path)
    return data.getvalue()


def image_archive(bin_dir, folder):
    if given := os.environ.get("ARMADA_IMAGE_TAR"):
        return Path(given).resolve()
    stage, layer = last_stage(), _layer(bin_dir)
    config = {
        "architecture": output("dpkg", "--print-architecture").strip(),
        "os": "linux",
        "config": {
            "User": stage["USER"],
            "Env": ["PATH=/usr/local/bin:/usr/bin:/bin", *stage["ENV"].split()],
            "Entrypoint": json.loads(stage["ENTRYPOINT"]),
        },
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [IMAGE]}]
    with tarfile.open(folder / "image.tar", "w") as archive:
        _add_bytes(archive, "manifest.json", json.dumps(manifest).encode())
        _add_bytes(archive, "config.json", json.dumps(config).encode())
        _add_bytes(archive, "layer.tar", layer)
    return folder / "image.tar"
