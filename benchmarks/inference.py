"""How often glm's tests find what is not there, and which genes they find beside DESeq2."""

import io

import numpy as np
import pandas as pd
from scipy import stats

import probserve
from benchmarks.fits import NAME, gene_counts
from benchmarks.regressions import GENE_DESIGN, in_r
from benchmarks.timing import table
from examples.differential_expression import analyse, size_factors

_DESEQ2 = """
genes <- DESeq2::DESeqDataSetFromMatrix(counts, data.frame(seq(ncol(counts))), design)
genes <- DESeq2::DESeq(genes, quiet = TRUE)
found <- DESeq2::results(genes, contrast = c(0, 0, 1))
release <- format(packageVersion("DESeq2"))
write.csv(data.frame(found, alpha = DESeq2::dispersions(genes), release))
"""
_ALIKE = np.column_stack([np.ones(4), [0, 1, 0, 1]])  # over the four untreated libraries


def false_alarms() -> str:
    rng, shape = np.random.default_rng(0), (40_000, 8)
    samples = {
        "normal": ("normal", rng.normal(5, 2, shape)),
        "gamma of shape 2": ("gamma", rng.gamma(2, 3, shape)),
        "negative binomial of mean 45 and `alpha` 0.2": (NAME, rng.poisson(rng.gamma(5, 9, shape))),
        "Poisson of mean 45, fitted as negative binomial": (NAME, rng.poisson(45, shape)),
    }
    arms, rows = np.column_stack([np.ones(8), np.repeat([0, 1], 4)]), []
    for data, (name, sample) in samples.items():
        methods = {}, {"test": "likelihood_ratio"}, {"information": "robust"}
        p_values = (probserve.glm(name, sample, arms, **each).p_values[:, 1] for each in methods)
        rows.append([data, *(f"{100 * (each < 0.05).mean():.1f}" for each in p_values)])
    return table(["data", "default", "`likelihood_ratio`", "`robust`"], rows)


def _found(p_values: np.ndarray) -> np.ndarray:
    return stats.false_discovery_control(np.nan_to_num(p_values, nan=1)) < 0.05


def _wald(counts: np.ndarray, design: np.ndarray, **options: bool) -> np.ndarray:
    fits = probserve.glm(NAME, counts, design, exposure=size_factors(counts), **options)
    return fits.p_values[:, -1]


def genes() -> str:
    source, counts = gene_counts()
    counts = counts[counts.any(1)]
    untreated = counts[counts[:, :4].any(1), :4]
    deseq2 = pd.read_csv(io.StringIO(in_r(_DESEQ2, counts)))
    theirs = _found(deseq2.pvalue.to_numpy())
    methods = {
        "Wald, with each gene's own dispersion": _wald,
        "the same, with `cox_reid`": lambda *data: _wald(*data, cox_reid=True),
        "the example": lambda counts, design: analyse(pd.DataFrame(counts), design).p_value,
    }
    rows = []
    for method, test in methods.items():
        ours, false = _found(test(counts, GENE_DESIGN)), _found(test(untreated, _ALIKE))
        rows.append([method, *(f"{each.sum():,}" for each in (ours, ours & theirs, false))])
    peer = f"among DESeq2 {deseq2.release[0]}'s {theirs.sum():,}"
    found = table([source, "genes found", peer, "between untreated libraries"], rows)

    is_large = counts.min(1) >= 5
    given = {"exposure": size_factors(counts), "alpha": deseq2.alpha[is_large].to_numpy()}
    fits = probserve.glm(NAME, counts[is_large], GENE_DESIGN, information="expected", **given)
    change = np.abs(fits.coefficients[:, -1] / np.log(2) - deseq2.log2FoldChange[is_large]).max()
    error = np.abs(fits.coefficient_errors[:, -1] / np.log(2) / deseq2.lfcSE[is_large] - 1).max()
    return (
        f"{found}\n\nGiven DESeq2's dispersions, the genes whose counts are all 5 or more match "
        f"its log2 fold changes to {change:.1e}, and its standard errors to a relative {error:.1e}."
    )
