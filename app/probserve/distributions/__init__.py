"""One module for each distribution: its entry, its SciPy formula and its estimator."""

from probserve.distributions.beta import BETA
from probserve.distributions.binomial import BINOMIAL
from probserve.distributions.dirichlet import DIRICHLET
from probserve.distributions.exponential import EXPONENTIAL
from probserve.distributions.gamma import GAMMA
from probserve.distributions.generalized_extreme_value import GENERALIZED_EXTREME_VALUE
from probserve.distributions.generalized_negative_binomial import GENERALIZED_NEGATIVE_BINOMIAL
from probserve.distributions.generalized_pareto import GENERALIZED_PARETO
from probserve.distributions.lognormal import LOGNORMAL
from probserve.distributions.negative_binomial import NEGATIVE_BINOMIAL
from probserve.distributions.normal import NORMAL
from probserve.distributions.poisson import POISSON
from probserve.distributions.student_t import STUDENT_T
from probserve.distributions.uniform import UNIFORM
from probserve.distributions.weibull import WEIBULL

_ALL = (
    UNIFORM,
    NORMAL,
    GAMMA,
    EXPONENTIAL,
    POISSON,
    NEGATIVE_BINOMIAL,
    GENERALIZED_NEGATIVE_BINOMIAL,
    DIRICHLET,
    LOGNORMAL,
    WEIBULL,
    BETA,
    BINOMIAL,
    STUDENT_T,
    GENERALIZED_PARETO,
    GENERALIZED_EXTREME_VALUE,
)
DISTRIBUTIONS = {each.name: each for each in _ALL}
