"""How long each limit's refusal takes, under caps on memory and time: python tests/benchmarks/limits.py"""

import resource
import time

import numpy as np
import pandas as pd
from harness import Row, print_table

import regsel_formula as rs

SPARE_BYTES, MOST_SECONDS = 300 * 2**20, 30


def names(count, prefix="x"):
    return [f"{prefix}{i}" for i in range(count)]


def cases():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(50, 20_002)), columns=["y", *names(20_001)])
    tall = pd.DataFrame(rng.integers(300, size=(100_000, 3)), columns=list("yab")).assign(row=range(100_000))
    yield "ten million characters", "y ~ " + "x+" * 5_000_000, wide
    yield "brackets 90,000 deep", "y ~ " + "(" * 90_000 + "x0" + ")" * 90_000, wide
    yield "90,000 signs in a row", "y ~ I(" + "-" * 90_000 + "x0)", wide
    yield "a power of a billion", "y ~ x0^1000000000", wide
    yield "100 variables crossed", "y ~ " + "*".join(names(100)), wide
    yield "20,001 terms written out", "y ~ " + "+".join(names(20_001)), wide
    yield "20,001 columns in .", "y ~ .", wide
    yield ".^8 of 20,001 columns", "y ~ .^8", wide
    yield ".:. of 5,000 columns", "y ~ .:.", wide.iloc[:, :5001]
    yield "quad(.) of 250 columns", "y ~ quad(.)", wide.iloc[:, :251]
    yield "eight powers of 20 multiplied", "y ~ " + ":".join(f"{x}^20" for x in names(8)), wide
    yield "a crossing written 10,000 times", "y ~ " + "+".join([".^2"] * 10_000), wide.iloc[:, :151]
    yield "two factors of 300 levels crossed", "y ~ C(a)*C(b)", tall
    yield "a Poisson model of 100,000 levels", "y ~ C(row) | family(poisson)", tall


def refusal_time(formula, data):
    start = time.perf_counter()
    try:
        rs.fit(formula, data)
    except rs.RegselError:
        return time.perf_counter() - start
    raise AssertionError(f"accepted: {formula[:50]}")


if __name__ == "__main__":
    jobs = list(cases())
    rs.fit("y ~ C(a)", jobs[-1][2][:100])  # imports are not what is timed
    with open("/proc/self/statm") as sizes:
        in_use = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS,) * 2)
    print_table(Row(job, refusal_time(formula, data)) for job, formula, data in jobs)
