"""Applying fits to new rows by their labels."""

import datetime
import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from typer.testing import CliRunner

from probserve import InvalidInput, tables
from probserve.cli import app
from tests.tables.support import KINDS, LABELS, as_pandas, command, held_as, history

FITS = tables.fit("gamma", history(), sample="latency", groups=LABELS)
NEW = history(50, seed=1)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def expected_tails(new):
    joined = new.merge(FITS, how="left", on=LABELS)
    return stats.gamma(joined.alpha, scale=1 / joined.beta).sf(joined.latency)


@pytest.mark.parametrize("fits_kind", [*KINDS, "csv", "parquet"])
@pytest.mark.parametrize("rows_kind", [*KINDS, "csv", "parquet"])
def test_any_fits_apply_to_any_rows(fits_kind, rows_kind, tmp_path):
    new = NEW.assign(host=np.where(NEW.index % 10 == 3, 9, NEW.host))
    rows, fits = held_as(rows_kind, new, tmp_path / "new"), held_as(fits_kind, FITS, tmp_path / "f")
    with pytest.warns(
        UserWarning, match=r"are not in the parameters, and give NaN: 5, such as '9, "
    ):
        found = tables.sf("gamma", rows, sample="latency", groups=LABELS[::-1], parameters=fits)
    assert_allclose(as_pandas(found).probability, expected_tails(new))


def test_groups_default_to_the_labels_of_the_fits():
    for fits in (FITS, FITS[FITS.columns[::-1]].set_index(LABELS).reset_index()):
        found = tables.sf("gamma", NEW, sample="latency", parameters=fits)
        assert_allclose(found.probability, expected_tails(NEW))


def test_fits_give_each_entity_its_threshold():
    found = tables.quantile("gamma", FITS, probability=0.99)
    assert_allclose(found["quantile"], stats.gamma(FITS.alpha, scale=1 / FITS.beta).ppf(0.99))


def test_loglik_at_the_fits_is_theirs():
    found = tables.loglik("gamma", history(), sample="latency", parameters=FITS)
    assert_allclose(found.loglik, FITS.loglik)


def test_one_fit_applies_to_every_row_and_a_given_input_wins():
    fits = pd.DataFrame({"low": [0], "high": [100]})
    found = tables.cdf("uniform", NEW.assign(low=50), sample="hours", high=4, parameters=fits)
    assert_allclose(found.probability, NEW.hours / 4)


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7", "7.0"],
        ["=1+1", "-x", "'a"],
        ["a,b", 'q"', "two\nlines"],
        ["NA", None, "nan"],
        ["low", "high", "mean"],
        [1.0, 2.5, np.nan],
        [True, False, None],
        pd.to_datetime(["2026-01-01 00:00", "2026-01-01 10:30", None]),
        [datetime.date(2026, 1, day) for day in (1, 2, 3)],
    ],
    ids=repr,
)
@pytest.mark.parametrize("name", ["id", "lam", "status", "=id"])
def test_labels_survive_a_csv_file_of_fits(labels, name, tmp_path):
    frame = pd.DataFrame({name: labels, "x": [1, 3, 2]})
    frame.to_parquet(rows := tmp_path / "rows.parquet")
    fits = tmp_path / "fits.csv"
    command("fit", "poisson", rows, "--sample", "x", "--groups", name, "--lam", "", "-o", fits)
    found = tables.pdf("poisson", frame, sample="x", parameters=fits)
    assert_allclose(found.density, stats.poisson(frame.x).pmf(frame.x))


def test_a_number_matches_only_its_own_text(tmp_path):
    (fits := tmp_path / "fits.csv").write_text("id,lam\n007,1\n7,2\n08,3\n")
    with pytest.warns(UserWarning, match="NaN: 1, such as '8'"):
        found = tables.sf("exponential", pd.DataFrame({"id": [7, 8]}), sample=1, parameters=fits)
    assert_allclose(found.probability, [np.exp(-2), np.nan])


