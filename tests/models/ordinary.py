"""Everyday models. Each function gives a text, data drawn from it, and the true parameters."""

import numpy as np
from scipy import stats
from scipy.special import expit

ORDINARY = {}


def ordinary(function):
    ORDINARY[function.__name__] = function
    return function


@ordinary
def line(rng, unit):
    x = rng.uniform(1, 5, 80) / unit
    y = unit * (1000 + 2 * x * unit + rng.normal(size=80))
    text = "parameter a; parameter b; parameter s > 0; y ~ normal(a + b * x, s)"
    return text, {"x": x, "y": y}, {"a": 1000 * unit, "b": 2 * unit**2, "s": unit}


@ordinary
def years_squared(rng, unit):
    year = rng.integers(1990, 2020, 300) * 1.0
    design = np.column_stack([year**0, year * unit, year**2])
    b = np.array([1 + 0.002 * 2005**2, -0.004 * 2005 / unit, 0.002])
    return (
        "parameter b[3]; y ~ poisson(exp(X @ b))",
        {"X": design, "y": rng.poisson(np.exp(design @ b))},
        {"b": b},
    )


@ordinary
def logistic(rng, unit):
    x, t = rng.normal(size=300) * unit, 1.7e9 + 1e5 * rng.normal(size=300)
    y = rng.random(300) < expit(x / unit + (t - 1.7e9) / 1e5)
    text = "parameter b[3]; y ~ binomial(sigmoid(b[0] + b[1] * x + b[2] * t))"
    return text, {"x": x, "t": t, "y": y}, {"b": [-1.7e4, 1 / unit, 1e-5]}


@ordinary
def zero_inflated_counts(rng, unit):
    x, years = rng.normal(size=600), rng.uniform(0.5, 2, 600)
    y = rng.negative_binomial(2, 2 / (2 + years * np.exp(2 + 0.4 * x))) * (rng.logistic(-1 + x) < 0)
    text = """parameter b[2]; parameter g[2]; parameter alpha > 0
    mean = years * exp(b[0] + b[1] * x)
    y ~ zero_inflated(sigmoid(g[0] + g[1] * x), generalized_negative_binomial(mean, alpha))"""
    truth = {"b": [2 - np.log(unit), 0.4 / unit], "g": [-1, 1 / unit], "alpha": 0.5}
    return text, {"x": x * unit, "y": y, "years": years * unit}, truth


@ordinary
def rainfall(rng, unit):
    x = rng.normal(size=300)
    y = rng.gamma(2, unit * np.exp(0.5 * x) / 2) * (rng.random(300) > 0.6)
    text = """parameter 0 < p < 1; parameter k > 0; parameter a; parameter b
    y ~ hurdle(p, gamma(k, k / exp(a + b * x)))"""
    return text, {"x": x, "y": y}, {"p": 0.6, "k": 2, "a": np.log(unit), "b": 0.5}


@ordinary
def lifetimes(rng, unit):
    age = rng.uniform(40, 80, 200)
    life, end = 400 * unit * np.exp(-0.02 * (age - 60)) * rng.weibull(3, 200), 450 * unit
    text = "parameter a; parameter b; parameter k > 0; t ~ weibull(k, exp(a + b * age), observed=d)"
    truth = {"a": np.log(400 * unit) + 1.2, "b": -0.02, "k": 3}
    return text, {"age": age, "t": np.minimum(life, end), "d": life < end}, truth


@ordinary
def tobit(rng, unit):
    x = rng.normal(size=200)
    y = unit * (1 + 2 * x + rng.normal(size=200))
    data = {"x": x, "low": np.where(y > 0, y, np.nan), "high": np.maximum(y, 0)}
    text = "parameter b[2]; parameter s > 0; low ~ normal(b[0] + b[1] * x, s, sample_upper=high)"
    return text, data, {"b": [unit, 2 * unit], "s": unit}


@ordinary
def dose_response(rng, unit):
    dose = np.r_[0, np.logspace(-2, 2, 9)].repeat(4) * unit
    y = 100 + (10 - 100) / (1 + (dose / unit / 2) ** 1.5) + 3 * rng.normal(size=40)
    text = """parameter bottom; parameter top; parameter ec50 > 0; parameter hill > 0
    parameter s > 0
    y ~ normal(top + (bottom - top) / (1 + (dose / ec50) ** hill), s)"""
    return (
        text,
        {"dose": dose, "y": y},
        {"bottom": 10, "top": 100, "ec50": 2 * unit, "hill": 1.5, "s": 3},
    )


