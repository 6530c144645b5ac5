"""The calls in the tables of docs/coming-from.md."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import probserve
from probserve import tables
from tests.docs.pages import ROOT

DATA = {
    "x": np.array([0.4, 1.1, 2.7, 0.9, 1.6, 3.8, 0.7, 2.2]),
    "n": np.array([2, 3, 7, 2, 4, 9, 1, 6]),
    "seen": np.array([1, 1, 0, 1, 1, 0, 1, 1]),
    "years": np.array([1, 1, 2, 1, 1, 2, 1, 2]),
}
FRAME = pd.DataFrame(DATA)
NAMES = vars(probserve) | DATA | {"d": FRAME, "new": FRAME, "tables": tables}


def rows_under(heading):
    """The first code in each of a row's two cells."""
    page = (ROOT / "docs" / "coming-from.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(.+?)`.* \| `(.+?)`.* \|$", section, re.MULTILINE)
    assert len(rows) > 8
    return rows


@pytest.mark.parametrize(("theirs", "ours"), rows_under("SciPy"))
def test_each_call_gives_what_scipys_does(theirs, ours):
    assert eval(ours, NAMES) == pytest.approx(eval(theirs, vars(stats) | DATA), rel=1e-4)


@pytest.mark.parametrize("ours", [ours for _, ours in rows_under("R")])
def test_each_call_beside_rs_has_a_result(ours):
    result = eval(ours, NAMES)
    assert np.max(getattr(result, "status", 0)) <= 1


def test_the_statements_beside_stans_make_a_model():
    statements = [ours for _, ours in rows_under("Stan") if " " in ours]
    data, given = DATA | {"X": np.vander(DATA["x"], 2)}, {"tau": 2, "w": 0.5, "b": 0.1}
    result = probserve.model_loglik("\n".join(statements), data, given, outputs=["spread"])
    assert len(statements) == 8
    assert np.isfinite(result.loglik)
    assert result.outputs["spread"] == 4
