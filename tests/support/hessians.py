"""Second derivatives, from mpmath and from the library."""

import functools
import itertools

import mpmath as mp
import numpy as np

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support.distributions import ENTRIES, input_names


@functools.cache
def truth(name, sample, parameters):
    """In the sample and then the parameters. By central differences, beside 0 and past p = 1."""
    density, inputs, size = ENTRIES[name].log_density, (*sample, *parameters), len(sample)
    is_discrete = DISTRIBUTIONS[name].is_discrete
    is_moderate = all(1e-40 < abs(each) < 1e40 for each in inputs[size * is_discrete :])
    with mp.workdps(250 if is_moderate else 1200):
        steps = [abs(mp.mpf(each)) / 10**50 or mp.mpf("1e-350") for each in inputs]
        centre = [mp.mpf(each) or 3 * step for each, step in zip(inputs, steps, strict=True)]
        if is_discrete:
            centre[0] = mp.mpf(*sample)

        def at(*moves):
            point = list(centre)
            for which, sign in moves:
                point[which] += sign * steps[which]
            return mp.re(density(*((point[:size], point[size:]) if name == "dirichlet" else point)))

        @functools.cache
        def entry(i, j):
            if is_discrete and i == 0:
                return 0.0
            corners = itertools.product((1, -1), repeat=2)
            difference = mp.fsum(a * b * at((i, a), (j, b)) for a, b in corners)
            return float(mp.chop(difference, mp.eps * 1e30) / (4 * steps[i] * steps[j]))

        places = range(len(inputs))
        return np.array([[entry(min(i, j), max(i, j)) for j in places] for i in places])


def hessians(name, columns, **options):
    """One for each point."""
    sample, *parameters = columns
    named = dict(zip(input_names(name)[1:], parameters, strict=True))
    return probserve.loglik(name, sample[:, None], **named, include_hessian=True, **options).hessian


def by_rows(name, columns):
    """For each point, the Hessian in the sample and the parameters, as `pdf_grad` gives it."""
    given, rows = dict(zip(input_names(name), columns, strict=True)), []
    like = np.eye(columns[0][0].size, dtype=bool)
    for along in given:
        row = probserve.pdf_grad(name, **given, is_log=True, along=along, dtype="float64")
        rows.append([])
        for key, entry in row.gradients.items():
            unlike = row.density[:, None, None] if key == along else 0
            rows[-1].append(np.where(like, entry.reshape(len(entry), 1, -1), unlike))
    return np.block(rows)


def beside_the_truth(name, columns):
    """Each point, with a Hessian from `loglik` or `pdf_grad`, and the true one."""
    results = hessians(name, columns), by_rows(name, columns)
    for of_loglik, whole, sample, *parameters in zip(*results, *columns, strict=True):
        point = tuple(np.ravel(sample).tolist()), tuple(np.hstack(parameters).tolist())
        wanted, size = truth(name, *point), np.size(sample)
        yield point, of_loglik, wanted[size:, size:]
        yield point, whole, wanted
