"""A real podman that touches nothing of the machine's own.

Its storage and configuration are in a temporary folder. It runs in mount, network and cgroup
namespaces of its own, so it can reach no registry but one that a test starts.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from harness import NOBODY, PATIENCE_SECONDS, User, require, until

BUSYBOX = "localhost/busybox:1"
# Has an entry point, a command, a variable, a folder, a user and a stop signal of its own.
DRESSED = "localhost/dressed:1"
# Has no `sleep`, nor anything else but /bin/echo.
BARE = "localhost/bare:1"

CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
netns = "none"
[engine]
runtime = "runc"  # crun refuses a machine with both versions of cgroups.
cgroup_manager = "cgroupfs"
events_logger = "file"
"""

REGISTRIES_CONF = """
unqualified-search-registries = []
[[registry]]
location = "127.0.0.1:5000"
insecure = true
"""

# Two GPUs, as the NVIDIA toolkit would describe them. Each is really /dev/null.
DEVICES = {
    "cdiVersion": "0.3.0",
    "kind": "nvidia.com/gpu",
    "devices": [
        {
            "name": name,
            "containerEdits": {
                "deviceNodes": [{"path": f"/dev/nvidia{name}", "type": "c", "major": 1, "minor": 3}]
            },
        }
        for name in "01"
    ],
}

# Arguments: the folder, then each cgroup hierarchy's mount point and our own cgroup in it.
ISOLATE = """
set -e
root=$1; shift
ip link set lo up
for folder in /run /dev/shm /var/lib /var/tmp /var/cache /etc/cni; do
  [ ! -d $folder ] || mount -n -t tmpfs tmpfs $folder
done
mount -n --bind $root/etc /etc/containers
mount -n --bind $root/subids /etc/subuid
mount -n --bind $root/subids /etc/subgid
mkdir $root/storage /run/cdi /run/cgroups
mount -n -t tmpfs tmpfs $root/storage
cp $root/devices.json /run/cdi
mount -n -t tmpfs tmpfs /run/cgroups
while [ $# -gt 0 ]; do
  mkdir -p /run/cgroups${1#/sys/fs/cgroup}
  mount -n --bind $2 /run/cgroups${1#/sys/fs/cgroup}
  shift 2
done
umount -n -l /sys/fs/cgroup
mount -n --move /run/cgroups /sys/fs/cgroup
mount -n --make-rshared /
echo ready
read -r _ || true
"""


class EnteringUser(User):
    """Only root may enter the namespaces, so `nsenter` becomes the user afterwards."""

    @property
    def prefix(self):
        return []


def _own_cgroups():
    """Yields each hierarchy's mount point, and the folder of this process's cgroup in it."""
    own = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
        for controllers, path in own:
            if mount.startswith("/sys/fs/cgroup") and (
                kind == "cgroup2" if not controllers else controllers.split(",")[0] in options
            ):
                yield mount, Path(mount + path.removeprefix(root.rstrip("/")))


def _write_root_filesystem(path, applets):
    with tarfile.open(path, "w") as archive:

        def add(name, kind, mode=0o755, target=""):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.linkname = kind, mode, target
            archive.addfile(entry)

        for folder in ("bin", "etc", "home"):
            add(folder, tarfile.DIRTYPE)
        add("tmp", tarfile.DIRTYPE, 0o1777)
        archive.add(Path("/bin/busybox").resolve(), "bin/busybox")
        for applet in set(applets) - {"busybox"}:
            add(f"bin/{applet}", tarfile.SYMTYPE, target="busybox")


