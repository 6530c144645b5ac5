import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time

import httpx
import numpy as np

SERVE = (sys.executable, "-m", "probserve", "serve")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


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

    def wait_until_ready(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                return self.get("/readyz")
            time.sleep(0.02)
        raise RuntimeError(f"The server did not start:\n{self.log()}")


@contextlib.contextmanager
def running_server(command=SERVE, cwd=None, **settings):
    port = free_port()
    with tempfile.TemporaryFile() as log, Server(port, log) as server:
        server.process = subprocess.Popen(
            [*command, "--port", str(port)],
            env=environment(**settings),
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


def tensor(array):
    array = np.asarray(array)
    return {"shape": list(array.shape), "data": array.ravel().tolist()}


def array(node, dtype=float):
    return np.array(node["data"], dtype).reshape(node["shape"])
