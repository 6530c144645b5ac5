"""The speeds that the project aims for, beside what the other tables measure in the same run."""

from benchmarks import client, densities, serving, stress
from benchmarks.timing import MEASURED, ratio, table

# What is measured, the tables' names for it, and the target for the worst of them.
LEADS = [
    ("JSON round trip of 10⁶ samples, against plain FastAPI", ["large JSON"], 35),
    ("binary round trip, against SciPy in process", ["binary"], 4),
    (
        "uniform, normal and exponential, against the best peer",
        ["simple, float64", "simple, float32"],
        0.9,
    ),
    ("gamma and Dirichlet, likewise, in float64", ["shapes, float64"], 4),
    ("the count distributions, in float64", ["counts, float64"], 15),
    (
        "gamma, Dirichlet and the count distributions, in float32",
        ["shapes, float32", "counts, float32"],
        1.5,
    ),
    ("the same five with gradients, in float64", ["gradients"], 4),
]


def summary() -> str:
    for measure in (serving.large_json, serving.small_json, serving.binary, client.overhead):
        measure()
    for measure in (densities.values, densities.gradients, stress.probes):
        measure()
    health, [share], [cost] = (
        MEASURED[each] for each in ("health, JSON", "small JSON", "Client, 10")
    )
    rows = [
        (
            "`/healthz` p99 during the largest JSON requests",
            "under 50 ms",
            f"{max(health):.1f} ms",
            max(health) < 50,
        ),
        (
            "16-sample requests a second, as a share of a bare ASGI app's",
            "20%",
            f"{share:.1%}",
            share >= 0.2,
        ),
        (
            "`Client`'s time for 10 samples, over `http.client`'s",
            "at most 3x",
            ratio(cost),
            cost <= 3,
        ),
    ]
    for what, names, target in LEADS:
        leads = [lead for name in names for lead in MEASURED[name]]
        rows.append(
            (
                what,
                f"{target}x",
                f"{ratio(min(leads))} to {ratio(max(leads))}",
                min(leads) >= target,
            )
        )
    return table(
        ["measure", "target", "measured", "met"],
        [[*cells, "yes" if is_met else "**no**"] for *cells, is_met in rows],
    )
