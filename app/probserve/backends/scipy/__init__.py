"""The textbook formulas on NumPy and SciPy: the fallback, and an independent check."""

from probserve.backends.scipy.backend import ScipyBackend

__all__ = ["ScipyBackend"]
