"""A Spark application on a cluster of its own.

It needs apache-airflow-providers-databricks, the connection `armada` of docs/airflow.md, and the
path of pi.py in PI_PY.
"""

import os

from airflow.providers.databricks.operators.databricks import DatabricksSubmitRunOperator
from airflow.sdk import DAG

with DAG("spark_example"):
    DatabricksSubmitRunOperator(
        task_id="pi",
        databricks_conn_id="armada",
        new_cluster={"num_workers": 1},
        spark_python_task={"python_file": os.environ["PI_PY"], "parameters": ["1000000"]},
        idempotency_token="{{ ti.id }}",
        polling_period_seconds=2,  # The default is 30.
    )
