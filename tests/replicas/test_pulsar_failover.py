"""The faults of test_failover.py on Pulsar, but for partitions: its broker is on loopback."""

from replicas import Site
from test_failover import crash_leader, pause_leader, restart_store, survive


def test_no_job_is_lost_or_leased_twice_through_crashes_and_pauses(armada, pulsar):
    survive(Site(armada, pulsar), [crash_leader, pause_leader] * 2 + [restart_store])
