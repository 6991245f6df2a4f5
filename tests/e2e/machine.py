"""A throw-away machine: a copy-on-write view of this one's files, in namespaces of its own, booted
with the real systemd and logind. It has no network, and cannot change the kernel's settings."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE_SECONDS, REPO, Result, require, until

# $1 is an empty folder, $2 the checkout, which is hidden, and $3 a folder to copy to /given.
BOOT = """
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
cd root
for folder in dev run tmp ".$2"; do
  mkdir -p "$folder"
  mount -t tmpfs -o mode=755 tmpfs "$folder"
done
chmod 1777 tmp
for device in null zero full random urandom tty; do
  touch dev/$device
  mount --bind /dev/$device dev/$device
done
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
cp -r "$3" given
mkdir old
pivot_root . old
umount -l /old

# None of this machine's services start, and nothing that it forbids or leaves out is inherited.
rm -rf /etc/systemd/system/* /etc/systemd/user/* /usr/lib/systemd/*/*.wants \\
  /usr/lib/systemd/*-generators /usr/lib/systemd/system/modprobe@.service /var/lib/systemd/linger \\
  /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d /etc/systemd/logind.conf.d /etc/fstab
ln -s /dev/null /etc/systemd/system/systemd-journald-audit.socket
units="systemd-journald.service systemd-logind.service"
printf '[Unit]\\nWants=%s\\nAfter=%s\\n' "$units" "$units" >/etc/systemd/system/bare.target
dropped=-sys_module,-sys_time,-sys_rawio,-sys_boot,-mknod,-syslog,-audit_control,-audit_read
exec env -i container=test setpriv --bounding-set=$dropped \\
  /usr/lib/systemd/systemd --unit=bare.target
"""

NAMESPACES = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup"]


def _own_cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    folders = [fields[1] for fields in mounts if fields[2] == "cgroup2"]
    require(folders, "cgroup v2")
    return folders[0] + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()


class Machine:
    def __init__(self, given):
        require(os.getuid() == 0, "root, to boot systemd in namespaces")
        require(os.access(_own_cgroup(), os.W_OK), "a cgroup that can be written to")
        self._cgroup = Path(tempfile.mkdtemp(prefix="armada-machine-", dir=_own_cgroup()))
        self._cgroup.chmod(0o755)
        self._mounts = tempfile.TemporaryDirectory(prefix="armada-machine-")
        self._unshare = subprocess.Popen(
            [
                *("sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', self._cgroup),
                *("unshare", *NAMESPACES, "--kill-child"),
                *("sh", "-ec", BOOT, "boot", self._mounts.name, REPO, given),
            ],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._init = None

    def await_boot(self):
        def init():
            assert self._unshare.poll() is None, "the machine did not boot"
            members = self._cgroup / "init.scope/cgroup.procs"
            return members.exists() and members.read_text().split()

        self._init = int(until(init, "systemd has started")[0])
        until(lambda: self("systemctl is-active bare.target", code=None).code == 0, "it has booted")

    def __call__(self, script, code=0):
        """Runs a shell script as root."""
        result = subprocess.run(
            ["nsenter", f"--target={self._init}", *NAMESPACES, "sh", "-ec", script],
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        return Result(result.returncode, result.stdout, result.stderr).expect(code)

    def as_user(self, user, script, code=0, login=False):
        """With `login`, in a session of logind's that ends with the script."""
        session = "--property=PAMName=runuser-l" if login else "--property=KillMode=process"
        command = f"systemd-run --quiet --wait --pipe --collect --uid={user} {session}"
        script = shlex.quote(f"cd; {script}".replace("$", "$$"))
        return self(f"{command} sh -ec {script}", code)

    def close(self):
        self._unshare.kill()
        self._unshare.wait()
        events = self._cgroup / "cgroup.events"
        until(lambda: "populated 0" in events.read_text(), "the machine's processes are gone")
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)
        self._mounts.cleanup()
