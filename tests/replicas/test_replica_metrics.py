"""What each replica says at /metrics."""

from scraping import Scrape

from harness import until
from replicas import TOKENS, Site, job

CHANGES = "armada_job_state_changes_total"


def scrape(replica):
    return Scrape(replica.http_address, Authorization=f"Bearer {TOKENS['admin']}")


def test_a_change_is_counted_by_one_replica_and_each_answers_without_the_store(armada, postgres):
    site = Site(armada, postgres, count=2).start()
    a, b = site.replicas
    site.submit(job(), job())
    assert len(a.jobs()) == len(b.jobs()) == 2
    until(lambda: scrape(b)("armada_jobs", state="queued") == 2, "the follower has the jobs")

    assert [scrape(each)("armada_leader") for each in (a, b)] == [1, 0]
    assert [scrape(each).by("state", CHANGES) for each in (a, b)] == [{"submitted": 2}, {}]
    term = scrape(b)("armada_replica_term")
    assert term == a.status()["term"]

    a.stop()
    assert site.leader() is b
    a.start()
    site.submit(job())
    assert len(a.jobs()) == len(b.jobs()) == 3
    assert [scrape(each).by("state", CHANGES) for each in (a, b)] == [{}, {"submitted": 1}]
    assert scrape(b)("armada_replica_term") == term + 1
    until(lambda: scrape(a)("armada_jobs") == 3, "the new follower has the jobs")

    postgres.crash()
    try:
        until(lambda: scrape(b)("armada_leader") == 0, "the leader has stepped down")
        assert [scrape(each)("armada_ready") for each in (a, b)] == [0, 0]
        assert scrape(a)("armada_jobs") == 3
        assert scrape(b).by("state", CHANGES) == {"submitted": 1}
    finally:
        postgres.start()
