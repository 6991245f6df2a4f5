"""The DAGs under test. Each has one task, whose script and cpus come from the run's `conf`."""

import os
from datetime import timedelta

from airflow.providers.databricks.operators.databricks import DatabricksSubmitRunOperator
from airflow.sdk import DAG
from armada.model import GrpcChannelArgs
from armada.operators.armada import ArmadaOperator
from armada_client.armada.submit_pb2 import JobSubmitRequestItem
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core
from armada_client.k8s.io.apimachinery.pkg.api.resource.generated_pb2 import Quantity

OPTIONS = {
    "waiting": {"deferrable": False},
    "deferred": {"deferrable": True},
    "waiting_for_long": {"deferrable": False, "poll_interval": 3600},
    # Between two polls a deferred task has no trigger, so nothing there would cancel its job.
    "deferred_for_long": {"deferrable": True, "poll_interval": 3600},
    "retried": {
        "deferrable": False,
        "retries": 1,
        "retry_delay": timedelta(0),
        "reattach_policy": "running_or_succeeded",
    },
}


def request():
    amounts = {"cpu": Quantity(string="{{ dag_run.conf.cpu }}"), "memory": Quantity(string="64Mi")}
    container = core.Container(
        name="main",
        image="busybox",
        command=["sh", "-c", "{{ dag_run.conf.script }}"],
        resources=core.ResourceRequirements(requests=amounts, limits=amounts),
    )
    return JobSubmitRequestItem(namespace="team", pod_spec=core.PodSpec(containers=[container]))


for dag_id, options in OPTIONS.items():
    with DAG(dag_id):
        ArmadaOperator(
            task_id="job",
            name="job",
            channel_args=GrpcChannelArgs(os.environ["ARMADA_ADDRESS"]),
            armada_queue="airflow",
            job_request=request(),
            **{"poll_interval": 1, **options},
        )

for dag_id, deferrable in ("spark_waiting", False), ("spark_deferred", True):
    with DAG(dag_id):
        DatabricksSubmitRunOperator(
            task_id="job",
            databricks_conn_id="armada",
            new_cluster={"spark_version": "17.3.x-scala2.13", "num_workers": 0},
            spark_python_task={"python_file": "{{ dag_run.conf.script }}"},
            polling_period_seconds=1,
            deferrable=deferrable,
        )
