"""One module for each distribution: its entry, its SciPy formula and its estimator."""

from probserve.distributions.dirichlet import DIRICHLET
from probserve.distributions.exponential import EXPONENTIAL
from probserve.distributions.gamma import GAMMA
from probserve.distributions.generalized_negative_binomial import GENERALIZED_NEGATIVE_BINOMIAL
from probserve.distributions.negative_binomial import NEGATIVE_BINOMIAL
from probserve.distributions.normal import NORMAL
from probserve.distributions.poisson import POISSON
from probserve.distributions.uniform import UNIFORM

_ALL = (
    UNIFORM,
    NORMAL,
    GAMMA,
    EXPONENTIAL,
    POISSON,
    NEGATIVE_BINOMIAL,
    GENERALIZED_NEGATIVE_BINOMIAL,
    DIRICHLET,
)
DISTRIBUTIONS = {each.name: each for each in _ALL}
