"""Who may call what: every method as nobody, as a user without the right, and as one with it."""

import base64
import contextlib
import hashlib
import json
from dataclasses import dataclass, field

import grpc
import pytest
from google.protobuf import descriptor_pb2, message

import api_client
from api_client import Client, Code, refusal
from harness import FOREVER, UNKNOWN_ID, job, job_file, log_position
from spark_runs import template

VERBS = {
    "submit": "submit_any_jobs",
    "cancel": "cancel_any_jobs",
    "preempt": "preempt_any_jobs",
    "reprioritize": "reprioritize_any_jobs",
    "watch": "watch_all_events",
}
PERMISSIONS = [
    *VERBS.values(),
    *("create_queue", "delete_queue", "cordon_queue", "cordon_nodes", "execute_jobs"),
    *("update_executor_settings", "create_retry_policy", "update_retry_policy"),
    "delete_retry_policy",
]

# Besides a verb or a permission, a method may need one of these.
NOTHING, A_LOGIN, THE_SOCKET = "nothing", "a login", "the socket"

# These stand for the ids of the job in queue q, its run and its node.
JOB, RUN, NODE = "<job>", "<run>", "<node>"
TOKEN = "<token>"  # The id of a join token.
ENDED = "<ended>"  # A job of that queue that has left outputs.
SESSION = "<session>"  # That of an executor, which the user only-execute_jobs then connects.
SPARK = "<spark>"  # A Spark run of that queue, which has ended.

SPARK_RUN = b"{new_cluster: {}, spark_python_task: {python_file: /a.py}}"
SPARK_TEXT = base64.b64encode(SPARK_RUN).decode()
SET = {"queue": "q", "jobSetId": "s"}
SELECTED = {"jobs": {"ids": [JOB]}}
QUEUE = {"name": "spare", "priorityFactor": 2}
POLICY = {"name": "p", "retryLimit": 1, "defaultAction": "RETRY_ACTION_RETRY"}
PART = {"queue": "q", "name": "0" * 32 + ".file"}
CLASSES = {"priorityClasses": ["armada-preemptible"]}


def encoded(spec):
    """A job as our own submit carries it, in protobuf's JSON form for bytes."""
    item = api_client.message("api.JobSubmitRequestItem", spec)
    return base64.b64encode(item.SerializeToString()).decode()


def submit_part(queue, **fields):
    return {"queue": queue, "jobSet": "s", "jobs": [encoded(job())], **fields}


QUEUE_METHODS = {
    "CreateQueue": ("create_queue", QUEUE),
    "CreateQueues": ("create_queue", {"queues": [QUEUE]}),
    "UpdateQueue": ("create_queue", QUEUE),
    "UpdateQueues": ("create_queue", {"queues": [QUEUE]}),
    "DeleteQueue": ("delete_queue", {"name": "other"}),
    "GetQueue": (A_LOGIN, {"name": "q"}),
    "GetQueues": (A_LOGIN, {}),
}
REPORTS = "schedulerobjects.SchedulerReporting"

