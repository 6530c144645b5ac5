"""How time and a worker's memory grow with the partitions of a Dask frame."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import dask.dataframe as dd

from benchmarks.tables import latencies
from benchmarks.timing import figure, ratio, table
from benchmarks.wire import MIB, memory
from probserve import tables
from tests.support.clusters import running_cluster

ROWS, HOSTS, FEW, MANY, ROUNDS = 500_000, 1000, 8, 80, 3
Job = Callable[[Any], Any]


def _cost(job: Job, files: list[Path]) -> tuple[float, float]:
    """Seconds, and the larger peak of two new workers, in MiB."""
    with running_cluster() as client:
        seconds = []
        for _ in range(ROUNDS):
            start = perf_counter()
            job(dd.read_parquet(files)).compute()
            seconds.append(perf_counter() - start)
        peaks = [memory(pid, "VmHWM") for pid in client.run(os.getpid).values()]
        return min(seconds), max(peaks) / MIB


def growth() -> str:
    fits = tables.fit("gamma", latencies(ROWS, HOSTS), groups="host")
    jobs: dict[str, Job] = {
        "`sf` by label": lambda rows: tables.sf("gamma", rows, parameters=fits).probability.min(),
        "`loglik` by label": lambda rows: tables.loglik("gamma", rows, parameters=fits),
        "one `fit`": lambda rows: tables.fit("gamma", rows),
        "`fit` by label": lambda rows: tables.fit("gamma", rows, groups="host"),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.parquet") for number in range(MANY)]
        for seed, file in enumerate(files):
            latencies(ROWS, HOSTS, seed).to_parquet(file)
        for name, job in jobs.items():
            (short, small), (long, large) = (_cost(job, files[:count]) for count in (FEW, MANY))
            rows.append(
                [
                    name,
                    figure(short),
                    figure(long),
                    ratio(long / short),
                    *map(figure, (small, large)),
                ]
            )
    head = [
        f"{FEW} partitions, s",
        f"{MANY}, s",
        "growth",
        f"{FEW} partitions, MiB",
        f"{MANY}, MiB",
    ]
    return table(["gamma", *head], rows)
