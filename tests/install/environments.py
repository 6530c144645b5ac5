import subprocess
from pathlib import Path

from tests.support.servers import environment

PROJECT = Path(__file__).parents[2]


def pip(python, *arguments, **variables):
    subprocess.run(
        [python, "-m", "pip", "-q", *arguments], env=environment() | variables, check=True
    )