# What each method needs, and a request that succeeds for whoever has that.
METHODS = {
    "api.Submit.SubmitJobs": ("submit", {**SET, "jobRequestItems": [job()]}),
    "api.Submit.CancelJobs": ("cancel", {**SET, "jobIds": [JOB]}),
    "api.Submit.CancelJobSet": ("cancel", SET),
    "api.Submit.ReprioritizeJobs": ("reprioritize", {**SET, "jobIds": [JOB], "newPriority": 3}),
    "api.Submit.PreemptJobs": ("preempt", {**SET, "jobIds": [JOB]}),
    "api.Submit.Health": (NOTHING, {}),
    **{f"api.Submit.{name}": row for name, row in QUEUE_METHODS.items()},
    **{f"api.QueueService.{name}": row for name, row in QUEUE_METHODS.items()},
    "api.QueueService.CordonQueue": ("cordon_queue", {"name": "q"}),
    "api.QueueService.UncordonQueue": ("cordon_queue", {"name": "q"}),
    "api.QueueService.PreemptOnQueue": ("preempt_any_jobs", {"name": "q", **CLASSES}),
    "api.QueueService.CancelOnQueue": (
        "cancel_any_jobs",
        {"name": "q", "jobStates": ["RUNNING"], **CLASSES},
    ),
    "api.RetryPolicyService.CreateRetryPolicy": ("create_retry_policy", {**POLICY, "name": "new"}),
    "api.RetryPolicyService.UpdateRetryPolicy": (
        "update_retry_policy",
        {**POLICY, "retryLimit": 2},
    ),
    "api.RetryPolicyService.DeleteRetryPolicy": ("delete_retry_policy", {"name": "p"}),
    "api.RetryPolicyService.GetRetryPolicy": (A_LOGIN, {"name": "p"}),
    "api.RetryPolicyService.GetRetryPolicies": (A_LOGIN, {}),
    "api.Event.GetJobSetEvents": ("watch", {"queue": "q", "id": "s"}),
    "api.Event.Watch": ("watch", SET),
    "api.Event.Health": (NOTHING, {}),
    "api.Jobs.GetJobStatus": ("watch", {"jobIds": [UNKNOWN_ID, JOB]}),
    "api.Jobs.GetJobStatusUsingExternalJobUri": (
        "watch",
        {"queue": "q", "jobset": "s", "externalJobUri": "x"},
    ),
    "api.Jobs.GetJobDetails": ("watch", {"jobIds": [JOB]}),
    "api.Jobs.GetJobErrors": ("watch", {"jobIds": [JOB]}),
    "api.Jobs.GetJobRunDetails": ("watch", {"runIds": [RUN]}),
    "api.Jobs.GetActiveQueues": (A_LOGIN, {}),
    "api.Executor.UpsertExecutorSettings": (
        "update_executor_settings",
        {"name": "local", "cordoned": True, "cordonReason": "why"},
    ),
    "api.Executor.DeleteExecutorSettings": ("update_executor_settings", {"name": "local"}),
    "api.Executor.DeleteExecutor": ("update_executor_settings", {"name": "gone"}),
    "api.Executor.PreemptOnExecutor": ("preempt_any_jobs", {"name": "local", **CLASSES}),
    "api.Executor.CancelOnExecutor": ("cancel_any_jobs", {"name": "local", **CLASSES}),
    "api.Node.PreemptOnNode": ("preempt_any_jobs", {"name": NODE, "executor": "local", **CLASSES}),
    "api.Node.CancelOnNode": ("cancel_any_jobs", {"name": NODE, "executor": "local", **CLASSES}),
    "executorapi.ExecutorApi.LeaseJobRuns": ("execute_jobs", {"executorId": "e"}),
    "executorapi.ExecutorApi.ReportEvents": ("execute_jobs", {}),
    "binoculars.Binoculars.Logs": ("watch", {"jobId": JOB}),
    "binoculars.Binoculars.Cordon": ("cordon_nodes", {"nodeName": NODE}),
    f"{REPORTS}.GetSchedulingReport": ("watch_all_events", {}),
    f"{REPORTS}.GetQueueReport": ("watch", {"queueName": "q"}),
    f"{REPORTS}.GetJobReport": ("watch", {"jobId": JOB}),
    "armadad.v1.Batch.Submit": ("submit", submit_part("q", last=True)),
    "armadad.v1.Batch.ListJobs": ("watch", {"queue": "q"}),
    "armadad.v1.Batch.DescribeJob": ("watch", {"id": JOB}),
    "armadad.v1.Batch.WaitJobs": ("watch", {"jobs": {"queue": "q", "jobSet": "ended"}}),
    "armadad.v1.Batch.CountJobs": ("watch", SELECTED),
    "armadad.v1.Batch.CancelJobs": ("cancel", SELECTED),
    "armadad.v1.Batch.ReprioritizeJobs": ("reprioritize", {**SELECTED, "priority": 3}),
    "armadad.v1.Batch.RerunJobs": (
        "submit",
        {"jobs": {"queue": "q", "jobSet": "ended"}, "states": ["FAILED"], "submitId": "again"},
    ),
    "armadad.v1.Batch.ReadLogs": ("watch", {"id": JOB}),
    "armadad.v1.Files.FindPart": ("submit", PART),
    "armadad.v1.Files.PutPart": ("submit", {**PART, "last": True}),
    "armadad.v1.Files.ListOutputs": ("watch", {"id": ENDED}),
    "armadad.v1.Files.ReadOutputs": ("watch", {"id": ENDED}),
    "armadad.v1.Monitor.GetOverview": ("watch", {"queue": "q"}),
    "armadad.v1.Monitor.ListSelected": ("watch", SELECTED),
    "armadad.v1.Monitor.ReadAttempts": ("watch", {"ids": [UNKNOWN_ID, JOB]}),
    "armadad.v1.Monitor.GetHoldUps": ("watch", SELECTED),
    "armadad.v1.Lookout.FindJobs": (A_LOGIN, {"take": 1}),
    "armadad.v1.Lookout.GroupJobs": (A_LOGIN, {"take": 1, "by": {"name": "QUEUE"}}),
    "armadad.v1.Lookout.FindJobIds": (A_LOGIN, {}),
    "armadad.v1.Lookout.GetJob": ("watch", {"id": JOB}),
    "armadad.v1.Lookout.GetGraph": ("watch", {"queue": "q", "jobSet": "s"}),
    "armadad.v1.Lookout.GetShareHistory": ("watch", {"queue": "q"}),
    "armadad.v1.Lookout.GetViewer": (A_LOGIN, {}),
    "armadad.v1.LookoutLinks.CreateLink": (A_LOGIN, {}),
    "armadad.v1.LookoutLinks.SignOut": (THE_SOCKET, {}),
    "armadad.v1.Cluster.ListExecutors": ("watch_all_events", {}),
    "armadad.v1.Cluster.ListNodes": ("watch_all_events", {}),
    "armadad.v1.Cluster.CordonNode": ("cordon_nodes", {"nodeName": NODE, "cordoned": True}),
    "armadad.v1.Nodes.Uncordon": ("cordon_nodes", {"nodeName": NODE}),
    "armadad.link.v1.Link.Connect": ("execute_jobs", {"executor": "e", "epoch": "AQ=="}),
    "armadad.link.v1.Link.Report": ("execute_jobs", {"session": SESSION}),
    "armadad.link.v1.Link.PutFiles": ("execute_jobs", {"session": SESSION}),
    "armadad.link.v1.Link.Answer": ("execute_jobs", {"session": SESSION}),
    "armadad.link.v1.Link.ReadPart": ("execute_jobs", {"session": SESSION}),
    "armadad.v1.SparkRuns.Submit": ("submit", {"queue": "q", "text": SPARK_TEXT}),
    "armadad.v1.SparkRuns.Get": ("watch", {"runId": SPARK}),
    "armadad.v1.SparkRuns.GetOutput": ("watch", {"runId": SPARK}),
    "armadad.v1.SparkRuns.List": (A_LOGIN, {}),
    "armadad.v1.SparkRuns.Cancel": ("cancel", {"runId": SPARK}),
    "armadad.v1.SparkRuns.Delete": ("cancel", {"runId": SPARK}),
    "armadad.v1.Joining.Check": ("execute_jobs", {"executor": "one"}),
    "armadad.v1.Joining.IssueToken": (THE_SOCKET, {}),
    "armadad.v1.Joining.ListTokens": (THE_SOCKET, {}),
    "armadad.v1.Joining.RevokeToken": (THE_SOCKET, {"id": TOKEN}),
    "armadad.v1.Remotes.ListRemotes": (THE_SOCKET, {}),
    "armadad.v1.Remotes.AbandonJobs": (THE_SOCKET, {"name": "team"}),
    "armadad.v1.Retention.Prune": (THE_SOCKET, {"maxAgeUs": 0}),
    "armadad.v1.Daemon.GetStatus": (THE_SOCKET, {}),
    "armadad.v1.Daemon.Stop": (THE_SOCKET, {"jobs": "CANCEL"}),
    "armadad.v1.Daemon.Reload": (THE_SOCKET, {}),
    "grpc.health.v1.Health.Check": (NOTHING, {}),
    "grpc.health.v1.Health.Watch": (NOTHING, {}),
    "grpc.reflection.v1.ServerReflection.ServerReflectionInfo": (A_LOGIN, {"listServices": ""}),
}

