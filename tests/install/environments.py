import subprocess
import sys
from pathlib import Path

from tests.support.servers import environment

PROJECT = Path(__file__).parents[2]


def new_environment(folder, python=sys.executable):
    subprocess.run([python, "-m", "venv", "--clear", "--without-pip", folder / "venv"], check=True)
    return folder / "venv" / "bin" / "python"


def pip(python, *arguments, **variables):
    """For building probserve as the manual says to."""
    command = [sys.executable, "-m", "pip", "-q", "--python", python, *arguments]
    subprocess.run(command, env=environment() | variables, check=True)


def install(python, *arguments):
    """With uv, which unpacks a package once for all of the environments."""
    command = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", python, *arguments]
    subprocess.run(command, env=environment(), check=True)
