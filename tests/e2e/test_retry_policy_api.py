"""Retry policies through Armada's API, beside those of config.yaml."""

import pytest
from google.protobuf.json_format import MessageToDict

from api_client import Code, refusal
from harness import MIB, container, job, pod

RETRY, FAIL = "RETRY_ACTION_RETRY", "RETRY_ACTION_FAIL"
RULE = {"action": RETRY, "onCategory": "user_error"}
POLICY = {"name": "p", "retryLimit": 2, "defaultAction": FAIL, "rules": [RULE]}
CONFIGURED = """
scheduling:
  retryPolicies:
    - name: p
      retryLimit: 1
      defaultAction: Retry
      rules:
        - action: Retry
          onCategory: oom
          mutate: {affinity: {avoidSameNode: true}, resources: {memory: {static: 1024Mi}}}
"""


@pytest.fixture
def armada(armada_once):
    armada_once.start()
    return armada_once


def call(api, verb, **fields):
    return MessageToDict(api(f"RetryPolicyService.{verb}RetryPolicy", **fields))


def listed(api):
    return [MessageToDict(p) for p in api("RetryPolicyService.GetRetryPolicies").retry_policies]


def attach(api, *names):
    api("QueueService.UpdateQueue", name="q", priorityFactor=1, retryPolicies=list(names))


def attempts(armada, api):
    return armada.ended(*api.submit(job("false")))["attempts"]


def growing(**memory):
    return {**RULE, "mutate": {"resources": {"memory": memory}}}


def test_a_policy_is_returned_as_written_and_outlasts_the_daemon(armada, api):
    avoiding = {**RULE, "onSubcategory": "disk", "mutate": {"affinity": {"avoidSameNode": True}}}
    rich = {**POLICY, "name": "a-1", "rules": [growing(static="1024Mi"), avoiding]}
    assert listed(api) == []
    call(api, "Create", **{**POLICY, "retryLimit": 5})
    call(api, "Create", **{**POLICY, "retryLimit": 4})
    call(api, "Create", **rich)
    call(api, "Update", **POLICY)
    attach(api, "p")

    for end in (armada.crash, armada.stop):
        end()
        armada.start()
        api.connect(armada)
        assert listed(api) == [rich, POLICY]
        assert call(api, "Get", name="a-1") == rich
        assert attempts(armada, api) == 3