# Other ways in which the same methods can name a job or a queue.
VARIANTS = [
    (f"{REPORTS}.GetSchedulingReport", "watch", {"mostRecentForQueue": {"queueName": "q"}}),
    (f"{REPORTS}.GetSchedulingReport", "watch", {"mostRecentForJob": {"jobId": JOB}}),
    ("api.Submit.CancelJobs", "cancel", {**SET, "jobId": JOB}),
]

# A user's token is their name. Each name says what its user has.
USERS = {
    "plain": [],
    "admin": PERMISSIONS,
    **{f"only-{one}": [one] for one in PERMISSIONS},
    **{f"all-but-{one}": [p for p in PERMISSIONS if p != one] for one in PERMISSIONS},
    **{f"{how}-{verb}": [] for how in ("user", "member") for verb in VERBS},
}


def grant(verbs, kind, *names):
    return {"verbs": list(verbs), "subjects": [{"kind": kind, "name": name} for name in names]}


def grants_on_q():
    for verb, permission in VERBS.items():
        yield grant([verb], "User", f"user-{verb}")
        yield grant([verb], "Group", f"group-of-member-{verb}")
        yield grant([verb], "User", *(f"all-but-{p}" for p in PERMISSIONS if p != permission))
    # A user is not the group of the same name, nor the reverse.
    yield grant(VERBS, "Group", "plain")
    yield grant(VERBS, "User", "group-of-plain")


