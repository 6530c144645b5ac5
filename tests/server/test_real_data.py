"""Published data sets: served log densities sum to the known maximum, where the slope is zero."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.servers import array, tensor

PROJECT = Path(__file__).parents[2]
DATA = PROJECT.parent / "shared" / "data"
INDEX = json.loads((DATA / "index.json").read_text()) if DATA.is_dir() else []


@pytest.mark.parametrize("entry", INDEX, ids=[entry["file"] for entry in INDEX])
def test_the_known_maximum(server, entry):
    name, mle = entry["distribution"], entry["mle"]
    sample = pd.read_csv(DATA / entry["file"])[entry["columns"]].to_numpy(float).squeeze()
    if "per_gene_file" in mle:
        mle = pd.read_csv(DATA / mle["per_gene_file"])[["mu", "alpha"]].fillna(0)
    body = {"sample": tensor(sample), **{key: tensor(mle[key]) for key in mle}, "is_log": True}
    reply = server.post(f"/v1/pdf/{name}/grad", json=body).json()

    assert reply["outside_support"] == 0
    assert array(reply["density"]).sum() == pytest.approx(entry["loglik"], rel=1e-12)
    if name != "uniform":  # its maximum is on the edge of the support
        for key in mle:
            # A parameter on its boundary, 0, need not be stationary.
            assert np.abs(array(reply["gradients"][key]) * np.minimum(mle[key], 1)).max() < 1e-8


def test_the_example_finds_the_published_fit(server):
    script = PROJECT / "examples" / "fit_doctor_visits.py"
    printed = subprocess.check_output([sys.executable, script, str(server.base_url)], text=True)
    fit = {name: float(value) for name, value in map(str.split, printed.splitlines())}
    assert fit["loglik"] == pytest.approx(-44199.2744356343, abs=1e-7)
    assert (fit["mu"], fit["alpha"]) == pytest.approx((2.860425953, 1.470574984), rel=1e-7)
