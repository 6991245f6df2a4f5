"""Hosts on one machine: network namespaces of our own, on a bridge in one more.

Nothing here touches the machine's own network or its nftables.
"""

import contextlib
import ctypes
import os
import subprocess

from harness import PATIENCE_SECONDS

CLONE_NEWNET = 0x40000000
PATH = "/usr/bin:/bin:/usr/sbin:/sbin"

# Holds a new namespace until its input ends, as it does however pytest ends. Then it ends all that
# was started there, and removes the folders that it was given.
KEEPER = """
ip link set lo up && echo ready || exit
read -r _
found=1
while ((found)); do
  found=0
  for process in /proc/[0-9]*; do
    if [[ $process != /proc/$$ && $process/ns/net -ef /proc/$$/ns/net ]]; then
      kill -KILL "${process#/proc/}" && found=1
    fi
  done
done
rm -rf "$@"
"""


def keep(*argv, env=None, **options):
    """Starts a process that outlives a killed pytest, and sees that as the end of its input."""
    return subprocess.Popen(
        [*map(str, argv)],
        stdin=subprocess.PIPE,
        start_new_session=True,
        env=env or {"PATH": PATH},
        **options,
    )


def release(keeper):
    keeper.communicate(timeout=PATIENCE_SECONDS)


class Namespace:
    """The network namespace of process `pid`, which has `address` once it is plugged in."""

    def __init__(self, pid, address=None, keeper=None):
        assert not os.path.samefile(f"/proc/{pid}/ns/net", "/proc/self/ns/net")
        self.pid = pid
        self.address = address
        self.prefix = ["nsenter", f"--net=/proc/{pid}/ns/net"]
        self._keeper = keeper

    @classmethod
    def create(cls, address=None, folders=()):
        """Closing it ends every process in it, and removes `folders`."""
        command = "unshare", "--net", "bash", "-c", KEEPER, "keeper", *folders
        keeper = keep(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert keeper.stdout.readline() == b"ready\n"
        return cls(keeper.pid, address, keeper)

    def run(self, *argv, stdin=""):
        done = subprocess.run(
            [*self.prefix, *argv],
            input=stdin,
            env={"PATH": PATH},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{argv}: {done.stderr}"
        return done.stdout

    def ip(self, *commands):
        self.run("ip", "-batch", "-", stdin="".join(f"{line}\n" for line in commands))

    @contextlib.contextmanager
    def entered(self):
        """A socket that this thread opens meanwhile belongs to the namespace for good."""
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as there:
            assert setns(there.fileno(), CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert setns(home.fileno(), CLONE_NEWNET) == 0

    def cut(self, other):
        """Drops all packets to and from `other`, silently, as a broken link does."""
        rules = f"""
            table ip cut {{
              chain in {{ type filter hook input priority 0; ip saddr {other.address} drop; }}
            }}"""
        self.run("nft", "-f", "-", stdin=rules)
        # At the far end too: dropping on the way out would give the sender an error.
        other.run("nft", "-f", "-", stdin=rules.replace(other.address, self.address))

    def restore(self, other):
        for here, there in (self, other), (other, self):
            listed = here.run("nft", "--handle", "list", "chain", "ip", "cut", "in")
            for line in listed.splitlines():
                if f"saddr {there.address} " in line:
                    here.run("nft", "delete", "rule", "ip", "cut", "in", "handle", line.split()[-1])

    def close(self):
        release(self._keeper)


class Network:
    """10.77.0.0/16. No address is given out twice."""

    def __init__(self):
        self._switch = Namespace.create()
        self._switch.ip("link add switch up type bridge")
        self._count = 0

    def new_address(self):
        self._count += 1
        return f"10.77.{self._count // 250}.{self._count % 250 + 1}"

    def plug_in(self, namespace):
        port = "p" + namespace.address.removeprefix("10.77.")
        self._switch.ip(
            f"link add {port} type veth peer name eth0 netns {namespace.pid}",
            f"link set {port} master switch up",
        )
        namespace.ip(f"address add {namespace.address}/16 dev eth0", "link set eth0 up")

    def new_host(self, folders=()):
        namespace = Namespace.create(self.new_address(), folders)
        self.plug_in(namespace)
        return namespace

    def close(self):
        self._switch.close()
