"""Armada's two Python clients behind one blocking face, so that each test can run with both."""

import asyncio
import contextlib
import inspect
import threading

import grpc
import pytest
from armada_client.armada.submit_pb2 import JobSubmitRequestItem
from armada_client.asyncio_client import ArmadaAsyncIOClient
from armada_client.client import ArmadaClient
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core
from armada_client.k8s.io.apimachinery.pkg.api.resource.generated_pb2 import Quantity
from armada_client.typings import JobState

from harness import until

Code = grpc.StatusCode
QUEUE = "research"
JOB_SET = "nightly"
STARTED = ["submitted", "queued", "leased", "pending", "running"]


def item(script="true", cpu="1", memory="64Mi", pod=None, **fields):
    """A job that Armada's own server would take too. `pod` has further fields of its pod spec."""
    amounts = {"cpu": Quantity(string=cpu), "memory": Quantity(string=memory)}
    container = core.Container(
        name="main",
        image="busybox",
        command=["sh", "-c", script.replace("$", "$$")],
        resources=core.ResourceRequirements(requests=amounts, limits=amounts),
    )
    spec = core.PodSpec(containers=[container], **(pod or {}))
    return JobSubmitRequestItem(namespace="team", pod_spec=spec, **fields)


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code(), caught.value.details()


def kinds(events):
    return [event.type.value for event in events]


class Driver:
    """Has every method of the client, and a few short cuts for QUEUE and JOB_SET."""

    def __getattr__(self, name):
        return lambda *arguments, **options: self.call(
            getattr(self.client, name), *arguments, **options
        )

    def submit(self, *items, job_set=JOB_SET):
        reply = self.submit_jobs(QUEUE, job_set, list(items))
        assert [answer.error for answer in reply.job_response_items] == [""] * len(items)
        return [answer.job_id for answer in reply.job_response_items]

    def states(self, *ids):
        states = dict(self.get_job_status(ids).job_states)
        return [JobState(states[job_id]).name for job_id in ids]

    def await_state(self, state, *ids):
        until(lambda: set(self.states(*ids)) == {state}, f"{ids} are {state}")

    def details(self, job_id):
        return dict(self.get_job_details([job_id]).job_details)[job_id]

    def watch(self, after=None, job_set=JOB_SET):
        return self.get_job_events_stream(QUEUE, job_set, after)

    def read(self, stream, last, job_id=None):
        """The next events, of one job or of all, up to the first of the kind `last`."""
        events = []
        while not events or events[-1].type.value != last:
            event = self.client.unmarshal_event_response(self.next(stream))
            if job_id in (None, event.message.job_id):
                events.append(event)
        return events

    def history(self, job_id, last):
        stream = self.watch()
        try:
            return self.read(stream, last, job_id)
        finally:
            self.unwatch_events(stream)


def _channel(module, address, credentials):
    if credentials:
        return module.secure_channel(address, credentials)
    return module.insecure_channel(address)


class SyncDriver(Driver):
    def __init__(self, address, credentials=None, **options):
        self._channel = _channel(grpc, address, credentials)
        self.client = ArmadaClient(self._channel, **options)

    def call(self, function, *arguments, **options):
        return function(*arguments, **options)

    def next(self, stream):
        return next(stream)

    def close(self):
        self._channel.close()


class AsyncioDriver(Driver):
    def __init__(self, address, credentials=None, **options):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._channel = self.call(_channel, grpc.aio, address, credentials)
        self.client = self.call(ArmadaAsyncIOClient, self._channel, **options)

    def call(self, function, *arguments, **options):
        async def in_loop():
            result = function(*arguments, **options)
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(in_loop(), self._loop).result()

    def next(self, stream):
        return self.call(anext, stream)

    def close(self):
        async def finish():
            await self._channel.close()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await task

        self.call(finish)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
