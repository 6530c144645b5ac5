"""The Weibull distribution, by shape and scale."""

from dataclasses import replace

import numpy as np

from probserve.distributions.common.distribution import (
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Fixed, Start
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.special import (
    log_hazard,
    over,
)
from probserve.fields import POSITIVE
from probserve.tensors import Array


def _textbook(x: Array, shape: Array, scale: Array) -> Terms:
    ratio = x / scale + 0.0
    hazard, log_ratio = ratio**shape, np.log(x) - np.log(scale)
    value = np.log(shape / scale) + np.where(shape == 1, 0, (shape - 1) * log_ratio) - hazard
    by_x = over(shape - 1, x) - shape / scale * ratio ** (shape - 1)
    by_shape = 1 / shape + np.where(x == 0, log_ratio, log_ratio * (1 - hazard))
    return Terms(x >= 0, value, (by_x, by_shape, shape / scale * (hazard - 1)))


_TAILS = TextbookTails(
    ends=lambda *_: (0, np.inf),
    both=lambda x, shape, scale: (
        -np.expm1(-((x / scale) ** shape)),
        np.exp(-((x / scale) ** shape)),
    ),
    by_density=lambda x, shape, scale: (1, x * np.log(x / scale) / shape, -x / scale),
    inverse=lambda tail, log_tail, is_upper, shape, scale: (
        scale * np.exp(log_hazard(tail, log_tail, is_upper) / shape)
    ),
    log_of=lambda x, is_upper, shape, scale: np.where(
        is_upper, -((x / scale) ** shape), shape * (np.log(x) - np.log(scale))
    ),
)


def _estimate(data: Sample, fixed: Fixed) -> Start:
    """The shape from the spread of the logarithms, and the scale that is best for that shape."""
    logs = data.map(lambda part: replace(part, sample=np.log(part.sample)))
    top = logs.greatest(lambda part: part.sample)
    centre = np.log(fixed["scale"]) if "scale" in fixed else logs.mean
    spread = np.sqrt(logs.average(lambda part: (part.sample - centre[:, None]) ** 2))
    # The second bound keeps an outlier's hazard moderate.
    shape = fixed.get("shape", np.pi / np.sqrt(6) / np.maximum(spread, (top - centre) / 8))
    hazard = logs.average(lambda part: np.exp(shape[:, None] * (part.sample - top[:, None])))
    scale = np.where(np.isfinite(spread), np.exp(top + np.log(hazard) / shape), np.nan)
    return Start({"shape": shape, "scale": scale})


WEIBULL = Distribution(
    "weibull",
    sample("x >= 0", 0.5, 1, 3),
    (
        parameter("shape", "The shape. Above 1, the hazard rises with age.", POSITIVE, 2.5),
        parameter("scale", "The scale: 63.2% of values are below it.", POSITIVE, 2),
    ),
    _textbook,
    _estimate,
    _TAILS,
    poles=(0,),
    foreign_names={
        **dict.fromkeys(("c", "k", "a", "concentration"), "shape is the shape"),
        "loc": "there is no shift: subtract loc from the sample",
        "rate": "scale is 1/rate",
    },
)
