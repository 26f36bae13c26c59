"""One factor of many levels, beside pyfixest: time, peak memory and the size of the saved file.

Run: python tests/benchmarks/large_factor.py [the Python that has pyfixest, if not this one]

Both fit y on x1, x2 and g, with ten rows for each level, and make the table of coefficients. Ours has a row for each
level, with its standard error, and pyfixest's has only the two slopes.
"""

import json
import subprocess
import sys

from harness import Row, print_table

LEVELS = (6_000, 19_000, 100_000)
# Our directive, and pyfixest's `vcov`. The 50 periods cross the levels.
ERRORS = {
    "classical": ("", "iid"),
    "HC1": (" | robust(HC1)", "HC1"),
    "clustered by g": (" | robust(cluster=g)", {"CRV1": "g"}),
    "clustered by period": (" | robust(cluster=period)", {"CRV1": "period"}),
}
# Each size has a process of its own, for its peak memory.
JOB = """
import json, os, resource, sys, tempfile, time, warnings
import numpy as np, pandas as pd

warnings.simplefilter("ignore")
who, levels, errors = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
if who == "ours":
    import regsel_formula as rs
    fit = lambda data, own: rs.fit("y ~ x1 + x2 + C(g)" + own[0], data)
    slope = lambda model: model.coef_table.loc["x1", ["estimate", "se"]].tolist()
else:
    try:
        import pyfixest as pf
    except ImportError:
        sys.exit(3)
    # It would otherwise drop the levels of one row, and not count nested levels among the coefficients.
    alike = {"fixef_rm": "none", "ssc": pf.ssc(k_fixef="full")}
    fit = lambda data, own: pf.feols("y ~ x1 + x2 | g", data, vcov=own[1], **alike)
    slope = lambda model: model.tidy().loc["x1", ["Estimate", "Std. Error"]].tolist()


def table(levels):
    rng, n = np.random.default_rng(0), 10 * levels
    g, effects = rng.permutation(n) % levels, rng.normal(size=levels)
    x1, x2, noise = rng.normal(size=(3, n))
    columns = {"x1": x1 + effects[g], "x2": x2, "g": g, "period": rng.integers(50, size=n)}
    return pd.DataFrame(columns | {"y": x1 + effects[g] + noise * (1 + x2**2) ** 0.5})


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


for own in errors.values():
    slope(fit(table(100), own))
data, found = table(levels), {"seconds": {}, "slope": {}, "file": {}}
for name, own in errors.items():
    times = []
    for _ in range(5):
        data["g"] += levels  # new labels, so that nothing is remembered from the last fit
        start = time.perf_counter()
        found["slope"][name] = slope(fit(data, own))
        times.append(time.perf_counter() - start)
    found["seconds"][name] = min(times)
found["peak"] = peak()
with tempfile.TemporaryDirectory() as folder:
    for name in ("classical", "clustered by period") if who == "ours" else ():
        model, start = fit(data, errors[name]), time.perf_counter()
        model.save(path := os.path.join(folder, "model.json"))
        found["file"][name] = os.path.getsize(path), time.perf_counter() - start
print(json.dumps(found))
"""


def measure(python, who, levels):
    """None if that package is not installed."""
    done = subprocess.run(
        [python, "-c", JOB, who, str(levels), json.dumps(ERRORS)], capture_output=True, text=True
    )
    if done.returncode not in (0, 3):
        raise RuntimeError(done.stderr)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def main(peer):
    rows, sizes = [], []
    for levels in LEVELS:
        ours, theirs = measure(sys.executable, "ours", levels), measure(peer, "pyfixest", levels)
        for name in ERRORS:
            row = Row(f"{levels:,} levels, {name}", ours["seconds"][name], "pyfixest", target=2)
            if theirs:
                gap = max(
                    abs(a / b - 1) for a, b in zip(ours["slope"][name], theirs["slope"][name], strict=True)
                )
                row.theirs, row.note = theirs["seconds"][name], f"the slope and its se agree to {gap:.0e}"
            rows.append(row)
        files = (f"{size / 1e6:.1f} MB in {seconds:.2f} s" for size, seconds in ours["file"].values())
        peaks = (f"{own['peak'] / 1e6:.0f} MB" if own else "not installed" for own in (ours, theirs))
        sizes.append(f"| {levels:,} | {' | '.join([*peaks, *files])} |")
    print_table(rows)
    print("\n| levels | peak memory | pyfixest's | saved file | clustered by period |\n|--:|--:|--:|--:|--:|")
    print("\n".join(sizes))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else sys.executable)