def test_a_rule_grows_memory(armada, api):
    call(api, "Create", **{**POLICY, "rules": [growing(factor=2)]})
    attach(api, "p")
    limit = {"name": "LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}
    resources = {"limits": {"memory": {"string": "64Mi"}}}
    script = f"echo $LIMIT >> {armada.work}/limits; false"

    armada.ended(*api.submit(pod(container(script, env=[limit], resources=resources))))

    assert armada.lines("limits") == [str(size * MIB) for size in (64, 128, 256)]


def test_deleting_a_policy_takes_it_off_its_queues_and_leaves_the_rest(armada, api):
    call(api, "Create", **POLICY)
    call(api, "Create", **{**POLICY, "name": "other", "retryLimit": 1})
    queue = {
        "name": "q",
        "priorityFactor": 2.5,
        "labels": {"floor": "3"},
        "permissions": [{"subjects": [{"kind": "Group", "name": "team"}], "verbs": ["watch"]}],
        "resourceLimitsByPriorityClassName": {
            "armada-default": {"maximumResourceFraction": {"cpu": 0.5}}
        },
        "retryPolicies": ["p", "other"],
    }
    api("QueueService.UpdateQueue", **queue)
    assert MessageToDict(api("QueueService.GetQueue", name="q")) == queue

    for _ in range(2):
        call(api, "Delete", name="p")

    detached = {**queue, "retryPolicies": ["other"]}
    assert MessageToDict(api("QueueService.GetQueue", name="q")) == detached
    assert attempts(armada, api) == 2
    assert refusal(call, api, "Get", name="p")[0] == Code.NOT_FOUND
    assert refusal(call, api, "Update", **POLICY)[0] == Code.NOT_FOUND
    assert refusal(attach, api, "p")[0] == Code.INVALID_ARGUMENT


def test_the_configuration_wins_a_name_and_is_not_changed_through_the_api(armada, api):
    call(api, "Create", **POLICY)
    attach(api, "p")
    armada.configure(CONFIGURED)
    armada("daemon", "reload")
    mutate = {"affinity": {"avoidSameNode": True}, "resources": {"memory": {"static": "1Gi"}}}
    rule = {"action": RETRY, "onCategory": "oom", "mutate": mutate}
    configured = {"name": "p", "retryLimit": 1, "defaultAction": RETRY, "rules": [rule]}

    assert listed(api) == [configured]
    assert attempts(armada, api) == 2
    call(api, "Delete", name="p")  # The hidden one.
    for verb, fields in [("Create", POLICY), ("Update", POLICY), ("Delete", {"name": "p"})]:
        code, text = refusal(call, api, verb, **fields)
        assert (code, "config.yaml" in text) == (Code.FAILED_PRECONDITION, True)
    assert attempts(armada, api) == 2

    armada.configure("")
    armada("daemon", "reload")
    assert listed(api) == []


def test_a_reload_warns_only_of_a_policy_that_is_missing_or_hidden(armada, api):
    def warnings(config):
        armada.configure(config)
        return armada("daemon", "reload").stderr

    call(api, "Create", **POLICY)
    attach(api, "p")

    assert warnings("") == ""
    assert "hides one that was created through the API" in warnings(CONFIGURED)
    unknown = "scheduling: {retryPolicy: {defaultPolicyName: other}}"
    assert "defaultPolicyName is 'other'" in warnings(unknown)


def test_the_default_policy_may_come_through_the_api(armada, api):
    armada.configure("scheduling: {retryPolicy: {defaultPolicyName: p}}")
    armada("daemon", "reload")
    assert attempts(armada, api) == 1

    call(api, "Create", **POLICY)

    assert attempts(armada, api) == 3


def test_a_bad_policy_is_refused_and_changes_nothing(api):
    call(api, "Create", **POLICY)
    names = ["", "Upper", "-a", "a-", "a.b", "a" * 64]
    cases = [({"name": name}, "not a name") for name in names] + [
        ({"defaultAction": 0}, "defaultAction must be set"),
        ({"defaultAction": 7}, "defaultAction must be set"),
        ({"rules": [RULE, {"onCategory": "oom"}]}, "rules[1]: action must be set"),
        ({"rules": [{"action": RETRY, "onSubcategory": "disk"}]}, "onCategory must be set"),
        ({"rules": [growing()]}, "exactly one way"),
        ({"rules": [growing(factor=2, static="1Gi")]}, "exactly one way"),
        ({"rules": [growing(factor=1)]}, "above 1"),
        ({"rules": [growing(factor="NaN")]}, "above 1"),
        ({"rules": [growing(static="0")]}, "above 0"),
        ({"rules": [growing(static="-1Gi")]}, "mutate.resources.memory"),
        ({"rules": [growing(static="2GB")]}, "mutate.resources.memory"),
        ({"rules": [RULE] * 5000}, "limit of 64Ki"),
    ]

    for change, words in cases:
        for verb in ("Create", "Update"):
            code, text = refusal(call, api, verb, **{**POLICY, **change})
            assert (code, words in text) == (Code.INVALID_ARGUMENT, True), text
    for verb in ("Get", "Delete"):
        assert refusal(call, api, verb)[0] == Code.INVALID_ARGUMENT

    assert listed(api) == [POLICY]


def test_all_the_policies_that_are_accepted_can_be_listed(api):
    large = {**POLICY, "rules": [{**RULE, "onSubcategory": "x" * 64_000}]}
    for number in range(49):
        call(api, "Create", **{**large, "name": f"p{number}"})

    assert refusal(call, api, "Create", **large)[0] == Code.RESOURCE_EXHAUSTED
    call(api, "Update", **{**large, "name": "p0"})
    assert len(listed(api)) == 49
