"""A webhook endpoint on loopback, which answers as it is told to and keeps what it got."""

import base64
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
URL_TOKEN = "token-in-the-path"
HANG, TRICKLE = "hang", "trickle"


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    answer: object

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Each of `answers` serves one request: a status, a status with headers, HANG or TRICKLE. Then it says 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{URL_TOKEN}"
        self.answers, self.requests = [], []
        self.closing = threading.Event()

    def taken(self, kind):
        """The data of each message of a type that was answered with 200."""
        bodies = (request.json for request in self.requests if request.answer == 200)
        return [body["data"] for body in bodies if body["type"] == kind]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        answer = self.server.answers.pop(0) if self.server.answers else 200
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.path, headers, body, answer))
        if answer == HANG:
            self.server.closing.wait()
        elif answer == TRICKLE:
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nx-slow: ")
                while not self.server.closing.wait(0.1):
                    self.wfile.write(b".")
        else:
            status, extra = answer if isinstance(answer, tuple) else (answer, {})
            self.send_response(status)
            for name, value in {"content-length": "0", **extra}.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.closing.set()
            receiver.shutdown()
