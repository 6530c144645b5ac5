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
each_data_set = pytest.mark.parametrize("entry", INDEX, ids=[entry["file"] for entry in INDEX])


def sample_of(entry):
    return pd.read_csv(DATA / entry["file"])[entry["columns"]].to_numpy(float).squeeze()


@each_data_set
def test_fit_finds_the_known_maximum(server, entry):
    body = {"sample": tensor(sample_of(entry))}
    reply = server.post(f"/v1/fit/{entry['distribution']}", json=body).json()
    loglik, status = array(reply["loglik"]), array(reply["status"])
    assert loglik.sum() == pytest.approx(entry["loglik"], rel=1e-12)
    if "per_gene_file" in entry["mle"]:
        genes = pd.read_csv(DATA / entry["mle"]["per_gene_file"])
        np.testing.assert_allclose(loglik, genes["loglik"], rtol=0, atol=1e-8)
        np.testing.assert_array_equal(status, genes["status"] != "interior")
        return
    for key, value in entry["mle"].items():
        np.testing.assert_allclose(array(reply["parameters"][key]), value, rtol=1e-8)
    for key, value in entry.get("standard_errors", {}).items():
        np.testing.assert_allclose(array(reply["standard_errors"][key]), value, rtol=1e-6)


@each_data_set
def test_the_known_maximum(server, entry):
    name, mle, sample = entry["distribution"], entry["mle"], sample_of(entry)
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
