"""Work on tables, beside pandas and SciPy."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from benchmarks.timing import best_times, figure, ratio, table
from probserve import tables

ROWS, GROUPS, ROUNDS = 2_400_000, 1000, 3
FILES = {"csv": "CSV", "parquet": "Parquet"}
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


def _saved(frame: pd.DataFrame, folder: str, kind: str) -> Path:
    path = Path(folder, f"{'x'.join(map(str, frame.shape))}.{kind}")
    getattr(frame, f"to_{kind}")(path, index=False)
    return path


def _group_means(path: Path) -> pd.Series:
    return getattr(pd, f"read_{path.suffix[1:]}")(path).groupby("host")["sample"].mean()


def beside_reading() -> str:
    """A fit for each label, beside the least that pandas could do with the same file."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for kind, name in FILES.items():
            path = _saved(latencies(2 * 10**6, 10**4), folder, kind)
            ours = partial(tables.fit, "gamma", path, groups="host")
            fits = ours().to_pandas().set_index("host").sort_index()
            np.testing.assert_allclose(fits.alpha * fits.beta**-1, _group_means(path), 1e-9)
            mine, peer = best_times({"ours": ours, "theirs": partial(_group_means, path)}).values()
            rows.append([name, figure(mine), figure(peer), ratio(mine / peer)])
    return table(["file", "probserve's fits, ms", "pandas' means, ms", "time taken"], rows)


def growth() -> str:
    """Of a fit to every column of a file, for each label."""
    rows, random = [], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for kind, name in FILES.items():
            calls = {}
            for length, width in ((2000, 100), (2000, 1000), (20_000, 100)):
                frame = pd.DataFrame(random.gamma(2, size=(length, width))).add_prefix("c")
                path = _saved(frame.assign(host=latencies(length, 100).host), folder, kind)
                calls[path.name] = partial(
                    tables.fit, "gamma", path, sample=[*frame.columns], groups="host"
                )
            small, *large = best_times(calls).values()
            rows.append([name, figure(small), *(ratio(each / small) for each in large)])
    return table(["file", "2,000 rows of 100 columns, ms", "1,000 columns", "20,000 rows"], rows)
