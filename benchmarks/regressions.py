"""glm in both regimes: many tiny regressions on one design, and one with many rows."""

import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor

import probserve
from benchmarks.fits import NAME, gene_counts
from benchmarks.timing import best_times, figure, ratio, table

GENE_DESIGN = np.column_stack([np.ones(7), [0, 0, 1, 1, 0, 1, 1], [0, 0, 0, 0, 1, 1, 1]])
_READ = """
counts <- as.matrix(read.csv("counts.csv", header = FALSE))
design <- as.matrix(read.csv("design.csv", header = FALSE))
"""
_GLM_GAM_POI = """
sizes <- colSums(counts) / mean(colSums(counts))
seconds <- replicate(3, system.time(glmGamPoi::glm_gp(
  counts, design, size_factors = sizes, overdispersion_shrinkage = FALSE, on_disk = FALSE
))[["elapsed"]])
cat(min(seconds), as.character(packageVersion("glmGamPoi")))
"""


def _row(job: str, peer: str, ours: float, theirs: float) -> list[str]:
    return [job, figure(ours), peer, figure(theirs), ratio(theirs / ours)]


def in_r(script: str, counts: np.ndarray) -> str:
    """What the script prints, given `counts` and `design`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in {"counts": counts, "design": GENE_DESIGN}.items():
            np.savetxt(Path(folder, f"{name}.csv"), array, "%.17g", ",")
        return subprocess.check_output(["Rscript", "-e", _READ + script], cwd=folder, text=True)


def _genes() -> list[str]:
    """R times itself, so that loading it does not count."""
    source, counts = gene_counts()
    design, sizes = GENE_DESIGN, counts.sum(0) / counts.sum(0).mean()
    seconds, release = in_r(_GLM_GAM_POI, counts).split()
    (ours,) = best_times(
        {"": lambda: probserve.glm(NAME, counts, design, exposure=sizes[None], cox_reid=True)}
    ).values()
    job = f"{len(counts):,} genes ({source}), 7 x 3, `cox_reid`"
    return _row(job, f"glmGamPoi {release}", ours, 1e3 * float(seconds))


def _visits() -> list[str]:
    visits = sm.datasets.randhie.load_pandas()
    y, design = visits.endog.to_numpy(float), sm.add_constant(visits.exog.to_numpy(float))
    contenders = {
        "probserve": lambda: probserve.glm(NAME, y, design).coefficients,
        "peer": lambda: sm.NegativeBinomial(y, design).fit(method="newton", disp=0).params[:-1],
    }
    np.testing.assert_allclose(*(call() for call in contenders.values()), rtol=1e-6)
    job = "RAND doctor visits, {:,} x {}, negative binomial".format(*design.shape)
    peer = f"statsmodels {version('statsmodels')}, Newton"
    return _row(job, peer, *best_times(contenders).values())


def _many_rows() -> list[str]:
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(10**6), rng.normal(size=(10**6, 19))])
    y = rng.poisson(np.exp(design @ rng.normal(0, 0.2, 20))).astype(float)
    peer = GeneralizedLinearRegressor(family="poisson", alpha=0, fit_intercept=False)
    contenders = {
        "probserve": lambda: probserve.glm("poisson", y, design).coefficients,
        "peer": lambda: peer.fit(design, y).coef_,
    }
    np.testing.assert_allclose(
        *(call() for call in contenders.values()), atol=1e-4
    )  # glum's default
    return _row(
        "1,000,000 x 20, Poisson", f"glum {version('glum')}", *best_times(contenders).values()
    )


def _logistic() -> list[str]:
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(10**6), rng.normal(size=(10**6, 9))])
    y = (rng.logistic(design @ rng.normal(0, 0.5, 10)) > 0).astype(float)
    contenders = {
        "probserve": lambda: probserve.glm("binomial", y, design).coefficients,
        "peer": lambda: sm.Logit(y, design).fit(disp=0).params,
    }
    np.testing.assert_allclose(*(call() for call in contenders.values()), rtol=1e-6)
    peer = f"statsmodels {version('statsmodels')}, `Logit`"
    return _row("1,000,000 x 10, logistic", peer, *best_times(contenders).values())


def against_peers() -> str:
    head = ["regression", "probserve, ms", "peer", "peer, ms", "ratio"]
    return table(head, [_genes(), _visits(), _many_rows(), _logistic()])
