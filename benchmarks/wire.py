"""A bare HTTP caller, so that what is measured is the server and not a client library."""

import http.client
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support.servers import binary_request

MIB = 1 << 20


class Request(NamedTuple):
    path: str
    body: bytes
    headers: Mapping[str, str]


def in_binary(model: str, inputs: Mapping[str, object], **options: object) -> Request:
    return Request(f"/v2/models/{model}/infer", *binary_request(inputs, **options))


def in_json(path: str, **fields: object) -> Request:
    body = json.dumps(fields, default=np.ndarray.tolist, separators=(",", ":")).encode()
    return Request(path, body, {"content-type": "application/json"})


class Caller(http.client.HTTPConnection):
    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port, timeout=120)

    def ask(self, request: Request) -> http.client.HTTPResponse:
        self.request("POST", *request)
        return self.getresponse()

    def answer(self, request: Request) -> tuple[bytes, Mapping[str, str]]:
        reply = self.ask(request)
        body = reply.read()
        assert reply.status == 200, body
        return body, reply.headers


def memory(pid: int, kind: str = "VmRSS") -> int:
    """Resident bytes now, or with "VmHWM" at their peak. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{kind}:\s*(\d+)", status)[1]) * 1024
