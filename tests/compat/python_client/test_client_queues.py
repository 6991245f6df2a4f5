"""Queues and health."""

from armada_client.armada.health_pb2 import HealthCheckResponse
from armada_client.permissions import Permissions, Subject

from driver import QUEUE, Code, refusal


def grants(queue):
    return [
        ([(subject.kind, subject.name) for subject in entry.subjects], sorted(entry.verbs))
        for entry in queue.permissions
    ]


def test_health(client):
    assert client.submit_health().status == HealthCheckResponse.SERVING
    assert client.event_health().status == HealthCheckResponse.SERVING


def test_a_queue_from_creation_to_deletion(client):
    watchers = Permissions([Subject("Group", "watchers")], ["watch"])
    client.create_queue(
        client.create_queue_request(
            "team", 2.5, user_owners=["admin"], group_owners=["admins"], permissions=[watchers]
        )
    )

    queue = client.get_queue("team")
    assert (queue.name, queue.priority_factor) == ("team", 2.5)
    assert grants(queue) == [
        (
            [("User", "admin"), ("Group", "admins")],
            ["cancel", "preempt", "reprioritize", "submit", "watch"],
        ),
        ([("Group", "watchers")], ["watch"]),
    ]

    client.update_queue(client.create_queue_request("team", 4))
    queue = client.get_queue("team")
    assert (queue.priority_factor, grants(queue)) == (4, [])

    client.delete_queue("team")
    assert refusal(client.get_queue, "team")[0] == Code.NOT_FOUND
    client.delete_queue("team")


def test_a_batch_of_queues_reports_its_failures_one_by_one(client):
    def factors():
        return [(queue.name, queue.priority_factor) for queue in client.get_queues()]

    def batch(**factor_of):
        return [client.create_queue_request(*pair) for pair in factor_of.items()]

    [failure] = client.create_queues(batch(b=2, bad=0.5, a=3)).failed_queues
    assert failure.queue.name == "bad"
    assert "priority" in failure.error
    assert factors() == [("a", 3), ("b", 2), (QUEUE, 1)]

    [failure] = client.update_queues(batch(a=0.5, b=7)).failed_queues
    assert failure.queue.name == "a"
    assert factors() == [("a", 3), ("b", 7), (QUEUE, 1)]


def test_a_bad_queue_is_refused(client):
    robots = Permissions([Subject("Robot", "submitter")], ["submit"])
    request = client.create_queue_request("team", 1, permissions=[robots])

    code, message = refusal(client.create_queue, request)

    assert code == Code.INVALID_ARGUMENT
    assert "Robot" in message
    assert [queue.name for queue in client.get_queues()] == [QUEUE]
