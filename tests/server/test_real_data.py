"""Published data sets: served log densities sum to the known maximum, where the slope is zero."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import probserve
from tests.support.servers import array, tensor

PROJECT = Path(__file__).parents[2]
DATA = PROJECT.parent / "shared" / "data"
INDEX = json.loads((DATA / "index.json").read_text()) if DATA.is_dir() else []
each_data_set = pytest.mark.parametrize("entry", INDEX, ids=[entry["file"] for entry in INDEX])
REGRESSIONS = DATA / "regression"
KNOWN = json.loads((REGRESSIONS / "index.json").read_text()) if REGRESSIONS.is_dir() else []
needs_pasilla = pytest.mark.skipif(not KNOWN, reason="needs the data sets")
GENERALIZED = "generalized_negative_binomial"
PASILLA_FACTORS = [[0, 0, 1, 1, 0, 1, 1], [0, 0, 0, 0, 1, 1, 1]]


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


@pytest.mark.parametrize("information", ["observed", "expected"])
@pytest.mark.parametrize("entry", KNOWN, ids=[entry["file"] for entry in KNOWN])
def test_glm_finds_the_known_regression(server, entry, information):
    table = pd.read_csv(REGRESSIONS / entry["file"])
    body = {"sample": tensor(table.pop("y")), "information": information}
    if "exposure" in table:
        body["exposure"] = tensor(table.pop("exposure"))
    body["design"] = tensor(table.to_numpy(float))
    reply = server.post(f"/v1/glm/{entry['distribution']}", json=body).json()
    np.testing.assert_allclose(array(reply["coefficients"]), entry["coefficients"], rtol=1e-9)
    rows, columns = table.shape
    factor = rows / (rows - columns) if entry["distribution"] in ("normal", "gamma") else 1
    errors = np.multiply(entry[information], np.sqrt(factor))
    np.testing.assert_allclose(array(reply["coefficient_errors"]), errors, rtol=1e-9)
    for field in ("parameters", "standard_errors"):
        found = {key: float(array(each)) for key, each in reply[field].items()}
        assert found == pytest.approx(entry.get(field, {}), rel=1e-9)


def pasilla():
    """The counts, DESeq2's results for them, and its size factors."""
    counts = pd.read_csv(DATA / "pasilla.csv", index_col=0)
    logs = np.log(counts[counts.all(axis=1)].to_numpy())
    sizes = np.exp(np.median(logs - logs.mean(1, keepdims=True), 0, keepdims=True))
    return counts, pd.read_csv(REGRESSIONS / "pasilla_deseq2.csv", index_col=0), sizes


@needs_pasilla
def test_deseq2s_dispersions_give_its_fold_changes():
    counts, theirs, sizes = pasilla()
    counts, design = (
        counts[counts.min(axis=1) >= 5],
        np.column_stack([np.ones(7), *PASILLA_FACTORS]),
    )
    theirs = theirs.loc[counts.index]
    ours = probserve.glm(
        GENERALIZED,
        counts,
        design,
        exposure=sizes,
        alpha=theirs["dispersion"],
        information="expected",
    )
    np.testing.assert_allclose(
        ours.coefficients[:, 2] / np.log(2), theirs["log2_fold_change"], 0, 1e-3
    )
    np.testing.assert_allclose(ours.coefficient_errors[:, 2] / np.log(2), theirs["se"], 1e-4)


@needs_pasilla
@pytest.mark.parametrize("cox_reid", [False, True])
def test_every_gene_converges(cox_reid):
    (counts, _, sizes), design = pasilla(), np.column_stack([np.ones(7), *PASILLA_FACTORS])
    assert (
        probserve.glm(GENERALIZED, counts, design, exposure=sizes, cox_reid=cox_reid).status.max()
        == 1
    )


def genes_found(file, factors):
    command = [sys.executable, PROJECT / "examples" / "differential_expression.py", file]
    printed = subprocess.check_output(command + [",".join(map(str, each)) for each in factors])
    results = pd.read_csv(io.BytesIO(printed), index_col=0)
    return set(results.index[results["adjusted_p_value"] < 0.05])


@needs_pasilla
def test_the_example_finds_deseq2s_genes():
    p_values = pasilla()[1]["p_value"].dropna()
    theirs = set(p_values.index[stats.false_discovery_control(p_values) < 0.05])
    ours = genes_found(DATA / "pasilla.csv", PASILLA_FACTORS)
    assert len(ours & theirs) >= 0.95 * len(theirs) > 900
    assert len(ours) <= 1300


def test_the_example_finds_simulated_genes(tmp_path):
    rng, treated = np.random.default_rng(0), np.arange(8) % 2
    means = 10 ** rng.uniform(2, 3, (2000, 1)) * rng.uniform(0.5, 2, 8)
    means[:100] *= 1 + 3 * treated
    counts = rng.poisson(rng.gamma(20, means / 20))
    counts[:2] = [0, 81, 0, 87, 0, 129, 0, 213], [81, 0, 87, 0, 129, 0, 213, 0]  # switched off
    pd.DataFrame(counts).to_csv(tmp_path / "counts.tsv", sep="\t")
    found = genes_found(tmp_path / "counts.tsv", [treated])
    assert found >= set(range(100))
    assert len(found) < 120
