"""Builds both targets of the Dockerfile and serves from each. Run by `make test-images`.

It needs root, buildah and debootstrap, but no daemon and no image registry: the base is a minimal
Debian of the Dockerfile's release. Layers are kept in build/images.
"""

import contextlib
import json
import re
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.servers import running_server

PROJECT = Path(__file__).parents[2]
STORE = PROJECT / "build" / "images"
BUILDAH = ["buildah", "--root", STORE / "layers", "--runroot", STORE / "run"]
ISOLATION = ["--isolation", "chroot", "--ulimit", "nofile=1024", "--ulimit", "nproc=1024"]
# Not every build of buildah comes with a policy. This one admits local images and no others.
POLICY = ["--signature-policy", Path(__file__).with_name("policy.json")]
RELEASE = re.search(r"ARG BASE=debian:(\w+)", (PROJECT / "Dockerfile").read_text())[1]
LOCAL_AUTHORITIES = Path("/usr/local/share/ca-certificates")
READ_ONLY = """
mount --bind "$0" "$0"
mount -o remount,bind,ro "$0"
mount -t proc proc "$0/proc"
mount --rbind /dev "$0/dev"
mount -t tmpfs tmpfs "$0/dev/shm"
mount -t tmpfs tmpfs "$0/tmp"
exec "$@"
"""
COMPILE = """
from probserve.backends.gpu import compiler, kernels
kernel = next(each for each in kernels.all_kernels() if each.dtype == "float16")
print(compiler.Compiler("sm_90").code(kernel)[1:4].decode())
"""


def buildah(*arguments):
    return subprocess.check_output([*BUILDAH, *arguments], text=True).strip()


@contextlib.contextmanager
def container_of(image):
    name = buildah("from", *POLICY, "--pull-never", "--name", uuid.uuid4().hex, image)
    try:
        yield name
    finally:
        buildah("rm", name)


@pytest.fixture(scope="module")
def base():
    name = f"localhost/debian:{RELEASE}"
    if name not in buildah("images", "--format", "{{.Name}}:{{.Tag}}").split():
        with tempfile.TemporaryDirectory() as root, container_of("scratch") as container:
            subprocess.run(["debootstrap", "--variant=minbase", RELEASE, root], check=True)
            for download in ("var/cache/apt/archives", "var/lib/apt/lists"):
                shutil.rmtree(Path(root, download))
            if LOCAL_AUTHORITIES.exists():  # those of a proxy that pip must go through
                shutil.copytree(LOCAL_AUTHORITIES, f"{root}{LOCAL_AUTHORITIES}")
            buildah("add", container, root, "/")
            buildah("commit", *POLICY, container, name)
    return name


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def image(base, target):
    name = f"localhost/probserve:{target}"
    choice = [] if target == "cpu" else ["--target", target]
    flags = ["--layers", "--format", "docker", "--build-arg", f"BASE={base}", "--tag", name]
    subprocess.run([*BUILDAH, "build", *POLICY, *ISOLATION, *flags, *choice, PROJECT], check=True)
    return name


@pytest.fixture(scope="module")
def config(image):
    return json.loads(buildah("inspect", "--type", "image", image))["Docker"]["config"]


@pytest.fixture(scope="module")
def inside(image, config):
    """The words before a command that run it as the image's user, on a read-only root."""
    with container_of(image) as container:
        root = buildah("mount", container)
        yield [
            *("unshare", "--mount", "sh", "-ec", READ_ONLY, root),
            *("chroot", f"--userspec={config['User']}", root, "env", "-i", *config["Env"]),
        ]


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def test_it_serves_with_a_read_only_root(inside, config):
    # The container shares this machine's network, so it is kept to loopback.
    command = [*inside, "PROBSERVE_HOST=127.0.0.1", *config["Entrypoint"], *config["Cmd"]]
    with running_server([*command, "--workers", "2"]) as server:
        reply = server.post("/v1/pdf/uniform", json={"sample": [1, 3], "low": 0, "high": 2})
        assert reply.json()["density"]["data"] == [0.5, 0]
        assert server.get("/v1/info").json()["cpu"]["backend"] == "native"

        check = config["Healthcheck"]["Test"][1:]
        assert subprocess.call([*inside, f"PROBSERVE_PORT={server.port}", *check]) == 0
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
        assert subprocess.call([*inside, f"PROBSERVE_PORT={server.port}", *check]) == 1


def test_it_has_no_root_and_no_build_tools(inside):
    assert output(*inside, "id", "-u") == "10001"
    find = "for tool in python3 cc c++ gcc g++ cmake pip; do command -v $tool; done"
    assert output(*inside, "sh", "-c", find) == "/opt/probserve/bin/python3"


def test_only_the_gpu_image_compiles_cuda_kernels(inside, target):
    assert output(*inside, "python3", "-c", COMPILE) == {"cpu": "", "gpu": "ELF"}[target]


def test_the_doctor_is_content(inside):
    assert subprocess.call([*inside, "probserve", "doctor"]) == 0