@ordinary
def log_dose_with_controls(rng, unit):
    _, data, _ = dose_response(rng, unit)
    text = """parameter bottom; parameter top; parameter middle; parameter hill; parameter s > 0
    y ~ normal(top + (bottom - top) / (1 + exp(hill * (log(dose) - middle))), s)"""
    return text, data, {"bottom": 10, "top": 100, "middle": np.log(2 * unit), "hill": 1.5, "s": 3}


@ordinary
def curve_with_no_slope_at_zero(rng, unit):
    text, data, truth = dose_response(rng, unit)
    text = text.replace("ec50 > 0", "ec50").replace("hill > 0", "hill")
    return text, {name: each[4:] for name, each in data.items()}, truth


@ordinary
def fish_lengths(rng, unit):
    age = np.linspace(0, 20, 50)
    y = 80 * -np.expm1(-0.2 * (age + 1)) + 2 * rng.normal(size=50)
    text = """parameter top; parameter k; parameter born; parameter s > 0
    y ~ normal(top * (1 - exp(-k * (age - born))), s)"""
    return (
        text,
        {"age": age, "y": y * unit},
        {"top": 80 * unit, "k": 0.2, "born": -1, "s": 2 * unit},
    )


@ordinary
def peak(rng, unit):
    x = np.linspace(0, 20, 50)
    y = 3 + 20 * np.exp(-(((x - 12) / 2.5) ** 2)) + rng.normal(size=50)
    text = """parameter a; parameter at; parameter width > 0; parameter c; parameter s > 0
    y ~ normal(c + a * exp(-((x - at) / width) ** 2), s)"""
    truth = {"a": 20, "at": 12 * unit, "width": 2.5 * unit, "c": 3, "s": 1}
    return text, {"x": x * unit, "y": y}, truth


@ordinary
def growth(rng, unit):
    t = np.linspace(0, 30, 40)
    y = unit * (500 * expit(0.4 * (t - 14)) + 10 * rng.normal(size=40))
    text = """parameter top; parameter rate; parameter middle; parameter s > 0
    y ~ normal(top * sigmoid(rate * (t - middle)), s)"""
    return text, {"t": t, "y": y}, {"top": 500 * unit, "rate": 0.4, "middle": 14, "s": 10 * unit}


@ordinary
def decay(rng, unit):
    t = np.linspace(0, 10, 50) * unit
    y = 5 + 80 * np.exp(-0.5 * t / unit) + rng.normal(size=50)
    text = (
        "parameter a; parameter k; parameter c; parameter s > 0; y ~ normal(c + a * exp(-k * t), s)"
    )
    return text, {"t": t, "y": y}, {"a": 80, "k": 0.5 / unit, "c": 5, "s": 1}


@ordinary
def enzyme(rng, unit):
    x = np.logspace(-1, 1.3, 12).repeat(2) * unit
    y = 200 * x / (2 * unit + x) + 8 * rng.normal(size=24)
    text = "parameter v > 0; parameter k > 0; parameter s > 0; y ~ normal(v * x / (k + x), s)"
    return text, {"x": x, "y": y}, {"v": 200, "k": 2 * unit, "s": 8}


@ordinary
def two_normals(rng, unit):
    x = unit * np.where(rng.random(300) < 0.35, 54, 80) + unit * 6 * rng.normal(size=300)
    text = """parameter 0 < w < 1; parameter mu[2]; parameter s[2] > 0
    x ~ mixture(w, normal(mu[0], s[0]), normal(mu[1], s[1]))"""
    return text, {"x": x}, {"w": 0.35, "mu": [54 * unit, 80 * unit], "s": [6 * unit] * 2}


@ordinary
def three_normals(rng, unit):
    x = unit * (rng.choice([-4, 1, 7], 600, p=[0.3, 0.5, 0.2]) + rng.normal(size=600))
    text = """parameter 0 < w[2] < 1; parameter mu[3]; parameter s[3] > 0
    x ~ mixture(w[0], normal(mu[0], s[0]),
                mixture(w[1], normal(mu[1], s[1]), normal(mu[2], s[2])))"""
    return text, {"x": x}, {"w": [0.3, 5 / 7], "mu": np.array([-4, 1, 7]) * unit, "s": [unit] * 3}


@ordinary
def two_poissons(rng, unit):
    y = rng.poisson(np.where(rng.random(400) < 0.7, 2, 11) * max(unit, 1))
    text = "parameter 0 < w < 1; parameter m[2] > 0; y ~ mixture(w, poisson(m[0]), poisson(m[1]))"
    return text, {"y": y}, {"w": 0.7, "m": np.array([2, 11]) * max(unit, 1)}


