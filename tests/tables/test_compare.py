"""`compare`, and its table as parameters."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve import InvalidInput, tables
from tests.csv.support import columns
from tests.support.partly_seen import TRUE
from tests.tables.support import HOLDERS, as_pandas, assert_same, command, computed, held_as

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RANDOM = np.random.default_rng(0)
SERVICES = {
    "web": RANDOM.lognormal(3, 1, 300),
    "skew": RANDOM.normal(0, 1, 300),
    "mixed": np.r_[RANDOM.normal(20, 1, 200), RANDOM.normal(60, 2, 100)],
}
FRAME = pd.concat(
    [pd.DataFrame({"service": k, "ms": x}) for k, x in SERVICES.items()], ignore_index=True
)
COUNTS = pd.DataFrame({"hours": RANDOM.integers(1, 9, 200), "site": ["a", "b"] * 100})
COUNTS["n"] = RANDOM.binomial(COUNTS.hours, 0.4)
FEW = {"distributions": ["gamma", "normal", "lognormal"], "replicates": 99}
RESULTS = ["distribution", "delta_aic", "aic", "bic", "ks", "anderson_darling", "p_value", "status"]
NEW = pd.DataFrame({"service": ["skew", "web", "unknown"], "ms": [2, 90, 5.0]})


def compared(table, **inputs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return tables.compare(table, **inputs), " ".join(str(each.message) for each in caught)


RANKING, SAID = compared(FRAME, sample="ms", groups="service", **FEW)


def test_each_row_is_a_test_and_the_best_comes_first():
    assert list(RANKING) == ["service", *RESULTS, "mu", "sigma", "alpha", "beta"]
    assert list(RANKING.distribution[:6]) == [
        "lognormal",
        "gamma",
        "normal",
        "normal",
        "gamma",
        "lognormal",
    ]
    for row in RANKING.itertuples():
        found = probserve.goodness(row.distribution, SERVICES[row.service], replicates=99)
        for name in ("mu", "sigma", "alpha", "beta", *RESULTS[2:]):
            assert_allclose(
                getattr(row, name), (vars(found) | found.parameters).get(name, np.nan), rtol=1e-9
            )
    assert_array_equal(
        RANKING.delta_aic, RANKING.aic - RANKING.groupby("service").aic.transform("min")
    )
    assert "rejected at the 1% level for 'mixed', so" in SAID
    assert "gamma has no estimate for 'skew': an observation is outside the support." in SAID


@pytest.mark.parametrize(
    "name", ["lognormal", "weibull", "gamma", "student_t", "negative_binomial"]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_true_family_is_first_or_within_4_of_it(name, seed):
    x = probserve.draw(name, 2000, seed=seed, **TRUE[name]).sample
    found = tables.compare(pd.DataFrame({"sample": x}), replicates=0)
    assert found.set_index("distribution").delta_aic[name] <= 4


def test_by_default_a_group_has_those_whose_support_holds_it():
    frame = pd.DataFrame(
        {"g": [*"aaabbbcccddd"], "x": [0.1, 0.5, 0.7, 0, 2.5, 3, -1, 2, 4, 1, 2, np.inf]}
    )
    found = tables.compare(frame, sample="x", groups="g", replicates=0, include_reason=True)
    a, b, c, d = found.groupby("g").distribution.agg(set)
    assert (a - b, b - c) == ({"beta", "lognormal"}, {"gamma", "exponential", "weibull"})
    assert (len(a), d) == (10, a)
    assert found.set_index(["g", "distribution"]).reason["b", "gamma"] == 4


def test_whole_numbers_get_two_rankings_and_no_best():
    found, said = compared(COUNTS, sample="n", replicates=0)
    assert set(found.distribution[:3]) == {
        "poisson",
        "negative_binomial",
        "generalized_negative_binomial",
    }
    assert np.flatnonzero(found.delta_aic == 0).tolist() == [0, 3]
    assert "many ties" in said
    with pytest.raises(InvalidInput, match="distributions=counts") as caught:
        tables.sf("best", COUNTS, sample="n", parameters=found)
    assert caught.value.field == "distributions"
    assert_allclose(tables.quantile("normal", found, probability=0.5)["quantile"], COUNTS.n.mean())
    for kind, part in (("counts", found[:3]), ("continuous", found[3:])):
        alone = tables.compare(COUNTS, sample="n", replicates=0, distributions=kind)
        assert_same(alone, part[list(alone)])


def test_trials_and_exposures_go_to_those_that_take_them():
    found = tables.compare(COUNTS, sample="n", trials="hours", replicates=0)
    assert (found.distribution[0], list(found.per)) == ("binomial", ["hours", "", "", ""])
    expected = probserve.sf("binomial", COUNTS.n, p=found.p[0], trials=COUNTS.hours).probability
    assert_array_equal(
        tables.sf("best", COUNTS, sample="n", parameters=found).probability, expected
    )

    found = tables.compare(COUNTS, sample="n", exposure="hours", replicates=0, groups="site")
    assert (set(found.per), len(found)) == ({"hours"}, 4)
    scored = (
        tables.cdf(name, COUNTS, sample="n", parameters=found) for name in ("best", "poisson")
    )
    assert_same(*scored)
    with pytest.raises(InvalidInput, match="exposure=1 asks for one unit"):
        tables.quantile("best", found, probability=0.5)
    named = {"distributions": "poisson, negative_binomial", "exposure": "hours", "replicates": 0}
    assert (
        "negative_binomial has no estimate: it takes no exposure"
        in compared(COUNTS, sample="n", **named)[1]
    )


def test_censored_data_are_ranked_but_not_tested():
    found, said = compared(
        FRAME[:300].assign(up=FRAME.ms < 50, ms=FRAME.ms.clip(0, 50)),
        sample="ms",
        observed="up",
        **FEW,
    )
    assert (found.distribution[0], found.p_value.isna().all()) == ("lognormal", True)
    assert "No fit was tested" in said


@pytest.mark.grid
@pytest.mark.parametrize("kind", HOLDERS)
@pytest.mark.parametrize("groups", [["site"], []], ids=str)
def test_every_kind_of_table_gives_the_same(kind, groups, tmp_path):
    frame = COUNTS.assign(n=COUNTS.n + np.where(COUNTS.index == 7, 0.5, 0))  # site a is all whole
    inputs = {"sample": "n", "groups": groups, "replicates": 3}
    found = computed(tables.compare(held_as(kind, frame, tmp_path), **inputs))
    assert_same(found, tables.compare(frame, **inputs), [*groups, "distribution"], rtol=1e-6)


@pytest.mark.parametrize("kind", HOLDERS)
def test_the_table_serves_best_and_each_of_its_distributions(kind, tmp_path):
    held, best = held_as(kind, RANKING, tmp_path), RANKING.drop_duplicates("service")
    fits = {n: tables.fit(n, FRAME, sample="ms", groups="service") for n in FEW["distributions"]}
    for function, inputs in (
        ("sf", {"sample": "ms"}),
        ("pdf", {"sample": "ms"}),
        ("quantile", {"probability": 0.9}),
        ("draw", {"seed": 1}),
    ):
        call = getattr(tables, function)
        by_name = {name: call(name, NEW, parameters=fit, **inputs) for name, fit in fits.items()}
        assert_same(call("gamma", NEW, parameters=held, **inputs), by_name["gamma"])
        expected = pd.concat([by_name["normal"][:1], by_name["lognormal"][1:]])
        assert_same(call("best", NEW, parameters=held, **inputs), expected)
    thresholds = computed(tables.quantile("best", held, probability=0.5))
    assert list(thresholds.distribution) == list(best.distribution)
    assert_allclose(thresholds["quantile"][:2], [np.exp(best.mu.iloc[0]), best.mu.iloc[1]])
    assert list(computed(tables.draw("normal", held, size=2)).service) == [
        *np.repeat([*SERVICES], 2)
    ]


def test_rankings_as_users_change_them():
    expected = tables.sf("best", NEW, sample="ms", parameters=RANKING)
    assert_same(
        tables.sf("best", NEW, sample="ms", parameters=RANKING.set_index("service")), expected
    )
    gammas = tables.goodness("gamma", FRAME, sample="ms", groups="service", replicates=0)
    without = RANKING[RANKING.distribution != "lognormal"]
    found = (tables.sf("best", NEW[1:], sample="ms", parameters=each) for each in (gammas, without))
    assert_same(*found)
    assert_same(*(tables.sf(n, NEW, sample="ms", parameters=gammas) for n in ("best", "gamma")))
    for label in ("distribution", "aic", "mu", "k"):
        renamed = [each.rename(columns={"service": label}) for each in (FRAME, NEW)]
        ranking = tables.compare(renamed[0], sample="ms", groups=label, **FEW | {"replicates": 0})
        found = tables.sf("best", renamed[1], sample="ms", parameters=ranking)
        assert_array_equal(found.probability, expected.probability)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tables.compare(FRAME, sample="ms", distributions="gama"), "distributions must be"),
        (
            lambda: tables.compare(FRAME, sample="ms", distributions="dirichlet"),
            "distributions must",
        ),
        (lambda: tables.compare(FRAME, sample="ms", parameters=RANKING), "takes no table"),
        (lambda: tables.compare(FRAME, sample="ms", weights="ms"), "must be a whole number"),
        (lambda: tables.compare(COUNTS, sample="n", exposure=1, trials=9), "both exposure and"),
        (lambda: tables.compare(FRAME.assign(observed=1), sample="ms"), 'observed=""'),
        (lambda: tables.fit("gamma", FRAME.assign(o=2), sample="ms", observed="o"), "Row 0.*R's"),
        (
            lambda: tables.fit("gamma", FRAME.assign(o=None), sample="ms", observed="o"),
            "Row 0.*not missing",
        ),
        (
            lambda: tables.fit("gamma", FRAME.assign(u=1), sample="ms", sample_upper="u"),
            "Row 0.*at least",
        ),
        (lambda: tables.fit("gamma", FRAME, sample="ms", sample_upper=1), "Row 0.*too large"),
        (lambda: tables.sf("best", FRAME, sample="ms"), "a table that compare wrote"),
        (lambda: tables.sf("weibull", NEW, sample="ms", parameters=RANKING), "have no weibull"),
        (
            lambda: tables.sf("best", NEW, sample="ms", parameters=RANKING.drop(columns="mu")),
            "no column for mu",
        ),
        (
            lambda: tables.sf("best", NEW, sample="ms", parameters=RANKING, exposure=2),
            "takes no exposure",
        ),
        (
            lambda: tables.sf("best", NEW, sample="ms", parameters=RANKING, groups=""),
            "which labels",
        ),
        (lambda: probserve.sf("best", 1), "no distribution 'best'"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InvalidInput, match=words):
        call()


def test_a_csv_file_may_say_true_and_false_but_no_bound_in_a_cell(tmp_path):
    (file := tmp_path / "a.csv").write_text("t,failed,low\n2,TRUE,<1\n3,false,2\n,,\n5,1,2\n")
    assert_allclose(tables.fit("exponential", file, sample="t", observed="failed")["lam"], 0.2)
    with pytest.raises(InvalidInput, match=r"Row 2, column 'low' is a bound.*sample_upper"):
        tables.fit("exponential", file, sample="low")


def test_an_empty_table_has_no_fit():
    assert not len(tables.compare(FRAME[:0], sample="ms", groups="service"))
    assert set(as_pandas(tables.compare(FRAME[:0], sample="ms")).status) == {2}


def test_the_route_and_the_command_write_the_same_table(server, tmp_path):
    FRAME.to_csv(file := tmp_path / "ms.csv", index=False)
    query = {
        "sample": "ms",
        "groups": "service",
        "distributions": "gamma,normal,lognormal",
        "replicates": 99,
    }
    reply = server.post("/v1/csv/compare", params=query, content=file.read_bytes())
    flags = [f"--{name}={word}" for name, word in query.items()]
    assert reply.text == command("compare", file, *flags, "-o", "-").stdout
    assert columns(reply.text)["alpha"][:6:2] == ["", "", "NaN"]
    assert "rejected at the 1% level for 'mixed'" in reply.headers["probserve-warning"]
    best = server.post("/v1/csv/quantile/best?probability=0.5", content=reply.text)
    assert columns(best.text)["service"] == [*SERVICES]
    refused = server.post("/v1/csv/compare?sample=ms&replicates=99999", content=file.read_bytes())
    assert (refused.status_code, "Lower replicates" in refused.text) == (413, True)


def test_the_command_says_in_words_what_fits(tmp_path, monkeypatch):
    FRAME.replace("skew", "s\x1b[2J").to_csv(file := tmp_path / "ms.csv", index=False)
    monkeypatch.setattr("probserve.cli.run.LONG_WORK", 0)
    done = command(
        "compare",
        file,
        "--sample=ms",
        "--groups=service",
        "--replicates=99",
        "--distributions=gamma,normal,lognormal",
    )
    web, skew, mixed = (each.splitlines() for each in done.stdout.split("\n\n"))
    assert (web[0], web[2].split()[:2]) == ("web", ["lognormal", "0.0"])
    assert web[-1] == "The best is lognormal, and the test does not reject it at the 1% level."
    assert skew[3].endswith("no estimate: an observation is outside the support")
    assert mixed[-1] == "None of these fits: the test rejects each at the 1% level."
    assert "\x1b[2J" not in done.output
    assert "Testing" in done.stderr
