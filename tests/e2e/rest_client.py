"""Calls the REST API with curl or over a bare socket, and holds it to its own description."""

import http.client
import json
import re
import socket
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesParser

import jsonschema

from harness import PATIENCE_SECONDS, job

LISTEN = ("--http-listen", "127.0.0.1:0")
DESCRIPTIONS = ("/swagger.json", "/openapi.json")


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def lines(self):
        assert self.text == "" or self.text.endswith("\n")
        return [json.loads(line) for line in self.text.split("\n")[:-1]]

    @property
    def error(self):
        """The status, gRPC's code and the message."""
        body = self.json
        assert body == {"error": body["message"], "code": body["code"], "message": body["message"]}
        return self.status, body["code"], body["message"]


def closed(node):
    """So that a key which the description lacks is a fault."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    strict = {"additionalProperties": False} if node.get("type") == "object" else {}
    return {**(strict if "properties" in node else {}), **{k: closed(v) for k, v in node.items()}}


class Description:
    """In OpenAPI 2.0 or 3.0."""

    def __init__(self, document):
        self.document = closed(document)
        self.operations = {
            f"{verb.upper()} {pattern}": operation
            for pattern, verbs in self.document["paths"].items()
            for verb, operation in verbs.items()
        }

    def route_of(self, verb, url):
        for route in self.operations:
            if re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), f"{verb} {url.partition('?')[0]}"):
                return route
        return None

    def check_request(self, route, url, body):
        parameters = self.operations[route].get("parameters", [])
        query = {item["name"] for item in parameters if item["in"] == "query"}
        assert set(re.findall(r"[?&]([^=]+)", url)) <= query
        if body is not None:
            holders = [item for item in parameters if item["in"] == "body"]
            self._check(body, self._schema(*holders or [self.operations[route]["requestBody"]]))

    def check_reply(self, route, reply):
        responses = self.operations[route]["responses"]
        assert str(reply.status) in responses or reply.status >= 400
        schema = self._schema(responses.get(str(reply.status)) or responses["default"])
        if schema is None:
            assert reply.text == ""
            return
        assert reply.headers["Content-Type"] == "application/json"
        if "x-line-schema" in schema:
            for line in reply.lines:
                self._check(line, schema["x-line-schema"])
        else:
            self._check(reply.json, schema)

    @staticmethod
    def _schema(holder):
        return holder.get("content", {}).get("application/json", holder).get("schema")

    def _check(self, value, schema):
        resolver = jsonschema.RefResolver("", self.document)
        jsonschema.Draft4Validator(schema, resolver=resolver).validate(value)


class Rest:
    """Each reply to curl is checked against both descriptions that the daemon serves."""

    def __init__(self, armada, *options, scheme="http"):
        self.armada = armada
        self.options = options
        self.address = armada.status()["httpAddress"]
        self.port = int(self.address.rpartition(":")[2])
        self.url = f"{scheme}://{self.address}"
        self.descriptions = []
        self.descriptions = [Description(self.curl("GET", path).json) for path in DESCRIPTIONS]
        self.served = set()  # The routes that have answered with success.

    def curl(self, verb, path, body=None, *options):
        """`body` is sent as it is if it is text or bytes, and else as JSON."""
        words = ["--head"] if verb == "HEAD" else ["--include", "--request", verb]
        if body is not None:
            words += ["--data-binary", "@-"]
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        command = ["curl", "-sS", "--globoff", *words, *self.options, *options, self.url + path]
        output = self.armada.execute(*command, stdin=data).raw_stdout
        head, _, text = output.removeprefix(b"HTTP/1.1 100 Continue\r\n\r\n").partition(b"\r\n\r\n")
        first, _, fields = head.partition(b"\r\n")
        reply = Reply(int(first.split()[1]), BytesParser().parsebytes(fields), text.decode())
        for description in self.descriptions:
            if route := description.route_of(verb, path):
                description.check_reply(route, reply)
        return reply

    def send(self, verb, path, body=None):
        """A request that the descriptions allow, and that succeeds."""
        for description in self.descriptions:
            route = description.route_of(verb, path)
            description.check_request(route, path, body)
        reply = self.curl(verb, path, body)
        assert reply.status in (200, 204), reply.text
        assert reply.headers["Warning"] is None
        self.served.add(route)
        return reply

    def __call__(self, verb, path, body=None):
        return self.send(verb, path, body).json

    def submit(self, *jobs, job_set="s"):
        items = self("POST", "/v1/job/submit", submission(*jobs, job_set=job_set))
        return [item["jobId"] for item in items["jobResponseItems"]]

    def connect(self, data=b""):
        return Wire(self.port, data)

    def watch(self, job_set="s"):
        """Returns the connection and the response, whose body is still to be read."""
        wire = self.connect(request("POST", f"/v1/job-set/q/{job_set}", b'{"watch": true}'))
        response = wire.begin()
        assert response.status == 200
        return wire, response


def submission(*jobs, job_set="s"):
    return {"queue": "q", "jobSetId": job_set, "jobRequestItems": list(jobs or [job()])}


def kind(line):
    """Of the event in a line of a stream."""
    [name] = line["result"]["message"]
    return name


def request(verb, path, body=b"", **headers):
    """A header whose value is None is left out."""
    fields = {"Host": "localhost", "Content_Length": len(body), **headers}
    lines = [f"{k.replace('_', '-')}: {v}\r\n" for k, v in fields.items() if v is not None]
    return f"{verb} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body


class Wire:
    """A connection that sends exactly what it is given."""

    def __init__(self, port, data):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def begin(self):
        response = http.client.HTTPResponse(self.socket)
        response.begin()
        return response

    def reply(self):
        with self.begin() as response:
            return Reply(response.status, response.headers, response.read().decode())

    def rest(self):
        """All that arrives until the daemon closes the connection."""
        return b"".join(iter(lambda: self.socket.recv(1 << 16), b""))
