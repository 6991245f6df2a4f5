"""A whole Airflow on loopback, driven through its REST API as its web pages drive it."""

import http.client
import json
import shutil
import socket
import sys
import uuid
from pathlib import Path

from harness import PATIENCE_SECONDS, REPO, until

AIRFLOW = Path(sys.executable).with_name("airflow")
DAG_FILES = [Path(__file__).with_name("dags.py"), *REPO.glob("examples/**/*_dag.py")]
DAG_IDS = {
    "waiting",
    "waiting_for_long",
    "deferred",
    "deferred_for_long",
    "retried",
    "armada_example",
    "spark_waiting",
    "spark_deferred",
    "spark_example",
}
COMPONENTS = [
    ["api-server"],
    ["scheduler", "--skip-serve-logs"],
    ["triggerer", "--skip-serve-logs"],
]
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false", "OTEL_SDK_DISABLED": "true"}


def _free_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


def _settings(port):
    settings = {
        "api": {"host": "127.0.0.1", "port": port, "base_url": f"http://127.0.0.1:{port}"},
        "api_auth": {"jwt_secret": uuid.uuid4().hex * 2},
        "core": {
            "dags_are_paused_at_creation": False,
            "hostname_callable": "socket.gethostname",  # The default asks a name server.
            "load_examples": False,
            "parallelism": 2,
            # A busy machine is no reason for a task to fail.
            "dagbag_import_timeout": 10 * PATIENCE_SECONDS,
        },
        "scheduler": {"scheduler_idle_sleep_time": 0.5},
        # A task learns from the answer to a heartbeat that it is to stop.
        "workers": {"min_heartbeat_interval": 1},
    }
    return {
        f"AIRFLOW__{section}__{key}".upper(): value
        for section, values in settings.items()
        for key, value in values.items()
    }


class Airflow:
    """Runs in `sandbox`, which ends it, and sends its jobs to the daemon of that sandbox."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.home = sandbox.folder("airflow")
        self._port = _free_port()
        self._headers = {"Content-Type": "application/json"}
        self._components = []

    def start(self):
        (self.home / "dags").mkdir()
        for path in DAG_FILES:
            shutil.copy(path, self.home / "dags")
        login = {"username": "admin", "password": uuid.uuid4().hex}
        passwords = self.sandbox.write("passwords", json.dumps({"admin": login["password"]}), 0o600)
        host, port = self.sandbox.status()["httpAddress"].split(":")
        connection = {"conn_type": "databricks", "schema": "http", "password": "unused"}
        env = {
            **NO_TELEMETRY,
            **_settings(self._port),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": passwords,
            "AIRFLOW_HOME": self.home,
            "ARMADA_ADDRESS": self.sandbox.status()["grpcAddress"],
            "AIRFLOW_CONN_ARMADA": json.dumps({**connection, "host": host, "port": int(port)}),
            "PI_PY": REPO / "examples/spark/pi.py",
        }
        self.sandbox.execute(AIRFLOW, "db", "migrate", env=env)
        # The DAGs never change, so one reading of them does in place of a DAG processor.
        self.sandbox.execute(AIRFLOW, "dags", "reserialize", env=env)
        self._components = [
            self.sandbox.spawn(*command, program=AIRFLOW, env=env) for command in COMPONENTS
        ]
        self.until(self._healthy, "Airflow is up")
        self._headers["Authorization"] = (
            "Bearer " + self("POST", "/auth/token", login)["access_token"]
        )
        assert self("GET", "/api/v2/importErrors")["import_errors"] == []
        assert {dag["dag_id"] for dag in self("GET", "/api/v2/dags")["dags"]} == DAG_IDS

    def _healthy(self):
        try:
            health = self("GET", "/api/v2/monitor/health")
        except ConnectionRefusedError:
            return False
        return health["scheduler"]["status"] == health["triggerer"]["status"] == "healthy"

    def __call__(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE_SECONDS)
        try:
            connection.request(method, path, body and json.dumps(body), self._headers)
            response = connection.getresponse()
            text = response.read()
        finally:
            connection.close()
        assert response.status < 300, f"{method} {path}: {response.status} {text}"
        return json.loads(text)

    def until(self, condition, what):
        def checked():
            for component in self._components:
                if component.process.poll() is not None:
                    raise AssertionError(f"{component.process.args} ended: {component.so_far()}")
            return condition()

        return until(checked, what)

    def trigger(self, dag_id, script="true", cpu="100m"):
        body = {"logical_date": None, "conf": {"script": script.replace("$", "$$"), "cpu": cpu}}
        body["dag_run_id"] = f"{dag_id}-{uuid.uuid4().hex[:8]}"
        self("POST", f"/api/v2/dags/{dag_id}/dagRuns", body)
        return DagRun(self, dag_id, body["dag_run_id"])

    def output(self):
        """The end of what each component has printed."""
        results = [component.so_far() for component in self._components]
        return "\n\n".join(result.stdout[-4000:] + result.stderr[-4000:] for result in results)


class DagRun:
    def __init__(self, airflow, dag_id, run_id):
        self._airflow = airflow
        self._path = f"/api/v2/dags/{dag_id}/dagRuns/{run_id}"
        self._logs = airflow.home / f"logs/dag_id={dag_id}/run_id={run_id}"
        self.id = run_id

    def task(self, name="job"):
        return self._airflow("GET", f"{self._path}/taskInstances/{name}")

    def await_task(self, state):
        def reached():
            task = self.task()
            assert task["state"] in {state} or task["state"] not in {"success", "failed"}, (
                self.log()
            )
            return task["state"] == state and task

        return self._airflow.until(reached, f"the task is in the state {state}")

    def await_end(self):
        def ended():
            state = self._airflow("GET", self._path)["state"]
            return state in {"success", "failed"} and state

        return self._airflow.until(ended, "the DAG run has ended")

    def xcom(self, key):
        path = f"{self._path}/taskInstances/job/xcomEntries"
        if key not in [entry["key"] for entry in self._airflow("GET", path)["xcom_entries"]]:
            return None
        return self._airflow("GET", f"{path}/{key}")["value"]

    def mark_failed(self):
        self._airflow("PATCH", f"{self._path}/taskInstances/job", {"new_state": "failed"})

    def log(self):
        return "".join(path.read_text() for path in sorted(self._logs.glob("*/*")))

    def await_log(self, text):
        self._airflow.until(lambda: text in self.log(), f"the task logs {text!r}")

    def jobs(self):
        """The run's jobs, as armadactl lists them. The operator names their set after the run."""
        jobs = [job for job in self._airflow.sandbox.jobs() if job["jobSet"] == self.id]
        return sorted(jobs, key=lambda job: job["id"])

    def await_running_job(self):
        """Returns its id once the operator has noted it, without which it could not cancel it."""
        self._airflow.until(lambda: self.xcom("job_context"), "the task has submitted its job")
        [job] = self.jobs()
        self._airflow.sandbox.await_state("RUNNING", job["id"])
        return job["id"]
