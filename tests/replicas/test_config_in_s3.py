"""CONFIG_URL on a real S3 server."""

import json

from s3 import BUCKET, KEY_ID, SECRET


def test_the_configuration_comes_from_s3_and_outlasts_it(armada, s3):
    def put(count):
        path = armada.write("config", json.dumps({"node": {"cpus": count}}))
        login = "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET}"
        unsigned = "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"
        url = f"{s3.endpoint}/{BUCKET}/site.yaml"
        armada.execute("curl", "-sS", "--fail-with-body", *login, *unsigned, "-T", path, url)

    def cpus():
        [node] = json.loads(armada("get", "nodes", "-o", "json").stdout)
        return node["resources"]["cpu"]["capacity"]

    env = {**s3.environment(), "CONFIG_URL": f"s3://{BUCKET}/site.yaml"}
    put(3)
    wrong = armada.execute("armadad", env=env | {"AWS_SECRET_ACCESS_KEY": "wrong"}, code=2)
    assert "cannot read the configuration at s3://" in wrong.stderr
    armada.spawn(program="armadad", env=env).await_output("serv")
    assert cpus() == 3

    put(4)
    with s3.down():
        assert "cannot read the configuration" in armada("daemon", "reload", code=None).stderr
        assert cpus() == 3
    armada("daemon", "reload")

    assert cpus() == 4
