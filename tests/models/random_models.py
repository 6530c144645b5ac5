"""Seeded random models. Each comes as text, and as a function written on an array library."""

import numpy as np

ROWS, SITES = 37, 4
DECLARED = "parameter a; parameter b[3]; parameter u[4]; parameter s > 0; parameter 0 < w < 1\n"


class RandomModel:
    """`xp` is NumPy or JAX's, and `special` its special functions. A part is (text, function)."""

    def __init__(self, seed, xp, special):
        self.rng, self.xp, self.special = np.random.default_rng(seed), xp, special
        rng = self.rng
        self.data = {
            "x": rng.normal(size=ROWS),
            "X": rng.normal(size=(ROWS, 3)),
            "site": rng.integers(SITES, size=ROWS),
            "size": rng.gamma(3, 0.5, ROWS),
            "count": rng.poisson(1.5, ROWS) * 1.0,
            "share": rng.uniform(0.05, 0.95, ROWS),
            "seen": rng.integers(2, size=ROWS) * 1.0,
        }
        self.parameters = {
            "a": rng.normal(0, 0.5, ()),
            "b": rng.normal(0, 0.5, 3),
            "u": rng.normal(0, 0.5, SITES),
            "s": rng.uniform(0.5, 2, ()),
            "w": rng.uniform(0.2, 0.8, ()),
        }
        every = (
            "a + s * w + sum(b) + sum(u)",
            lambda v: v["a"] + v["s"] * v["w"] + v["b"].sum() + v["u"].sum(),
        )
        parts = [self.statement() for _ in range(rng.integers(1, 4))]
        parts.append((f"1 ~ normal({every[0]}, 3)", lambda v: self.normal(1, every[1](v), 3)))
        self.text = DECLARED + "\n".join(text for text, _ in parts)
        self.loglik = lambda at: sum(xp.sum(f(self.data | at)) for _, f in parts)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def real(self, depth=3):
        xp = self.xp
        if not depth:
            return self.pick(
                [
                    *((name, lambda v, name=name: v[name]) for name in ("a", "s", "w", "x")),
                    ("b[1]", lambda v: v["b"][1]),
                    ("(X @ b)", lambda v: v["X"] @ v["b"]),
                    ("(X @ (b * s))", lambda v: v["X"] @ (v["b"] * v["s"])),
                    ("u[site]", lambda v: v["u"][v["site"]]),
                    (
                        "(a * u - sum(u) / 4)[site]",
                        lambda v: (v["a"] * v["u"] - v["u"].sum() / 4)[v["site"]],
                    ),
                    ("tanh(u)[2]", lambda v: xp.tanh(v["u"])[2]),
                    ("0.7", lambda v: 0.7),
                ]
            )
        (s, f), (t, g) = self.real(depth - 1), self.real(self.rng.integers(depth))
        form, function = self.pick(
            [
                ("({} + {})", lambda a, b: a + b),
                ("({} - {})", lambda a, b: a - b),
                ("tanh({} * {})", lambda a, b: xp.tanh(a * b)),
                ("({} / (2 + cos({})))", lambda a, b: a / (2 + xp.cos(b))),
                ("(-sin({}))", lambda a, b: -xp.sin(a)),
                ("softplus({})", lambda a, b: xp.logaddexp(a, 0)),
                ("sigmoid({}) ** sigmoid({})", lambda a, b: self.sigmoid(a) ** self.sigmoid(b)),
                ("log(1 - sigmoid({}))", lambda a, b: -xp.logaddexp(a, 0)),
                ("log1p(exp({}))", lambda a, b: xp.logaddexp(a, 0)),
                ("log(exp({}) + 2 * exp({}))", lambda a, b: xp.log(xp.exp(a) + 2 * xp.exp(b))),
                ("(1 / (1 + exp({})))", lambda a, b: self.sigmoid(-a)),
                ("expm1(sin({}))", lambda a, b: xp.expm1(xp.sin(a))),
                ("sqrt(1 + ({}) ** 2)", lambda a, b: xp.sqrt(1 + a**2)),
                ("log1p(hypot({}, 0.5))", lambda a, b: xp.log1p(xp.hypot(a, 0.5))),
                ("where(x > 0.2, {}, {})", lambda a, b: xp.where(self.data["x"] > 0.2, a, b)),
                ("maximum({}, x / 3)", lambda a, b: xp.maximum(a, self.data["x"] / 3)),
                ("abs({} + x / 7)", lambda a, b: xp.abs(a + self.data["x"] / 7)),
                ("(({} + x) % 1.3)", lambda a, b: (a + self.data["x"]) % 1.3),
                ("({} - sum(x * {}) / len(x))", lambda a, b: a - xp.sum(self.data["x"] * b) / ROWS),
            ]
        )
        return form.format(s, t), lambda v: function(f(v), g(v))

    def sigmoid(self, x):
        return 1 / (1 + self.xp.exp(-x))

    def through(self, *options):
        (text, f), (form, function) = self.real(self.rng.integers(4)), self.pick(options)
        return form.format(text), lambda v: function(f(v), v)

    def positive(self):
        return self.through(
            ("exp(({}) / 2)", lambda x, v: self.xp.exp(x / 2)),
            (
                "s * size / exp(tanh({}))",
                lambda x, v: v["s"] * v["size"] / self.xp.exp(self.xp.tanh(x)),
            ),
            ("0.3 + softplus({})", lambda x, v: 0.3 + self.xp.logaddexp(x, 0)),
        )

    def chance(self):
        return self.through(
            ("sigmoid({})", lambda x, v: self.sigmoid(x)),
            ("w * sigmoid({})", lambda x, v: v["w"] * self.sigmoid(x)),
            ("exp(-softplus({}))", lambda x, v: self.sigmoid(-x)),
            ("w + 0 * ({})", lambda x, v: v["w"] + 0 * x),
        )

    def normal(self, x, mu, sigma):
        return -(((x - mu) / sigma) ** 2) / 2 - self.xp.log(sigma * np.sqrt(2 * np.pi))

    def law(self, kind, depth=2):
        """Its function takes the sample and the values."""
        log, gammaln = self.xp.log, self.special.gammaln
        if depth and self.rng.random() < 0.3:
            (t, w), (s, f), (r, g) = self.chance(), *(self.law(kind, depth - 1) for _ in "ab")
            return f"mixture({t}, {s}, {r})", lambda x, v: self.xp.logaddexp(
                log(w(v)) + f(x, v), log(1 - w(v)) + g(x, v)
            )

        def negative_binomial(x, k, p):
            return gammaln(x + k) - gammaln(k) - gammaln(x + 1) + k * log(p) + x * log(1 - p)

        def student(x, df, mu, sigma):
            peak = gammaln((df + 1) / 2) - gammaln(df / 2) - log(df * np.pi * sigma**2) / 2
            return peak - (df + 1) / 2 * self.xp.log1p(((x - mu) / sigma) ** 2 / df)

        real, positive, chance = self.real, self.positive, self.chance
        form, makers, density = self.pick(
            {
                "x": [
                    ("normal({}, {})", (real, positive), self.normal),
                    ("student_t({0}, sigma={2}, mu={1})", (positive, real, positive), student),
                ],
                "size": [
                    (
                        "gamma({}, {})",
                        (positive, positive),
                        lambda x, a, b: a * log(b * x) - log(x) - b * x - gammaln(a),
                    ),
                    ("exponential({})", (positive,), lambda x, lam: log(lam) - lam * x),
                    (
                        "weibull(2 * {}, {})",
                        (chance, positive),
                        lambda x, k, c: log(2 * k / x) + 2 * k * log(x / c) - (x / c) ** (2 * k),
                    ),
                    (
                        "lognormal({}, {})",
                        (real, positive),
                        lambda x, mu, sigma: self.normal(log(x), mu, sigma) - log(x),
                    ),
                    ("uniform(-{}, 20)", (chance,), lambda x, low: 0 * x - log(20 + low)),
                    (
                        "generalized_pareto(0, {}, {})",
                        (positive, chance),
                        lambda x, c, xi: -log(c) - (1 + 1 / xi) * log(1 + xi * x / c),
                    ),
                    (
                        "generalized_extreme_value(0, {}, {})",
                        (positive, chance),
                        lambda x, c, xi: (
                            -log(c)
                            - (1 + 1 / xi) * log(1 + xi * x / c)
                            - (1 + xi * x / c) ** (-1 / xi)
                        ),
                    ),
                ],
                "share": [
                    (
                        "beta({}, {})",
                        (positive, positive),
                        lambda x, a, b: (
                            (a - 1) * log(x)
                            + (b - 1) * log(1 - x)
                            + gammaln(a + b)
                            - gammaln(a)
                            - gammaln(b)
                        ),
                    ),
                ],
                "count": [
                    (
                        "poisson({}, exposure={})",
                        (positive, positive),
                        lambda x, lam, t: x * log(lam * t) - lam * t - gammaln(x + 1),
                    ),
                    ("negative_binomial({}, {})", (positive, chance), negative_binomial),
                    (
                        "generalized_negative_binomial({}, {})",
                        (positive, positive),
                        lambda x, mu, a: negative_binomial(x, 1 / a, 1 / (1 + mu * a)),
                    ),
                    (
                        "binomial({}, trials=12)",
                        (chance,),
                        lambda x, p: (
                            gammaln(13.0)
                            - gammaln(x + 1)
                            - gammaln(13 - x)
                            + x * log(p)
                            + (12 - x) * log(1 - p)
                        ),
                    ),
                ],
            }[kind]
        )
        texts, functions = zip(*(make() for make in makers), strict=True)
        return form.format(*texts), lambda x, v: density(x, *(f(v) for f in functions))

    def statement(self):
        xp, kind = (
            self.xp,
            self.pick(["x", "size", "size", "share", "count", "count", "zeros", "part"]),
        )
        if kind == "part":
            (s, f), (t, g) = self.real(), self.positive()

            def tail(x, v):
                return self.special.log_ndtr((f(v) - x) / g(v))

            return (
                f"x ~ normal({s}, {t}, observed=seen, truncated_below=-5)",
                lambda v: (
                    xp.where(v["seen"], self.normal(v["x"], f(v), g(v)), tail(v["x"], v))
                    - tail(-5, v)
                ),
            )
        if kind == "zeros":
            name, (s, p), (t, f) = (
                self.pick(["hurdle", "zero_inflated"]),
                self.chance(),
                self.law("count", 1),
            )

            def logs(v):
                y, zero = v["count"], xp.exp(f(0 * v["count"], v))
                if name == "hurdle":
                    return xp.where(y == 0, xp.log(p(v)), xp.log((1 - p(v)) / (1 - zero)) + f(y, v))
                return xp.where(
                    y == 0, xp.log(p(v) + (1 - p(v)) * zero), xp.log(1 - p(v)) + f(y, v)
                )

            return f"count ~ {name}({s}, {t})", logs
        text, f = self.law(kind)
        if self.rng.random() < 0.3:
            return f"{kind} ~ {text[:-1]}, weights=count)", lambda v: v["count"] * f(v[kind], v)
        return f"{kind} ~ {text}", lambda v: f(v[kind], v)
