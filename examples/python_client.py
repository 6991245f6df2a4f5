"""Runs a job through Armada's Python client, and prints its events and its output.

pip install armada-client
armadactl daemon start --grpc-listen 127.0.0.1:50051 --allow-anonymous
python examples/python_client.py 127.0.0.1:50051
"""

import sys
import uuid

import grpc
from armada_client.client import ArmadaClient
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core
from armada_client.k8s.io.apimachinery.pkg.api.resource.generated_pb2 import Quantity
from armada_client.log_client import JobLogClient
from armada_client.typings import EventType

address = sys.argv[1]
queue, job_set = "examples", f"python-{uuid.uuid4()}"

client = ArmadaClient(grpc.insecure_channel(address))
client.create_queue(client.create_queue_request(queue, priority_factor=1))

amounts = {"cpu": Quantity(string="250m"), "memory": Quantity(string="64Mi")}
container = core.Container(
    name="main",
    image="alpine:3.20",
    command=["echo", "Hello from Python"],
    resources=core.ResourceRequirements(requests=amounts, limits=amounts),
)
job = client.create_job_request_item(
    namespace="default", pod_spec=core.PodSpec(containers=[container])
)
job_id = client.submit_jobs(queue, job_set, [job]).job_response_items[0].job_id

events = client.get_job_events_stream(queue, job_set)
for message in events:
    event = client.unmarshal_event_response(message)
    print(event.type.value)
    if event.type in (EventType.succeeded, EventType.failed, EventType.cancelled):
        client.unwatch_events(events)

for entry in JobLogClient(address, job_id, disable_ssl=True).logs():
    print(entry.line)
