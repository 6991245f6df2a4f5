"""Stands in for Armada's own server, and records what a client asks of it."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import json_format

from api_client import message, schema


class Recorder(grpc.GenericRpcHandler):
    """Serves Armada's methods on loopback, and none of ours.

    `replies` maps a method, as in "api.Submit/GetQueues", to a list of messages in protobuf's JSON
    form, or to a function of the call's context that returns one. Others get an empty message.
    """

    def __init__(self, replies=None):
        self.replies = replies or {}
        self._calls = []
        self._server = grpc.server(ThreadPoolExecutor(1), [self])
        self.url = f"localhost:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def take_calls(self):
        """Each method and request since the last time."""
        calls, self._calls = self._calls, []
        return calls

    def service(self, details):
        name = details.method.lstrip("/")
        if name.startswith("armadad."):
            return None
        service, _, method_name = name.partition("/")
        method = schema().pool.FindServiceByName(service).methods_by_name[method_name]

        def answer(wire, context):
            request = message(method.input_type.full_name, {}).FromString(wire)
            self._calls.append((name, json_format.MessageToDict(request)))
            replies = self.replies.get(name, [{}])
            for fields in replies(context) if callable(replies) else replies:
                yield message(method.output_type.full_name, fields).SerializeToString()

        # On the wire, a unary call is a stream of one.
        return grpc.unary_stream_rpc_method_handler(answer)


def queue_stream(*queues):
    return [*({"queue": queue} for queue in queues), {"end": {}}]
