"""Probability densities and their gradients, on NumPy arrays or over HTTP.

The names listed here and `probserve.server.create_app` are public. All else may change.
"""

from probserve.engine.library import elementwise, elementwise_grad, fit, loglik, pdf, pdf_grad
from probserve.errors import DeviceUnavailable, Error, InvalidInput, TooLarge

__all__ = [
    "DeviceUnavailable",
    "Error",
    "InvalidInput",
    "TooLarge",
    "elementwise",
    "elementwise_grad",
    "fit",
    "loglik",
    "pdf",
    "pdf_grad",
]