@ordinary
def outliers(rng, unit):
    x = unit * (3 + rng.normal(size=400) * np.where(rng.random(400) < 0.85, 1, 8))
    text = """parameter 0 < w < 1; parameter mu; parameter s[2] > 0
    x ~ mixture(w, normal(mu, s[0]), normal(mu, s[1]))"""
    return text, {"x": x}, {"w": 0.85, "mu": 3 * unit, "s": [unit, 8 * unit]}


@ordinary
def two_lines(rng, unit):
    x = rng.uniform(0, 10, 300)
    y = unit * (np.where(rng.random(300) < 0.5, 1 + 2 * x, 12 - x) + rng.normal(size=300))
    text = """parameter 0 < w < 1; parameter a[2]; parameter b[2]; parameter s > 0
    y ~ mixture(w, normal(a[0] + b[0] * x, s), normal(a[1] + b[1] * x, s))"""
    return (
        text,
        {"x": x, "y": y},
        {"w": 0.5, "a": [unit, 12 * unit], "b": [2 * unit, -unit], "s": unit},
    )


@ordinary
def bathtub(rng, unit):
    t = unit * np.where(rng.random(500) < 0.25, rng.exponential(5, 500), 100 * rng.weibull(5, 500))
    text = """parameter 0 < w < 1; parameter lam > 0; parameter k > 0; parameter scale > 0
    t ~ mixture(w, exponential(lam), weibull(k, scale), observed=d)"""
    truth = {"w": 0.25, "lam": 0.2 / unit, "k": 5, "scale": 100 * unit}
    return text, {"t": np.minimum(t, 110 * unit), "d": t < 110 * unit}, truth


@ordinary
def floods(rng, unit):
    t = np.arange(1940, 2020)
    x = unit * stats.genextreme.rvs(-0.1, 300 + (t - 1980), 40, random_state=rng)
    text = """parameter a; parameter b; parameter s > 0; parameter xi
    x ~ generalized_extreme_value(a + b * t, s, xi)"""
    return text, {"t": t, "x": x}, {"a": -1680 * unit, "b": unit, "s": 40 * unit, "xi": 0.1}


@ordinary
def robust_line(rng, unit):
    x = rng.normal(size=300)
    text = (
        "parameter b[2]; parameter s > 0; parameter df > 0; y ~ student_t(df, b[0] + b[1] * x, s)"
    )
    y = unit * (50 + 3 * x + rng.standard_t(3, 300))
    return text, {"x": x, "y": y}, {"b": [50 * unit, 3 * unit], "s": unit, "df": 3}


@ordinary
def shares(rng, unit):
    mean = expit(-0.5 + (x := rng.normal(size=200)))
    text = """parameter b[2]; parameter phi > 0; m = sigmoid(b[0] + b[1] * x)
    y ~ beta(m * phi, (1 - m) * phi)"""
    return (
        text,
        {"x": x * unit, "y": rng.beta(30 * mean, 30 - 30 * mean)},
        {"b": [-0.5, 1 / unit], "phi": 30},
    )


@ordinary
def identity_link(rng, unit):
    x = rng.uniform(0, 10, 200)
    text = "parameter a; parameter b; y ~ poisson(a + b * x)"
    return text, {"x": x * unit, "y": rng.poisson(5 + 2 * x)}, {"a": 5, "b": 2 / unit}


@ordinary
def changing_spread(rng, unit):
    x = rng.uniform(0, 3, 300)
    y = unit * (20 + x + np.exp(0.5 * x) * rng.normal(size=300))
    text = "parameter b[2]; parameter c[2]; y ~ normal(b[0] + b[1] * x, exp(c[0] + c[1] * x))"
    return text, {"x": x, "y": y}, {"b": [20 * unit, unit], "c": [np.log(unit), 0.5]}


@ordinary
def many_sites(rng, unit):
    site, u = rng.integers(100, size=2000), rng.normal(0, 0.5, 100)
    x = rng.normal(size=2000)
    text = """parameter a; parameter b; parameter u[100]; u ~ normal(0, 0.5)
    y ~ poisson(exp(a + b * x + u[site]))"""
    y = rng.poisson(np.exp(1 + 0.3 * x + u[site]))
    return text, {"site": site, "x": x * unit, "y": y}, {"a": 1, "b": 0.3 / unit, "u": u}
