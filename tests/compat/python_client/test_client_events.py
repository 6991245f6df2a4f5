"""Event streams."""

from datetime import timedelta

from driver import JOB_SET, QUEUE, STARTED, Code, item, kinds, refusal


def ids(events):
    return [event.id for event in events]


def test_a_stream_gives_the_past_and_then_follows(daemon, client):
    gate = daemon.gate()
    [job_id] = client.submit(item(gate.wait))
    stream = client.watch()

    events = client.read(stream, "running")
    gate.open()
    events += client.read(stream, "succeeded")

    assert kinds(events) == [*STARTED, "succeeded"]
    assert {(e.message.job_id, e.message.queue, e.message.job_set_id) for e in events} == {
        (job_id, QUEUE, JOB_SET)
    }
    times = [event.message.created.ToNanoseconds() for event in events]
    assert times[0] > 0
    assert times == sorted(times)
    assert events[-2].message.pod_name == f"armada-{job_id}-0"

    [later] = client.submit(item())
    assert client.read(stream, "submitted")[0].message.job_id == later


def test_a_stream_resumes_after_any_event(client):
    [job_id] = client.submit(item())
    events = client.history(job_id, "succeeded")

    for seen, event in enumerate(events[:-1], 1):
        assert ids(client.read(client.watch(after=event.id), "succeeded")) == ids(events[seen:])


def test_a_stream_resumes_after_a_crash_of_the_daemon(daemon, client, connect):
    gate = daemon.gate()
    client.submit(item(gate.wait))
    stream = client.watch()
    before = client.read(stream, "running")

    daemon.crash()
    assert refusal(client.next, stream)[0] == Code.UNAVAILABLE
    gate.open()
    daemon("daemon", "start")

    client = connect()
    after = client.read(client.watch(after=before[-1].id), "succeeded")
    assert kinds(after) == ["succeeded"]
    assert ids(client.read(client.watch(), "succeeded")) == ids(before + after)


def test_the_client_reconnects_after_a_silence_and_misses_nothing(daemon, connect):
    client = connect(event_timeout=timedelta(seconds=0.5))
    gate = daemon.gate()
    client.await_state("RUNNING", *client.submit(item(gate.wait)))
    stub = client.client.event_stub
    open_stream = stub.GetJobSetEvents

    def end_the_job_on_a_reconnect(request):
        if request.from_message_id:
            gate.open()
        return open_stream(request)

    stub.GetJobSetEvents = end_the_job_on_a_reconnect

    assert kinds(client.read(client.watch(), "succeeded")) == [*STARTED, "succeeded"]


def test_each_of_many_jobs_has_its_events_in_order(client):
    history = {job_id: [] for job_id in client.submit(*[item()] * 200)}
    stream = client.watch()

    for _ in history:
        for event in client.read(stream, "succeeded"):
            history[event.message.job_id].append(event)

    assert {tuple(kinds(events)) for events in history.values()} == {(*STARTED, "succeeded")}


def test_an_unknown_job_set_or_queue_is_not_found(client):
    assert refusal(client.next, client.watch(job_set="unknown"))[0] == Code.NOT_FOUND
    stream = client.get_job_events_stream("unknown", JOB_SET)
    assert refusal(client.next, stream)[0] == Code.NOT_FOUND
