"""Starting the services that probserve is measured against."""

import contextlib
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

import httpx

from tests.support.servers import Server, eventually, free_port, running_server

ROOT = Path(__file__).parents[1]
_MODEL = ROOT / "benchmarks" / "mlserver"
_ENVIRONMENT = ROOT / "build" / "mlserver"  # it pins old releases of what we depend on


def plain_service(name: str) -> contextlib.AbstractContextManager[Server]:
    """`name` is that of an application in plain_service.py. It keeps no access log."""
    application = f"benchmarks.plain_service:{name}"
    return running_server([sys.executable, "-m", "uvicorn", application, "--no-access-log"], ROOT)


@contextlib.contextmanager
def mlserver() -> Iterator[tuple[int, int]]:
    """Its HTTP port and its gRPC port. The first use installs it."""
    command = _ENVIRONMENT / "bin" / "mlserver"
    if not command.exists():
        venv.create(_ENVIRONMENT, with_pip=True, upgrade_deps=True)  # an old pip cannot resolve it
        pip = command.with_name("pip")
        subprocess.run([pip, "install", "-qr", _MODEL / "requirements.txt"], check=True)
    http, grpc = free_port(), free_port()
    settings = {
        "HOST": "127.0.0.1",
        "HTTP_PORT": http,
        "GRPC_PORT": grpc,
        "METRICS_PORT": free_port(),
        "GRPC_MAX_MESSAGE_LENGTH": 1 << 30,
        "PARALLEL_WORKERS": 0,  # its quickest: no copy to another process
        "DEBUG": "false",
    }
    environment = os.environ | {f"MLSERVER_{key}": str(value) for key, value in settings.items()}

    def is_ready() -> bool:
        with contextlib.suppress(httpx.TransportError):
            url = f"http://127.0.0.1:{http}/v2/models/pdf_gamma/ready"
            return httpx.get(url, trust_env=False).is_success
        return False

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen([command, "start", _MODEL], env=environment, cwd=scratch, **quiet) as peer,
    ):
        try:
            eventually(is_ready)
            yield http, grpc
        finally:
            peer.terminate()