def who_may(need):
    """Those who must be refused, and those who must be served."""
    if need in VERBS:
        lacking = ["plain", f"all-but-{VERBS[need]}"]
        return lacking, [f"user-{need}", f"member-{need}", f"only-{VERBS[need]}"]
    if need in PERMISSIONS:
        # A verb on the queue does not stand in for the permission.
        verbs = [f"user-{verb}" for verb in VERBS]
        return ["plain", f"all-but-{need}", *verbs], [f"only-{need}"]
    return (["admin"], []) if need == THE_SOCKET else ([], ["plain"])


@dataclass
class Site:
    """Queue q has a running job and an ended one. Queue `other` is wholly the user plain's."""

    armada: object
    local: Client
    nobody: Client
    ids: dict = field(default_factory=dict)
    orders: object = None

    def connect_executor(self):
        executor = self.nobody.bearing("only-execute_jobs")
        self.orders = executor("armadad.link.v1.Link.Connect", executor="e", epoch="AQ==")
        self.ids[SESSION] = str(next(self.orders).welcome.session)

    def end_a_spark_run(self):
        flags = "--queue", "q", "--wait", "-o", "id"
        ended = self.armada("runs", "submit", "-", *flags, stdin=SPARK_RUN, code=1)
        self.ids[SPARK] = ended.stdout.strip()

    def call(self, user, method, request):
        """Returns the first reply."""
        text = json.dumps(request)
        for name, value in self.ids.items():
            text = text.replace(name, value)
        reply = self.nobody.bearing(user)(method, json.loads(text))
        if isinstance(reply, message.Message):
            return reply
        first = next(reply, None)
        reply.cancel()
        return first

    def run_as(self, user, *arguments, **options):
        context = {"armadaUrl": self.armada.status()["grpcAddress"], "forceNoTls": True}
        context["execAuth"] = {"cmd": "echo", "args": [user]}
        config = self.armada.write(f"{user}.yaml", json.dumps(context))
        return self.armada("--config", config, *arguments, **options)


@pytest.fixture
def site(armada_once):
    armada = armada_once
    users = {
        name: {
            "tokenSha256": hashlib.sha256(name.encode()).hexdigest(),
            "groups": [f"group-of-{name}"],
        }
        for name in USERS
    }
    mapping = {p: [f"group-of-{name}" for name in USERS if p in USERS[name]] for p in PERMISSIONS}
    auth = {"tokenAuth": {"users": users}, "joinTokenAuth": True, "permissionGroupMapping": mapping}
    spark = {"runtime": "process", "home": "/nowhere", "template": template()}
    config = {"auth": auth, "process": {"shareOwnAccount": True}, "spark": spark}
    armada.configure(json.dumps(config))
    armada.start("--grpc-listen", "127.0.0.1:0")
    with Client.local(armada) as local, Client.remote(armada) as nobody:
        local("Submit.CreateQueue", name="q", priorityFactor=1, permissions=list(grants_on_q()))
        local("Submit.CreateQueue", name="other", priorityFactor=1, userOwners=["plain"])
        local("RetryPolicyService.CreateRetryPolicy", **POLICY)
        armada("run", "--queue", "q", "--job-set", "ended", "--keep", "out", "--", "touch", "out")
        ended = armada.jobs()[0]["id"]
        [job_id] = local.submit(job(FOREVER))
        armada.await_state("RUNNING", job_id)
        [run] = local("armadad.v1.Batch.DescribeJob", id=job_id).attempts
        ids = {JOB: job_id, RUN: run.run_id, NODE: run.node, ENDED: ended}
        yield Site(armada, local, nobody, ids)


