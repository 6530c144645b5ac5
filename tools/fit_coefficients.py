"""Fit the approximations in kernels/math and print their coefficients, lowest power first."""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 160
NODES = 200


def atanh_tail(first_power: int) -> Callable:
    """The series of atanh(s) from s**first_power on, over that power, as a function of s**2."""
    return lambda w: mp.fsum(w**j / (first_power + 2 * j) for j in range(60))


def exp_tail(r: mp.mpf) -> mp.mpf:
    return mp.fsum(r**j / mp.factorial(j + 2) for j in range(60))


def stirling_error_times_z(t: mp.mpf) -> mp.mpf:
    z = 1 / t
    return z * (mp.loggamma(z + 1) - (z + 0.5) * mp.log(z) + z - mp.log(2 * mp.pi) / 2)


def digamma_tail(t: mp.mpf) -> mp.mpf:
    return (-mp.log(t) - mp.digamma(1 / t) - t / 2) / t**2


def normal_tail_factor(z: mp.mpf) -> mp.mpf:
    return mp.ncdf(-z) * mp.exp(z * z / 2)


def normal_deviate_over_w(s: mp.mpf) -> mp.mpf:
    """The z with exp(-w) in the two tails together, over w = (s + 3/4)**2 - ln 2."""
    w = (s + 0.75) ** 2 - mp.log(2)
    return mp.sqrt(2) * mp.erfinv(-mp.expm1(-w)) / w


def fit(
    function: Callable, low: mp.mpf, high: mp.mpf, above: int, below: int
) -> tuple[list[mp.mpf], list[mp.mpf], mp.mpf]:
    """Least relative squares at Chebyshev nodes, reweighted until the denominator settles."""
    cosines = (mp.cospi((i + mp.mpf(0.5)) / NODES) for i in range(NODES))
    nodes = (
        low + (4 * (1 + c) / (1 - c) if mp.isinf(high) else (high - low) * (1 + c) / 2)
        for c in cosines
    )
    points = [(t, function(t)) for t in nodes]
    denominator = [mp.mpf(1)]
    for _ in range(6 if below else 1):
        rows, sides = [], []
        for t, y in points:
            weight = 1 / (y * mp.polyval(denominator[::-1], t))
            rows.append(
                [weight * t**j for j in range(above + 1)]
                + [-weight * y * t**j for j in range(1, below + 1)]
            )
            sides.append(weight * y)
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(sides)))
        numerator, denominator = solution[: above + 1], [mp.mpf(1), *solution[above + 1 :]]
    error = max(
        abs(mp.polyval(numerator[::-1], t) / mp.polyval(denominator[::-1], t) / y - 1)
        for t, y in points
    )
    return numerator, denominator, error


ATANH_END = (3 - 2 * mp.sqrt(2)) ** 2
EXP_END = mp.log(2) / 2
# name: function, interval, then the degrees above and below the line for float and for double
FITS = {
    "log_tail": (lambda w: 2 * atanh_tail(3)(w), 0, ATANH_END, (2, 0), (6, 0)),
    "atanh_far_tail": (atanh_tail(5), 0, ATANH_END, (2, 0), (7, 0)),
    "exp_tail": (exp_tail, -EXP_END, EXP_END, (5, 0), (10, 0)),
    "exp_curvature": (exp_tail, -1.25, 1.25, (7, 0), (14, 0)),
    "stirling_error": (stirling_error_times_z, 0, 1, (2, 3), (7, 8)),
    "digamma_tail": (digamma_tail, 0, 1, (3, 4), (7, 8)),
    "small_log_factorial": (lambda k: mp.loggamma(1 + k) / (k * (k - 1)), 0, 2, None, (7, 7)),
    "normal_tail_factor": (normal_tail_factor, 0, mp.inf, None, (10, 11)),
    "normal_deviate": (normal_deviate_over_w, 0.08, 6, None, (9, 9)),
}

if __name__ == "__main__":
    for name, (function, low, high, *degrees) in FITS.items():
        for precision, digits, degree in zip(("float", "double"), (9, 17), degrees, strict=True):
            if degree is None:
                continue
            numerator, denominator, error = fit(function, low, high, *degree)
            print(f"{name}, {precision}: relative error {mp.nstr(error, 2)}")
            for coefficients in (numerator, denominator):
                if len(coefficients) > 1:
                    print("   ", ", ".join(f"{float(c):.{digits}g}" for c in coefficients))
