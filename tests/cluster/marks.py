"""Jobs that leave their own record of having run, in a folder that pods and processes share."""

from collections import Counter

from fleet import SMALL, pod_job
from harness import until

# In place of a node: the plain machine, which alone runs processes.
PLAIN = "plain"


class Marks:
    def __init__(self, host):
        self.folder = host.folder("marks")
        self._file = self.folder / "marks"
        self._file.touch()

    # Pieces of a job's script

    def leave(self, mark):
        return f"echo {mark} >> {self._file}"

    def gate(self, name):
        """Waits until `open(name)`. TERM ends the wait, though a container's first process
        ignores it by default."""
        return f"trap 'exit 143' TERM; until [ -e {self.folder}/{name} ]; do sleep 0.2; done"

    def job(self, where, mark, then="true", resources=SMALL, init=None, spec=None, **fields):
        """Leaves `mark`, and runs `then`. `where` is a node of Kubernetes, or PLAIN."""
        main, spec = {}, dict(spec or {})
        if where == PLAIN:
            fields["annotations"] = {
                "armadactl/runtime": "process",
                **fields.get("annotations", {}),
            }
        else:
            main["volumeMounts"] = [{"name": "marks", "mountPath": str(self.folder)}]
            spec["volumes"] = [{"name": "marks", "hostPath": {"path": str(self.folder)}}]
            spec["nodeSelector"] = {"kubernetes.io/hostname": where}
        if init:
            first = pod_job(init, main={**main, "name": "init"})
            spec["initContainers"] = first["podSpec"]["containers"]
        return pod_job(f"{self.leave(mark)}; {then}", None, resources, main, spec, **fields)

    # The test's side

    def open(self, name):
        (self.folder / name).touch()

    def counts(self):
        return Counter(self._file.read_text().split())

    def wait_for(self, *marks):
        until(lambda: set(marks) <= set(self.counts()), f"jobs leave the marks {marks}")