class Podman:
    def __init__(self):
        require(os.getuid() == 0, "root, to give podman namespaces and cgroups of its own")
        for program in ("podman", "runc", "busybox", "newuidmap", "ip"):
            require(shutil.which(program, path="/usr/bin:/usr/sbin"), program)
        self.root = Path(tempfile.mkdtemp(prefix="armada-podman-", dir="/tmp"))
        self.root.chmod(0o755)
        self._cgroups = []
        self._namespaces = {}

    def start(self):
        self._write_configuration()
        self._isolate()
        applets = subprocess.check_output(["/bin/busybox", "--list"], text=True).split()
        _write_root_filesystem(self.root / "busybox.tar", applets)
        _write_root_filesystem(self.root / "bare.tar", ["echo"])
        self("import", self.root / "busybox.tar", BUSYBOX)
        self("import", self.root / "bare.tar", BARE)
        changes = [
            'ENTRYPOINT ["echo", "entry"]',
            'CMD ["default"]',
            "ENV FROM_IMAGE=yes",
            "WORKDIR /home",
            "USER 1234",
            "STOPSIGNAL SIGUSR1",
        ]
        self(
            "import", *(f"--change={line}" for line in changes), self.root / "busybox.tar", DRESSED
        )

    def _write_configuration(self):
        etc = self.root / "etc"
        etc.mkdir()
        (etc / "containers.conf").write_text(CONTAINERS_CONF)
        (etc / "registries.conf").write_text(REGISTRIES_CONF)
        (etc / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
        (etc / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{self.root}/storage"\n'
            'runroot = "/run/containers/storage"\n'
        )
        (self.root / "subids").write_text("nobody:200000:65536\n")
        (self.root / "devices.json").write_text(json.dumps(DEVICES))

    def _isolate(self):
        # Below our own cgroups, so that any limit on the tests binds the containers too.
        mounts = []
        for mount, own in _own_cgroups():
            require(os.access(own, os.W_OK), "the right to create cgroups")
            child = own / self.root.name
            child.mkdir()
            self._cgroups.append(child)
            mounts += [mount, child]
            if (own / "tasks").exists() and (own / "cpuset.cpus").exists():  # These begin empty.
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (child / name).write_text((own / name).read_text())
        joins = "".join(f"echo 0 > {child}/cgroup.procs; " for child in self._cgroups)
        unshare = ["unshare", "--mount", "--net", "--cgroup", "sh", "-c", ISOLATE, "sh", self.root]
        with subprocess.Popen(
            ["sh", "-ec", joins + 'exec "$@"', "sh", *unshare, *mounts],
            env={"PATH": "/usr/bin:/usr/sbin"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as holder:
            require(holder.stdout.readline() == b"ready\n", "the right to create namespaces")
            # Open files keep them, since a sandbox ends every process that it finds.
            for option, name in {"mount": "mnt", "net": "net", "cgroup": "cgroup"}.items():
                self._namespaces[option] = os.open(f"/proc/{holder.pid}/ns/{name}", os.O_RDONLY)

    def prefix(self, user=None):
        """Put before a command, runs it where this podman is, and in the same folder."""
        words = [f"--{name}=/proc/{os.getpid()}/fd/{fd}" for name, fd in self._namespaces.items()]
        if user:
            words += [f"--setuid={user.uid}", f"--setgid={user.gid}"]
        return ["/bin/sh", "-c", 'exec /usr/bin/nsenter --wdns="$PWD" "$@"', "sh", *words]

    def __call__(self, *arguments):
        result = subprocess.run(
            [*self.prefix(), "podman", *map(str, arguments)],
            env={"PATH": "/usr/bin:/usr/sbin", "HOME": str(self.root)},
            cwd=self.root,  # The checkout may be in a folder that its namespace hides.
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    def containers(self):
        return self("ps", "--all", "--external", "--format={{.Names}}").split()

    def close(self):
        for fd in self._namespaces.values():
            os.close(fd)

        def remove_cgroups():
            for top in self._cgroups:
                for folder, _, _ in os.walk(top, topdown=False):
                    with contextlib.suppress(OSError):
                        os.rmdir(folder)
            return not any(top.exists() for top in self._cgroups)

        until(remove_cgroups, "podman's cgroups are empty")
        shutil.rmtree(self.root)


ROOTLESS_USER = EnteringUser(NOBODY.uid, NOBODY.gid)
