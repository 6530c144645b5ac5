import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

SERVE = (sys.executable, "-m", "probserve", "serve")
# Many minutes of work from 640 KB, for tests that must find a request still running.
_ENDLESS = {"sample": np.arange(1.0, 40_001)[None], "k": np.full(40_000, 1e-310), "p": 0.5}


def free_port():
    """It is left in TIME_WAIT, so for a minute the system gives it only to one who names it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]


def environment(**settings):
    inherited = {key: value for key, value in os.environ.items() if "PROBSERVE_" not in key}
    return inherited | {f"PROBSERVE_{key.upper()}": str(value) for key, value in settings.items()}


class Server(httpx.Client):
    process: subprocess.Popen

    def __init__(self, port, log):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        self.port, self._log = port, log

    def log(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode()

    def logged_requests(self):
        return [json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{")]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").raise_for_status().text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"probserve_{name}" and labels.items() <= sample.labels.items()
        )

    def begin_post(self, path, length, headers=None, start=b""):
        """A connection on which the caller sends the rest of the body, and reads the reply."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("POST", path, start, {"content-length": length, **(headers or {})})
        return connection

    def begin_endless_work(self):
        """A binary body is decoded at once, so the request waits only for a long-work thread."""
        body, headers = binary_request(_ENDLESS, include_value=False)
        path = "/v2/models/pdf_negative_binomial_grad/infer"
        return self.begin_post(path, len(body), headers, body)

    def workers(self, count):
        """The process id of every worker so far, once that many have started."""
        eventually(lambda: self.log().count("Application startup complete") == count)
        return [int(pid) for pid in re.findall(r"Started server process \[(\d+)\]", self.log())]

    def wait_until_ready(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                return self.get("/readyz")
            time.sleep(0.02)
        raise RuntimeError(f"The server did not start:\n{self.log()}")


@contextlib.contextmanager
def running_server(command=SERVE, cwd=None, port=None, **settings):
    port = port or free_port()
    with tempfile.TemporaryFile() as log, Server(port, log) as server:
        server.process = subprocess.Popen(
            [*command, "--port", str(port)],
            env=environment(**{"drain_delay": 0} | settings),
            cwd=cwd,
            stdout=log,
            stderr=log,
        )
        try:
            server.wait_until_ready()
            yield server
        finally:
            server.close()
            server.process.terminate()
            server.process.wait(60)


@contextlib.contextmanager
def paused(worker):
    """New connections go to the other workers meanwhile."""
    os.kill(worker, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker, signal.SIGCONT)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return outcome


def binary_request(inputs, **parameters):
    """The body and headers of a /v2 request that wants its outputs in binary."""
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    entries = [
        {
            "name": name,
            "shape": array.shape,
            "datatype": f"{'FP' if array.dtype.kind == 'f' else 'INT'}{8 * array.itemsize}",
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in arrays.items()
    ]
    head = json.dumps({"inputs": entries, "parameters": {"binary_data_output": True, **parameters}})
    body = b"".join([head.encode(), *(array.tobytes() for array in arrays.values())])
    return body, {"inference-header-content-length": str(len(head))}


def binary_reply(body, headers):
    """The outputs and parameters of a binary /v2 reply, by name."""
    offset = int(headers["inference-header-content-length"])
    head = json.loads(bytes(body[:offset]))
    fields = head["parameters"]
    for entry in head["outputs"]:
        dtype = entry["datatype"].lower().replace("fp", "float")
        output = np.frombuffer(body, dtype, np.prod(entry["shape"], dtype=int), offset)
        fields[entry["name"]], offset = output.reshape(entry["shape"]), offset + output.nbytes
    return fields


def tensor(array):
    array = np.asarray(array)
    return {"shape": list(array.shape), "data": array.ravel().tolist()}


def array(node, dtype=float):
    return np.array(node["data"], dtype).reshape(node["shape"])
