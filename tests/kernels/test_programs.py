"""What only C++ can reach. Each test compiles and runs a program from this folder."""

import os
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent


def lines_from(name, scratch, *arguments):
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-ffp-contract=off", "-DPS_ISA=baseline"]
    command += ["-O1", "-Dalways_inline=", FOLDER / f"{name}.cpp"]
    command += ["-I", FOLDER.parents[1] / "kernels", "-o", scratch / name]
    environment = os.environ | {"LD_PRELOAD": ""}
    subprocess.run(command, check=True, env=environment)
    printed = subprocess.check_output([scratch / name, *arguments], text=True, env=environment)
    return printed.splitlines()


def test_a_family_gives_the_value_outside_the_support(tmp_path):
    assert lines_from("family_edges", tmp_path) == ["0 0 0", "0 1 0", "nan nan nan"]


def test_whatever_is_not_retried_agrees_with_the_retry(tmp_path):
    *disagreements, fewest_kept = lines_from("lanes_against_wide", tmp_path, "20000")
    assert disagreements == []
    assert int(fewest_kept) > 5000
