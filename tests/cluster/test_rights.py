"""What the shipped roles let the executor do. Every other test runs it under them."""

import json

EXECUTOR = "system:serviceaccount:armada:armada-executor"
NOBODY = "system:serviceaccount:armada:nobody"
READS = {"get", "list", "watch"}


def rights(cluster, user, namespace):
    """Pairs of resource and verb, as the API server reckons them."""
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    }
    command = "create", "--validate=false", "-f-", "-ojson", f"--as={user}"
    status = json.loads(cluster.kubectl(*command, stdin=json.dumps(review)).stdout)["status"]
    return {
        (resource, verb)
        for rule in status["resourceRules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def granted(cluster, namespace):
    return rights(cluster, EXECUTOR, namespace) - rights(cluster, NOBODY, namespace)


def test_outside_the_jobs_namespaces_it_only_reads_nodes_and_pods(cluster):
    for namespace in ("kube-system", "armada"):
        found = granted(cluster, namespace)
        assert {resource for resource, _ in found} == {"nodes", "pods"}
        assert {verb for _, verb in found} <= READS


def test_in_a_jobs_namespace_it_has_no_wildcard_and_reads_no_secret(cluster):
    found = granted(cluster, "team")
    assert ("pods", "create") in found
    assert not [pair for pair in found if "*" in pair]
    assert not found & {("secrets", verb) for verb in READS}
