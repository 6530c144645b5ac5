"""Fit a negative binomial to doctor visits, using only the service's values and gradients.

    pip install httpx statsmodels
    python examples/fit_doctor_visits.py [http://127.0.0.1:8000]

The data are the RAND Health Insurance Experiment's (Cameron and Trivedi, 2005), as shipped with
statsmodels. Stata's log-likelihood for this model is -44199.2744356343.
"""

import sys

import httpx
import numpy as np
from scipy.optimize import minimize
from statsmodels.datasets import randhie


def main(url: str = "http://127.0.0.1:8000") -> None:
    visits = randhie.load_pandas().data["mdvis"].tolist()
    service = httpx.Client(base_url=url)

    def loss(log_parameters: np.ndarray) -> tuple[float, np.ndarray]:
        mu, alpha = parameters = np.exp(log_parameters)  # keeps both positive
        reply = service.post(
            "/v1/pdf/generalized_negative_binomial/grad",
            json={
                "sample": visits,
                "mu": mu,
                "alpha": alpha,
                "is_log": True,
                "wrt": ["mu", "alpha"],
            },
        )
        result = reply.raise_for_status().json()
        slopes = [result["gradients"][name]["data"][0] for name in ("mu", "alpha")]
        return -np.sum(result["density"]["data"]), -parameters * slopes

    fit = minimize(loss, x0=np.zeros(2), jac=True, method="BFGS")
    mu, alpha = np.exp(fit.x)
    print(f"mu {mu:.9f}\nalpha {alpha:.9f}\nloglik {-fit.fun:.10f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