def test_every_method_that_is_served_has_a_row(site):
    def ask(**question):
        method = "grpc.reflection.v1.ServerReflection.ServerReflectionInfo"
        return site.call("plain", method, question)

    served = set()
    for service in ask(listServices="").list_services_response.service:
        files = ask(fileContainingSymbol=service.name).file_descriptor_response
        file = descriptor_pb2.FileDescriptorProto.FromString(files.file_descriptor_proto[0])
        served |= {f"{file.package}.{s.name}.{m.name}" for s in file.service for m in s.method}

    assert served == set(METHODS)


CASES = [*((method, *row) for method, row in METHODS.items()), *VARIANTS]


@pytest.mark.parametrize(("method", "need", "fields"), CASES, ids=[case[0] for case in CASES])
def test_method(site, method, need, fields):
    lacking, holding = who_may(need)
    if SESSION in json.dumps(fields):
        site.connect_executor()
    if SPARK in json.dumps(fields):
        site.end_a_spark_run()
    position = log_position(site.armada)

    if need == NOTHING:
        site.call(None, method, fields)
    else:
        for token in (None, "wrong"):
            assert refusal(site.call, token, method, fields)[0] == Code.UNAUTHENTICATED
    for user in lacking:
        code, text = refusal(site.call, user, method, fields)
        assert (user, code) == (user, Code.PERMISSION_DENIED)
        assert VERBS.get(need, need).split()[-1] in text
    assert log_position(site.armada) == position

    for user in holding:
        if method.endswith("SparkRuns.Delete"):
            site.end_a_spark_run()
        if method.endswith("Link.ReadPart"):  # It needs a run too, as in test_link_files.py.
            assert "is not executor e's" in refusal(site.call, user, method, fields)[1]
        elif method.endswith("CreateLink"):  # And this an HTTP port, as in test_lookout.py.
            assert refusal(site.call, user, method, fields)[0] == Code.FAILED_PRECONDITION
        else:
            site.call(user, method, fields)
    if need == THE_SOCKET:
        if fields.get("id") == TOKEN:
            fields = {"id": site.local("armadad.v1.Joining.IssueToken").token.id}
        site.local(method, fields)


def test_the_older_name_of_reflection_needs_a_login_too(site):
    call = site.nobody.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    question = api_client.message(
        "grpc.reflection.v1.ServerReflectionRequest", {"listServices": ""}
    )

    def ask(user):
        metadata = site.nobody.bearing(user).metadata
        return list(call(iter([question.SerializeToString()]), metadata=metadata))

    assert refusal(ask, None)[0] == Code.UNAUTHENTICATED
    assert b"api.Submit" in ask("plain")[0]


def test_naming_ones_own_queue_does_not_reach_the_jobs_of_another(site):
    [own] = site.nobody.bearing("plain").submit(job(), queue="other")
    site.armada.ended(own)
    position = log_position(site.armada)
    theirs = {"queue": "other", "jobSetId": "s", "jobIds": [JOB]}

    site.call("plain", "Submit.CancelJobs", theirs)
    site.call("plain", "Submit.PreemptJobs", theirs)
    site.call("plain", "Submit.ReprioritizeJobs", {**theirs, "newPriority": 9})
    site.call("plain", "armadad.v1.Batch.CancelJobs", {"jobs": {"jobSet": "s"}})
    for selector in ({"ids": [own, JOB]}, {"ids": [JOB], "queue": "other"}):
        refused = refusal(site.call, "plain", "armadad.v1.Batch.CancelJobs", {"jobs": selector})
        assert refused[0] == Code.PERMISSION_DENIED
    both = {"jobs": {"ids": [JOB], "queue": "other", "jobSet": "s"}}
    with contextlib.suppress(grpc.RpcError):
        site.call("plain", "armadad.v1.Batch.CancelJobs", both)

    assert log_position(site.armada) == position


def test_every_part_of_a_submit_is_judged(site):
    parts = submit_part("other"), submit_part("q", last=True)
    position = log_position(site.armada)

    code, _ = refusal(lambda: list(site.nobody.bearing("plain")("armadad.v1.Batch.Submit", *parts)))

    assert (code, log_position(site.armada)) == (Code.PERMISSION_DENIED, position)