def test_version_1_of_a_fits_file(tmp_path):
    (fits := tmp_path / "fits.csv").write_text(
        "Site,alpha,beta,se_alpha,se_beta,loglik,status\n"
        "'=a,1.0,2.0,0.1,0.2,-3.5,0\nb,NaN,NaN,NaN,NaN,NaN,2\n"
    )
    (new := tmp_path / "new.csv").write_text("site;hours\n=a;0,5\nb;1\nc;1\n")
    done = command("sf", "gamma", new, "--sample", "hours", "--parameters", fits)
    rows = [line.split(",") for line in done.stdout.splitlines()[1:]]
    assert_allclose([float(row[-1]) for row in rows], [np.exp(-1), np.nan, np.nan])
    assert "are not in the parameters, and give NaN: 1, such as 'c'" in done.stderr
    assert "have no estimate in the parameters, and give NaN: 1, such as 'b'" in done.stderr


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"parameters": FITS, "groups": "host"}, "several rows for"),
        ({"parameters": FITS, "groups": "plan"}, "no column 'plan' of labels. Theirs are: service"),
        ({"parameters": FITS.drop(columns="beta")}, "no column for beta"),
        ({"parameters": FITS.drop(columns=LABELS)}, "have 6 rows"),
        ({"parameters": FITS.assign(beta=-1)}, "beta from the parameters must be"),
        ({"parameters": FITS.assign(beta="x")}, "In the parameters: Row 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_refused(inputs, message):
    with pytest.raises(InvalidInput, match=message):
        tables.sf("gamma", NEW, sample="latency", **inputs)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow"])
def test_the_job_from_the_shell(suffix, tmp_path):
    history().to_parquet(old := tmp_path / "old.parquet")
    NEW.to_csv(new := tmp_path / "new.csv", index=False)
    fits, scores = tmp_path / f"fits.{suffix}", tmp_path / f"scores.{suffix}"
    flags = "--sample", "latency", "--groups", "service,host"
    command("fit", "gamma", old, *flags, "-o", fits)
    command("sf", "gamma", new, *flags, "--parameters", fits, "-o", scores)
    found = {"csv": pd.read_csv, "parquet": pd.read_parquet, "arrow": pd.read_feather}[suffix](
        scores
    )
    assert list(found) == [*NEW, "probability"]
    assert_allclose(found.probability, expected_tails(NEW))
    line = ["sf", "gamma", str(new), *flags, "--parameters", str(fits), "-o", str(fits)]
    assert "itself" in CliRunner().invoke(app, line).stderr


def medians(table, fits):
    found = tables.quantile("poisson", table, probability=0.5, parameters=fits)
    return list(as_pandas(found)["quantile"])


def test_labels_may_be_an_index_or_follow_the_parameters():
    rows = pd.DataFrame({"g": [*"ab"], "sample": [2, 20]})
    fits = tables.fit("poisson", rows, groups="g")
    for moved in (fits.set_index("g"), fits[["lam", "g"]]):
        assert medians(rows, moved) == [2, 20]
        with pytest.warns(UserWarning, match="are not in the parameters"):
            assert_allclose(medians(rows, moved.iloc[:1]), [2, np.nan])


def test_a_label_may_be_called_reason():
    rows = pd.DataFrame({"g": "a", "reason": ["old", "new"], "sample": 2})
    fits = tables.fit("poisson", rows[:1], groups=["g", "reason"])
    with pytest.warns(UserWarning, match="a, new"):
        assert_allclose(medians(rows, fits), [2, np.nan])


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut([1, 5], [0, 2, 6]),
        pd.period_range("2024-01", periods=2, freq="M"),
        [uuid.UUID(int=1), uuid.UUID(int=2)],
        [1e-5, 1e-7],
    ],
    ids=["bins", "months", "uuids", "small numbers"],
)
def test_unusual_labels(labels, tmp_path):
    rows = pd.DataFrame({"g": labels, "sample": [2, 20]})
    fits = tables.fit("poisson", rows, groups="g")
    fits.to_csv(path := tmp_path / "fits.csv", index=False)
    assert medians(rows, fits) == medians(rows, path) == [2, 20]


def test_small_numbers_as_labels_in_our_own_csv(tmp_path):
    pd.DataFrame({"g": [1e-5, 1e-7], "sample": [2, 20]}).to_parquet(path := tmp_path / "a.parquet")
    command("fit", "poisson", path, "--groups", "g", "-o", tmp_path / "fits.csv")
    assert medians(path, tmp_path / "fits.csv") == [2, 20]
