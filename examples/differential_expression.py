"""Which genes differ between two conditions, from a file of RNA-seq counts. Needs pandas.

    python differential_expression.py counts.csv single,paired,single,paired no,no,yes,yes

The file has a row for each gene: its name, then a count for each library. Each further argument
is a factor, with a label for each library. The last one is tested, and must have two labels.
The results go to standard output as CSV.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special, stats

import probserve

NAME = "generalized_negative_binomial"


def design_of(factors: list[list[str]]) -> np.ndarray:
    """An intercept, and a column for each label but a factor's first."""
    columns = [np.equal(f, label) for f in factors for label in list(dict.fromkeys(f))[1:]]
    return np.column_stack([np.ones(len(factors[0])), *columns])


def size_factors(counts: np.ndarray) -> np.ndarray:
    """Each library's median ratio to the genes' geometric means, as [1, libraries]."""
    logs = np.log(counts[(counts > 0).all(1)])
    return np.exp(np.median(logs - logs.mean(1, keepdims=True), 0, keepdims=True))


def dispersion_prior(alpha: np.ndarray, mean: np.ndarray, spare: int) -> dict[str, np.ndarray]:
    """A trend over the mean, and the spread about it that sampling does not explain."""
    is_usable, powers = alpha > 0, np.vander(np.log(mean), 4)
    trend = np.exp(
        powers @ probserve.glm("gamma", alpha[is_usable], powers[is_usable]).coefficients
    )
    spread = stats.median_abs_deviation(np.log(alpha[is_usable] / trend[is_usable]), scale="normal")
    variance = max(spread**2 - special.polygamma(1, spare / 2), 0.25)
    return {"prior_alpha": trend, "prior_width": np.sqrt(variance)}


def analyse(table: pd.DataFrame, design: np.ndarray) -> pd.DataFrame:
    table = table[table.any(axis=1)]
    counts = table.to_numpy(float)
    sizes = size_factors(counts)
    mean = (counts / sizes).mean(1)
    model = {"exposure": sizes, "cox_reid": True, "information": "expected"}

    own = probserve.glm(NAME, counts, design, **model).parameters["alpha"]
    prior = dispersion_prior(own, mean, spare=design.shape[0] - design.shape[1])
    # A gene that is switched off has an infinite fold change, which a Wald test cannot judge.
    shrunk = probserve.glm(NAME, counts, design, **model, **prior, test="likelihood_ratio")

    p_value = shrunk.p_values[:, -1]
    columns = {
        "mean": mean,
        "dispersion": shrunk.parameters["alpha"],
        "log2_fold_change": shrunk.coefficients[:, -1] / np.log(2),
        "p_value": p_value,
        "adjusted_p_value": stats.false_discovery_control(np.nan_to_num(p_value, nan=1)),
    }
    return pd.DataFrame(columns, table.index)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    table = pd.read_csv(sys.argv[1], index_col=0, sep=None, engine="python")
    factors = [each.split(",") for each in sys.argv[2:]]
    if {len(each) for each in factors} != {table.shape[1]} or len(set(factors[-1])) != 2:
        sys.exit(f"Each factor needs {table.shape[1]} labels, and the last two different ones.")
    results = analyse(table, design_of(factors))
    results.to_csv(sys.stdout)
    found = (results["adjusted_p_value"] < 0.05).sum()
    print(f"{found} of {len(results)} genes at a false discovery rate of 5%", file=sys.stderr)
