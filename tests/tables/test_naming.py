"""No column is used on a guess, and a fit says how it was made."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probserve
from probserve import InvalidInput, tables
from tests.tables.support import HOLDERS, computed, held_as

BODIES = pd.DataFrame({"x": [3, 5, 40], "weights": [1, 1, 90]})
ERRORS = pd.DataFrame({"host": "a", "errors": [10, 21, 12], "requests": [1000, 2000, 1000]})
FITS = tables.fit("poisson", ERRORS, sample="errors", exposure="requests", groups="host")
NEW = pd.DataFrame({"host": ["a"], "errors": [11], "requests": [1000]})
TAIL = stats.poisson(10.75).sf(10)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
each_holder = pytest.mark.parametrize("kind", HOLDERS)


@each_holder
def test_a_column_called_weights_is_refused_until_the_caller_says(kind, tmp_path):
    table = held_as(kind, BODIES, tmp_path)
    with pytest.raises(InvalidInput, match='weights="weights" to use it, or weights=""') as caught:
        tables.fit("normal", table, sample="x")
    assert caught.value.field == "weights"
    for word, mean in (("", 16), ("weights", 3608 / 92)):
        assert_allclose(computed(tables.fit("normal", table, sample="x", weights=word)).mu, mean)


@pytest.mark.parametrize("name", ["pdf", "sf", "loglik", "fit", "draw"])
def test_so_is_one_called_exposure_where_the_operation_takes_one(name):
    frame, function = pd.DataFrame({"sample": [1, 4], " Exposure": 2}), getattr(tables, name)
    with pytest.raises(InvalidInput, match='exposure="Exposure"'):
        function("poisson", frame, lam=1)
    assert len(function("exponential", frame, lam=1))


@each_holder
def test_a_column_with_another_role_is_not_used_twice(kind, tmp_path):
    table = held_as(kind, pd.DataFrame({"weights": [2, 3, 4, 50, 60]}), tmp_path / "a")
    assert_allclose(computed(tables.fit("normal", table, sample="weights")).mu, 23.8)
    frame = pd.DataFrame({"cases": [2, 2, 6, 6], "Exposure": [1, 1, 2, 2], "g": 0})
    table = held_as(kind, frame, tmp_path / "b")
    fits = computed(tables.fit("poisson", table, sample="cases", groups="Exposure"))
    assert (sorted(fits.lam), "per" in fits) == ([2, 6], False)
    found = computed(tables.glm("poisson", table, formula="cases ~ exposure", groups="g"))
    assert_allclose(found.coefficient, np.log([2 / 3, 3]))


def test_other_optional_inputs_are_used_only_when_named():
    frame = pd.DataFrame({"sample": [1, 3], "mu": 0, "groups": [*"ab"]})
    with pytest.warns(UserWarning, match="'mu' was not used"):
        assert tables.fit("normal", frame, groups="").mu.tolist() == [2]
    with pytest.warns(UserWarning, match="'groups' was not used"):
        assert tables.fit("normal", frame, mu="mu").mu.tolist() == [0]


def test_a_word_that_is_a_number_and_a_name():
    frame = pd.DataFrame({"x": [1], "2023": [2], "1": [7]})

    def tail(**inputs):
        return tables.sf("exponential", frame, **inputs).probability[0]

    for inputs in ({"sample": "x", "lam": "2023"}, {"sample": "2023", "lam": "x"}):
        with pytest.raises(InvalidInput, match=r"2023\.0 for the number, or `2023` for the column"):
            tail(**inputs)
    assert_allclose(tail(sample="x", lam="`2023`"), np.exp(-2))
    assert_allclose([tail(sample="x", lam="1.0"), tail(sample="x", lam=1)], np.exp(-1))
    assert_allclose(tail(sample="2023", lam=3), np.exp(-6))  # some input must be a column
    assert tables.fit("poisson", frame, sample="2023", groups="1").lam.tolist() == [2]
    with pytest.raises(InvalidInput, match="could be that number"):
        tables.sf("exponential", pd.DataFrame({"x": [1], 2023: [2]}), sample="x", lam=2023)


def test_a_fit_ends_with_how_it_was_made():
    assert FITS.iloc[0, -3:].to_dict() == {
        "status": 0,
        "distribution": "poisson",
        "per": "requests",
    }
    assert tables.fit("poisson", ERRORS, sample="errors", exposure=50).per[0] == "50"
    assert list(tables.fit("poisson", ERRORS, sample="errors"))[-1] == "distribution"


@each_holder
def test_scores_take_the_exposure_that_the_fit_had(kind, tmp_path):
    fits, new = held_as(kind, FITS, tmp_path / "fits"), held_as(kind, NEW, tmp_path / "new")
    inputs = {"sample": "errors", "parameters": fits, "inclusive": True}
    assert_allclose(computed(tables.sf("poisson", new, **inputs)).probability, TAIL)
    for_one = computed(tables.sf("poisson", new, exposure=1, **inputs)).probability
    assert_allclose(for_one, stats.poisson(0.01075).sf(10))
    for table, others in ((NEW[["host", "errors"]], {}), (new, {"exposure": ""})):
        with pytest.raises(InvalidInput, match=r"'requests'.*exposure=1 asks for one unit"):
            tables.sf("poisson", table, **inputs, **others)
    with pytest.raises(InvalidInput, match="fit of poisson, not of exponential"):
        tables.sf("exponential", new, **inputs)


@each_holder
def test_so_do_fits_that_are_themselves_the_table(kind, tmp_path):
    fits = held_as(kind, FITS, tmp_path / "fits")
    with pytest.raises(InvalidInput, match="exposure=1"):
        computed(tables.quantile("poisson", fits, probability=0.5))
    with pytest.raises(InvalidInput, match="not of exponential"):
        computed(tables.quantile("exponential", fits, probability=0.5))
    found = computed(tables.quantile("poisson", fits, probability=0.5, exposure=1000))
    assert found["quantile"].tolist() == [11]
    merged = NEW.merge(FITS).rename(columns={"requests": "exposure"}).assign(per="exposure")
    for number, frame in enumerate((merged, merged.sort_index(axis=1))):
        table = held_as(kind, frame, tmp_path / str(number))
        found = computed(tables.loglik("poisson", table, sample="errors"))
        assert_allclose(found.loglik, stats.poisson(10.75).logpmf(11))


@pytest.mark.parametrize("per", [["50", "50"], ["requests", "errors"], ["requests", None]])
def test_an_exposure_that_is_no_one_column_must_be_given(per):
    fits = pd.concat([FITS, FITS.assign(host="b")]).assign(per=per)
    with pytest.raises(InvalidInput, match="The fit had an exposure"):
        tables.sf("poisson", NEW, sample="errors", parameters=fits)


def test_a_callers_own_columns_may_have_those_names():
    rows = pd.DataFrame({"distribution": ["retail", "gamma"], "per": "day", "n": [2, 20]})
    fits = tables.fit("poisson", rows, sample="n", groups=["distribution", "per"])
    found = tables.quantile("poisson", rows, probability=0.5, parameters=fits)
    assert found["quantile"].tolist() == [2, 20]
    assert tables.quantile("poisson", fits, probability=0.5)["quantile"].tolist() == [2, 20]
    found = tables.quantile("poisson", rows[:1].assign(lam=5), probability=0.5)
    assert found["quantile"].tolist() == [5]


@pytest.mark.parametrize("name", ["fits.csv", "fits.parquet"])
def test_version_1_is_read_as_before(name):
    """ace80c5 wrote these, by host and by a label `distribution`, with `requests` as exposure."""
    fits = Path(__file__).with_name("version_1") / name
    new = NEW.loc[[0, 0]].assign(host=["a", "=b"], distribution=["normal", "gamma"])
    for exposure, means in ((None, [0.01075, 0.2]), ("requests", [10.75, 200])):
        found = tables.pdf("poisson", new, sample="errors", parameters=fits, exposure=exposure)
        assert_allclose(found.density, stats.poisson(means).pmf(11))
    found = tables.sf("exponential", fits, sample=1)
    assert found.column_names == [
        *["host", "distribution", "lam", "se_lam", "loglik", "status", "probability"]
    ]
    assert_allclose(found["probability"], np.exp([-0.01075, -0.2]))


def test_a_fit_is_known_under_other_names_and_in_part():
    expected = stats.poisson(10.75).sf(11)
    merged = NEW.merge(FITS).rename(columns={"lam": "rate"})
    assert_allclose(tables.sf("poisson", merged, sample="errors", lam="rate").probability, expected)
    with pytest.raises(InvalidInput, match="not of exponential"):
        tables.sf("exponential", merged, sample="errors", lam="rate")
    found = tables.sf("poisson", NEW, sample="errors", parameters=FITS[["host", "lam", "per"]])
    assert_allclose(found.probability, expected)


def test_an_offset_does_not_bring_the_fits_exposure_in_twice():
    name, rows = "generalized_negative_binomial", ERRORS.assign(errors=[1, 60, 12])
    fits = tables.fit(name, rows, sample="errors", exposure="requests")
    inputs = {"formula": "errors ~ 1 + offset(log(requests))", "parameters": fits}
    with pytest.raises(InvalidInput, match="exposure=1"):
        tables.glm(name, rows, **inputs)
    assert_allclose(tables.glm(name, rows, exposure=1, **inputs).coefficient, np.log(fits.mu))


def test_trials_go_wherever_an_exposure_goes():
    fits = tables.fit("binomial", ERRORS, sample="errors", trials="requests", groups="host")
    assert set(fits.per) == {"requests"}
    joined = NEW.merge(fits)
    found = tables.sf("binomial", NEW, sample="errors", groups="host", parameters=fits)
    wanted = probserve.sf("binomial", joined.errors, p=joined.p, trials=joined.requests)
    assert found.probability.tolist() == wanted.probability.tolist()
    with pytest.raises(InvalidInput, match=r"had trials, 'requests'.*trials=1 asks"):
        tables.draw("binomial", fits)
    with pytest.raises(InvalidInput, match='trials="trials"'):
        tables.fit("binomial", ERRORS.rename(columns={"requests": "trials"}), sample="errors")
    with pytest.raises(InvalidInput, match=r"'errors'.*unless trials is given") as refusal:
        tables.fit("binomial", ERRORS, sample="errors")
    assert refusal.value.field == "trials"
    with pytest.raises(InvalidInput, match=r"'requests'.*must be a whole number"):
        tables.fit("binomial", ERRORS.assign(requests=99.5), sample="errors", trials="requests")


def test_a_logistic_prediction_is_for_each_rows_trials():
    given = {"formula": "errors ~ 1", "trials": "requests", "information": "robust"}
    found = tables.glm("binomial", ERRORS, **given, predict=NEW)
    totals = ERRORS.groupby("host").sum()
    chances = (totals.errors / totals.requests)[NEW.host].to_numpy()
    assert_allclose([found.p, found["mean"]], [chances, chances * NEW.requests])
    wanted = probserve.cdf("binomial", NEW.errors, p=found.p, trials=NEW.requests).probability
    assert tables.cdf("binomial", found, sample="errors").probability.tolist() == wanted.tolist()
