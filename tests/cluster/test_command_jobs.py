"""`armadactl run` and its options, on a real cluster beside a plain machine."""

import json


def test_a_command_with_an_image_is_a_pod_and_one_without_is_a_process(fleet, cluster):
    plane = fleet.control_plane()
    fleet.join_cluster(cluster)
    fleet.join_machine()
    script = 'echo "$GREETING ${MINE-unset} $(hostname)"; exit 3'
    command = "--cpu", "100m", "--env", "GREETING=hello", "--", "sh", "-c", script
    as_pod = "--image", "busybox:1.36", "--namespace", "team", "--memory", "32Mi"
    on_node = "--pool", "default", "--node-selector", "kubernetes.io/hostname=east-1"

    in_pod = plane("run", *as_pod, *on_node, *command, env={"MINE": "set"}, code=3)
    on_machine = plane("run", *command, env={"MINE": "set"}, code=3)

    first, second = plane.jobs()
    assert (in_pod.stdout, in_pod.stderr) == (f"hello unset armada-{first['id']}-0\n", "")
    assert on_machine.stdout.startswith("hello unset ")
    assert (first["executor"], second["executor"]) == (cluster.name, "plain")
    [run] = json.loads(plane("describe", "job", first["id"], "-o", "json").stdout)["runs"]
    assert run["podUid"]
    kinds = {item["name"]: item["kind"] for item in plane.executors()}
    assert kinds == {cluster.name: "kubernetes", "plain": "machine"}
