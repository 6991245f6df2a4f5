"""Calls the daemon as Lookout's page does."""

import http.client
import json
from urllib.parse import urlsplit

from api_client import message, schema
from harness import PATIENCE_SECONDS


class Page:
    """`link` is what `armadactl lookout` prints."""

    def __init__(self, link, authorization=""):
        parts = urlsplit(link.strip())
        self.address = parts.netloc
        self.code = parts.fragment.removeprefix("code=")
        self.authorization = authorization

    def send(self, verb, path, body=None, **headers):
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE_SECONDS)
        try:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(verb, path, body, named)
            reply = connection.getresponse()
            reply.body = reply.read()
            return reply
        finally:
            connection.close()

    def redeem(self):
        return self.send("POST", "/lookout/api/session", json.dumps({"code": self.code}))

    def sign_in(self):
        self.authorization = json.loads(self.redeem().body)["authorization"]
        return self

    def post(self, method_name, fields, **headers):
        method = schema().pool.FindMethodByName(method_name)
        path = f"/lookout/api/{method.containing_service.full_name}/{method.name}"
        body = message(method.input_type.full_name, fields).SerializeToString()
        usual = {"content_type": "application/proto", "authorization": self.authorization}
        return self.send("POST", path, body, **{**usual, **headers})

    def __call__(self, method_name, **fields):
        reply = self.post(method_name, fields)
        assert reply.status == 200, reply.body
        output = schema().pool.FindMethodByName(method_name).output_type
        return schema().GetPrototype(output).FromString(reply.body)
