import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_name("family_edges.cpp")


def test_a_family_gives_the_value_outside_the_support(tmp_path):
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-DPS_ISA=baseline", SOURCE]
    command += ["-I", SOURCE.parents[2] / "kernels", "-o", tmp_path / "edges"]
    environment = os.environ | {"LD_PRELOAD": ""}
    subprocess.run(command, check=True, env=environment)
    printed = subprocess.check_output(tmp_path / "edges", text=True, env=environment)
    assert printed.splitlines() == ["0 0 0", "0 1 0", "nan nan nan"]
