"""What only C++ can reach. Each test compiles and runs a program from this folder."""

import itertools
import os
import subprocess
from pathlib import Path

import mpmath as mp
import numpy as np
from numpy.testing import assert_allclose

from probserve.backends.scipy.draws import philox
from tests.support.tails import beta_tails

FOLDER = Path(__file__).parent


def lines_from(name, scratch, *arguments):
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-ffp-contract=off", "-DPS_ISA=baseline"]
    command += ["-O1", "-Dalways_inline=", FOLDER / f"{name}.cpp"]
    command += ["-I", FOLDER.parents[1] / "kernels", "-o", scratch / name]
    environment = os.environ | {"LD_PRELOAD": ""}
    subprocess.run(command, check=True, env=environment)
    printed = subprocess.check_output([scratch / name, *arguments], text=True, env=environment)
    return printed.splitlines()


def test_philox_gives_the_published_answers(tmp_path):
    """From kat_vectors in D. E. Shaw Research's Random123: a counter and key, and their block."""
    answers = {
        "0 0 0 0 0 0": "6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        " ".join(["ffffffff"] * 6): "408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0": (
            "d16cfe09 94fdcceb 5001e420 24126ea1"
        ),
    }
    printed = lines_from("philox_answers", tmp_path, *" ".join(answers).split())
    assert printed == " ".join(answers.values()).split()
    for given, block in answers.items():
        *counter, low, high = (int(word, 16) for word in given.split())
        words = philox([np.uint64([word]) for word in counter], low | high << 32)
        assert [f"{word[0]:08x}" for word in words] == block.split()


def test_json_numbers_are_read_where_from_chars_has_no_floats(tmp_path):
    doubles = np.random.default_rng(0).integers(0, 0x7FF << 52, 500).view(np.float64)
    texts = [*map(repr, doubles.tolist()), "-0.0", "1e999", "-1e-999", "5e-324", "9" * 400, "1E+2"]
    printed = lines_from("json_without_from_chars", tmp_path, *texts, "0x10", "1e", "1.e1", "01")
    assert [float.fromhex(each).hex() for each in printed[:-4]] == [float(t).hex() for t in texts]
    assert printed[-4:] == ["refused"] * 4


def test_whatever_is_not_retried_agrees_with_the_retry(tmp_path):
    *disagreements, fewest_kept = lines_from("lanes_against_wide", tmp_path, "20000")
    assert disagreements == []
    assert int(fewest_kept) > 5000


def exact_log_beta_tail(is_upper, a, b, odds):
    """The logarithm, then its partials by ln(odds), ln a and ln b."""

    def log_tail(*factors):
        point = (mp.mpf(each) * factor for each, factor in zip((a, b, odds), factors, strict=True))
        return mp.log(beta_tails(*point)[is_upper])

    with mp.workdps(80):
        step, value = mp.mpf(10) ** -20, log_tail(1, 1, 1)
        moves = ((1, 1, 1 + step), (1 + step, 1, 1), (1, 1 + step, 1))
        return np.array([value, *((log_tail(*each) - value) / step for each in moves)], float)


def test_the_incomplete_beta_function_in_its_ordinary_arguments(tmp_path):
    """Shapes that are not whole, on both sides of each change of method, and either way round."""
    shapes = (1e-8, 0.3, 0.5, 1, 1.01, 1.99, 2.01, 3.7, 99.9, 100.1, 3e4)
    points = [
        (a, b, odds / (1 + odds), 1 / (1 + odds))
        for a, b in itertools.product(shapes, repeat=2)
        for odds in (1e-9, 0.01, 0.99, 1.01, 1e5, 0.97 * a / b, 1.03 * a / b, 2.1 / b, a / 2.1)
    ]
    lines = lines_from("incomplete_beta", tmp_path, *map(str, itertools.chain(*points)))
    for (a, b, x, y), line in zip(points, lines, strict=True):
        is_upper, *got = map(float.fromhex, line.split())
        value, *partials = exact_log_beta_tail(int(is_upper), a, b, mp.mpf(x) / y)
        rounding = np.finfo(float).eps * (1 + abs(value) + np.abs(partials).sum())
        assert value < -0.01, (a, b, x)  # so the other tail keeps its digits too
        assert abs(got[0] - value) < 64 * rounding, (a, b, x)
        assert_allclose(np.multiply(got[1:], (x * y, a, b)), partials, 1e-9, err_msg=str((a, b, x)))


def test_the_plain_functions_and_their_derivatives_on_every_lane_type(tmp_path):
    """Lanes may give NaN where the result is out of range, and leave that to Wide."""
    functions = (mp.exp, mp.expm1, mp.log, mp.log1p, mp.sqrt, mp.loggamma, mp.digamma)
    points = np.float32([-800, -70, -1.5, -0.9, -1e-9, 1e-9, 0.3, 0.999, 1, 2, 7.5, 80, 300, 2000])
    lines = lines_from("plain_functions", tmp_path, *map(str, points.tolist()))
    results = np.reshape([*map(float.fromhex, lines)], (len(points), 3, len(functions), 2))
    for x, by_type in zip(points.tolist(), results, strict=True):
        for function, got in zip(functions, by_type.swapaxes(0, 1), strict=True):
            if x <= {mp.exp: -np.inf, mp.expm1: -np.inf, mp.log1p: -1}.get(function, 0):
                continue
            with mp.workdps(60):
                wanted = np.array([function(x), mp.diff(function, x)], float)
            near_a_zero = function in (mp.loggamma, mp.digamma)
            for each, dtype, largest in zip(got, "fdd", (87, 708, np.inf), strict=True):
                is_left = np.isnan(each) & (function in (mp.exp, mp.expm1)) & (abs(x) > largest)
                unit, kept = 64 * np.finfo(dtype).eps, ~is_left
                assert_allclose(each[kept], wanted[kept], unit, unit * near_a_zero, err_msg=str(x))
