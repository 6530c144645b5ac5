"""The `probserve` command, on a machine with two of the shim's cards."""

import sys

from probserve.cli import app
from tests.gpu.shim import Cupy

sys.modules["cupy"] = Cupy(cards=2)
app()
