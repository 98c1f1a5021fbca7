# SPDX-License-Identifier: GPL-2.0
"""Prints scipy.json: what SciPy makes of seeded samples. Needs SciPy 1.12 or later."""

import json
import random

import numpy
from scipy import stats

random.seed(1)


def interval(samples):
    ends = stats.quantile_test(samples).confidence_interval(0.95)
    return None if numpy.isnan(ends.low) else [float(ends.low), float(ends.high)]


def test(n, m, width, shift):
    a = [random.randrange(width) for _ in range(n)]
    b = [random.randrange(width) + shift for _ in range(m)]
    if n * m > 400:
        method = "asymptotic"
    elif len(set(a + b)) == n + m:
        method = "exact"
    else:
        # SciPy's "exact" ignores ties; every permutation does not.
        method = stats.PermutationMethod(n_resamples=10**5)
    u, p = stats.mannwhitneyu(a, b, method=method)
    return {"a": a, "b": b, "u": u, "p": p, "median": numpy.median(a), "interval": interval(a)}


small = [(2, 2), (3, 3), (4, 4), (3, 5), (5, 5), (6, 6), (9, 4), (2, 12), (8, 7)]
large = [(21, 20), (30, 30), (5, 90), (70, 12)]
cases = [(*size, w, w * k // 4) for size in small + large for w in (4, 9, 1000) for k in (-1, 0, 3)]
cases += [(*size, 10**6, k * 10**5) for size in [(10, 10), (20, 20), (40, 3)] for k in (-3, 0, 10)]
counts = [*range(6, 131), 1000, 4999, 50000, 100000, 262144]
lines = ",\n".join(json.dumps(test(*case), separators=(",", ":")) for case in cases)
ranks = json.dumps([[n, interval(numpy.arange(n))[0]] for n in counts], separators=(",", ":"))
print(f'{{"tests": [\n{lines}],\n"lowest_ranks": {ranks}}}')
