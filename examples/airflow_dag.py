"""Two Armada jobs, one after the other. Copy this file into Airflow's `dags` folder.

pip install armada-airflow
armadactl daemon start --grpc-listen 127.0.0.1:50051 --allow-anonymous
"""

import os

from airflow.sdk import DAG
from armada.model import GrpcChannelArgs
from armada.operators.armada import ArmadaOperator
from armada_client.armada.submit_pb2 import JobSubmitRequestItem
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core
from armada_client.k8s.io.apimachinery.pkg.api.resource.generated_pb2 import Quantity


def armada_task(name: str, command: list[str]) -> ArmadaOperator:
    amounts = {"cpu": Quantity(string="250m"), "memory": Quantity(string="64Mi")}
    container = core.Container(
        name="main",
        image="alpine:3.20",
        command=command,
        resources=core.ResourceRequirements(requests=amounts, limits=amounts),
    )
    return ArmadaOperator(
        task_id=name,
        name=name,
        channel_args=GrpcChannelArgs(os.environ.get("ARMADA_ADDRESS", "127.0.0.1:50051")),
        armada_queue="examples",
        job_request=JobSubmitRequestItem(
            namespace="default", pod_spec=core.PodSpec(containers=[container])
        ),
        poll_interval=2,  # The default is 30 seconds.
    )


with DAG("armada_example"):
    prepare = armada_task("prepare", ["echo", "Preparing {{ run_id }}"])
    report = armada_task("report", ["echo", "Reporting on {{ run_id }}"])
    prepare >> report
