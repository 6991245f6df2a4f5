"""A Spark application on a cluster of its own. docs/airflow.md has the connection `armada`.

pip install apache-airflow-providers-databricks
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
        polling_period_seconds=2,  # The default is 30.
    )