def test_a_submit_id_does_not_open_another_users_jobs(site):
    options = {"options": {"submitId": "theirs"}, "last": True}
    site.call("user-submit", "armadad.v1.Batch.Submit", submit_part("q", **options))

    resend = refusal(site.call, "plain", "armadad.v1.Batch.Submit", submit_part("other", **options))
    wait = refusal(
        site.call, "plain", "armadad.v1.Batch.WaitJobs", {"jobs": {"submitId": "theirs"}}
    )

    assert (resend[0], wait[0]) == (Code.INVALID_ARGUMENT, Code.PERMISSION_DENIED)


def test_only_one_who_may_create_queues_submits_to_an_unknown_one(site):
    for user in ("user-submit", "only-submit_any_jobs", "only-create_queue"):
        code, text = refusal(site.nobody.bearing(user).submit, job(), queue="new")
        assert (code, "could not find queue" in text) == (Code.PERMISSION_DENIED, True)

    [job_id] = site.nobody.bearing("admin").submit(job(), queue="new")

    assert site.armada.ended(job_id)["queue"] == "new"


def test_the_creator_of_a_queue_owns_it_and_a_change_counts_at_once(site):
    creator = site.nobody.bearing("only-create_queue")
    creator("Submit.CreateQueue", name="new", priorityFactor=1)
    creator.submit(job(), queue="new")

    site.local("Submit.UpdateQueue", name="new", priorityFactor=1, groupOwners=["group-of-plain"])

    assert refusal(creator.submit, job(), queue="new")[0] == Code.PERMISSION_DENIED
    site.nobody.bearing("plain").submit(job(), queue="new")


def test_the_owner_of_one_queue_can_use_armadactl_and_sees_only_that_queue(site):
    jobs = job_file([job("echo mine")] * 3, queue="other", job_set="s")

    ids = site.run_as("plain", "submit", "-", "--wait", "-o", "id", stdin=jobs).stdout.split()

    assert site.run_as("plain", "get", "jobs", "-o", "id").stdout.split() == ids
    assert site.run_as("plain", "logs", ids[0]).stdout == "mine\n"
    assert site.run_as("plain", "run", "--queue", "other", "--", "echo", "hi").stdout == "hi\n"
    site.run_as("plain", "wait", "--job-set", "s")  # Queue q has a set of this name too.
    refused = site.run_as("plain", "logs", site.ids[JOB], code=1)
    assert "user plain may not watch jobs of queue q" in refused.stderr


def test_a_user_reruns_only_what_they_submitted_and_follows_only_what_they_may_see(site):
    [own] = site.nobody.bearing("user-submit").submit(job("false"))
    site.armada.ended(own)
    [local] = site.armada.jobs("--job-set", "ended")
    follower = job(annotations={"armadactl/after": site.ids[JOB]})

    assert "only they can" in site.run_as("member-submit", "rerun", own, code=1).stderr
    assert "only they can" in site.run_as("user-submit", "rerun", local["id"], code=1).stderr
    new = site.run_as("user-submit", "rerun", own, "-o", "id").stdout.strip()
    assert site.armada.ended(new)["supersedes"] == own
    [doomed] = site.nobody.bearing("only-submit_any_jobs").submit(job(), queue="other")
    site.armada.ended(doomed)
    site.local("Submit.DeleteQueue", name="other")
    gone = site.run_as("only-submit_any_jobs", "rerun", doomed, code=1)
    assert "could not find queue" in gone.stderr
    site.local("Submit.CreateQueue", name="other", priorityFactor=1, userOwners=["plain"])
    code, text = refusal(site.nobody.bearing("plain").submit, follower, queue="other")
    assert (code, "no job of this queue" in text) == (Code.INVALID_ARGUMENT, True)


def test_a_refusal_is_the_same_for_all_and_names_no_other_queue(site):
    missing = {"queue": "other", "id": "ended", "errorIfMissing": True}
    code, text = refusal(site.call, "plain", "Event.GetJobSetEvents", missing)
    assert (code, " q" in text.replace(" queue", "")) == (Code.NOT_FOUND, False)

    for method, request in [
        ("Submit.CancelJobs", {"jobSetId": "s"}),
        ("Jobs.GetJobStatus", {"jobIds": [JOB] * 501}),
    ]:
        for user in ("plain", "admin"):
            assert refusal(site.call, user, method, request)[0] == Code.INVALID_ARGUMENT
