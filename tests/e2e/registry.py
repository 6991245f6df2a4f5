"""Serves an OCI layout on 127.0.0.1:5000 as every repository and tag. Usage: registry.py FOLDER

A repository called `missing` is not found, and one called `stalled` never answers.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LAYOUT = Path(sys.argv[1])
[MANIFEST] = json.loads((LAYOUT / "index.json").read_text())["manifests"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.path, flush=True)
        if "/stalled/" in self.path:
            threading.Event().wait()
        status, kind, body = 200, "application/json", b"{}"
        if "/missing/" in self.path:
            error = {"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}
            status, body = 404, json.dumps({"errors": [error]}).encode()
        elif self.path != "/v2/":
            digest = MANIFEST["digest"] if "/manifests/" in self.path else self.path
            kind = MANIFEST["mediaType"]
            body = (LAYOUT / "blobs" / "sha256" / digest.rpartition(":")[2]).read_bytes()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        if self.rfile.peek(1)[:1] != b"\x16":  # Clients try TLS first.
            super().handle()


with ThreadingHTTPServer(("127.0.0.1", 5000), Handler) as server:
    print("listening", flush=True)
    server.serve_forever()
