"""Work on tables, beside pandas and SciPy."""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.timing import best_times, figure, ratio, table
from probserve import tables

ROWS, GROUPS, ROUNDS = 2_400_000, 1000, 3
# Without round_trip, pandas misreads the last digit of some numbers.
_READ = """import sys, pandas as pd; from scipy import stats
rows = pd.read_csv(sys.argv[1], float_precision="round_trip")
"""
JOBS = {
    "pdf": (
        "--alpha 2 --beta 1",
        "density",
        'rows.assign(density=stats.gamma.pdf(rows["sample"], 2)).to_csv(sys.argv[2], index=False)',
    ),
    "fit": (
        "--groups site",
        "alpha",
        'shapes = rows.groupby("site", sort=False)["sample"].agg('
        'lambda x: stats.gamma.fit(x, floc=0)[0]); shapes.rename("alpha").to_csv(sys.argv[2])',
    ),
}
_MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _cost(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak resident MiB."""
    # A child's peak starts at its parent's size, so a small process stands between.
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    start = perf_counter()
    kibibytes = subprocess.run(command, check=True, capture_output=True).stdout
    return perf_counter() - start, int(kibibytes) / 1024


def commands() -> str:
    """On CSV, as whole processes."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        data, ours, theirs = (Path(folder, name) for name in ("data", "ours", "theirs"))
        random = np.random.default_rng(0)
        sites = "site" + pd.Series(random.integers(GROUPS, size=ROWS)).astype(str)
        pd.DataFrame({"site": sites, "sample": random.gamma(2, size=ROWS)}).to_csv(
            data, index=False
        )
        for name, (flags, column, script) in JOBS.items():
            contenders = (
                ("-m", "probserve", name, "gamma", data, *flags.split(), "--output", ours),
                ("-c", _READ + script, data, theirs),
            )
            costs = [[_cost(*each) for each in contenders] for _ in range(ROUNDS)]
            np.testing.assert_allclose(pd.read_csv(ours)[column], pd.read_csv(theirs)[column], 1e-8)
            seconds, memory = np.min(costs, axis=0).T
            job = f"`{name}`, {data.stat().st_size / 2**20:.0f} MiB"
            rows.append([job, *map(figure, [*seconds, *memory]), ratio(seconds[1] / seconds[0])])
    head = [
        "gamma",
        "probserve, s",
        "pandas and SciPy, s",
        "probserve, MiB",
        "pandas and SciPy, MiB",
    ]
    return table([*head, "speed"], rows)


def latencies(rows: int, hosts: int, seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    host, names = random.integers(hosts, size=rows), pd.Series(range(hosts)).map("host-{}".format)
    return pd.DataFrame({"host": names.array[host], "sample": random.gamma(1 + host % 5, 2)})


def by_label() -> str:
    """From a Parquet file to each group's estimates."""
    with tempfile.TemporaryDirectory() as folder:
        latencies(10**7, 10**4).to_parquet(path := Path(folder, "data.parquet"))

        def ours() -> np.ndarray:
            return tables.fit("gamma", path, groups="host")["alpha"].to_numpy()

        def theirs() -> np.ndarray:
            groups = pd.read_parquet(path).groupby("host", sort=False)["sample"]
            return groups.agg(lambda x: stats.gamma.fit(x, floc=0)[0]).to_numpy()

        np.testing.assert_allclose(ours(), theirs(), 1e-8)
        mine, peer = best_times({"ours": ours, "theirs": theirs}).values()
    head = ["gamma", "probserve, ms", "pandas and SciPy, ms", "speed"]
    return table(head, [["10⁷ rows in 10⁴ groups", figure(mine), figure(peer), ratio(peer / mine)]])
