"""run_hyperqueue.py COUNT SLOTS: prints the seconds from submitting so many tasks to their end."""

import sys
import time
from pathlib import Path

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

count, slots = map(int, sys.argv[1:])
with LocalCluster(str(Path.cwd()), WorkerConfig(cores=slots)) as cluster:
    client = cluster.client()
    for size in 1, count:  # The first finds the worker ready.
        job = Job()
        for _ in range(size):
            job.program(["/bin/true"])
        began = time.perf_counter()
        client.wait_for_jobs([client.submit(job)])
        seconds = time.perf_counter() - began
print(seconds)
