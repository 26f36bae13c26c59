"""Timing beside a peer. Only ratios within one run mean anything."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import regsel_formula as rs

warnings.simplefilter("ignore", rs.RegselWarning)

# Timed processes get compiled modules, as after an ordinary install, whatever this environment has.
_bytecode = tempfile.TemporaryDirectory()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PYTHONPYCACHEPREFIX"] = _bytecode.name


def best_time(work, repeats=5, budget=10.0):
    """The shortest of several runs, in seconds. Stops repeating once `budget` seconds are spent."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run_r(code, frame=None, packages=(), **environment):
    """What R prints, with `frame` as `d`; None if R or a package is missing."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"if (!suppressMessages(require({name}, quietly=TRUE))) quit(status=3)" for name in packages]
        if frame is not None:
            frame.to_csv(Path(folder, "d.csv"), index=False)
            kinds = ['"factor"' if kind.kind not in "fiu" else '"numeric"' for kind in frame.dtypes]
            lines.append(f'd <- read.csv("d.csv", colClasses=c({", ".join(kinds)}))')
        Path(folder, "job.R").write_text("\n".join([*lines, code]))
        done = subprocess.run(
            ["Rscript", "job.R"], cwd=folder, capture_output=True, text=True, env=os.environ | environment
        )
    if done.returncode == 3:
        return None
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def r_timer(timed, repeats=5, budget=10.0):
    """R code that prints what `best_time` would return for `timed`."""
    return f"""
        times <- c()
        while (length(times) < {repeats} && sum(times) < {budget}) {{
            start <- Sys.time()
            {timed}
            times <- c(times, as.numeric(Sys.time() - start, units="secs"))
        }}
        cat("\\nseconds", min(times), "\\n")"""


def r_time(setup, timed, frame=None, packages=(), repeats=5, budget=10.0):
    """As `best_time`, for R code. Starting R and reading the data are not counted."""
    printed = run_r(setup + r_timer(timed, repeats, budget), frame, packages)
    return None if printed is None else float(printed.split()[-1])


@dataclass
class Row:
    """One job. `theirs` is None for a missing peer; `target` is the ratio to reach."""

    job: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    note: str = ""

    @property
    def ratio(self):
        return None if self.theirs is None else self.theirs / self.ours


def print_table(rows):
    """A Markdown table, ready for the docs."""
    print("| job | ours | peer | peer's | times faster | target | |\n|---|--:|---|--:|--:|--:|---|")
    for row in rows:
        if row.ratio is None:
            theirs, ratio, verdict = "", "", f"skipped: {row.peer} is not installed" if row.peer else ""
        else:
            theirs, ratio = _seconds(row.theirs), f"{row.ratio:,.{1 if row.ratio < 100 else 0}f}"
            verdict = "missed" if row.target and row.ratio < row.target else ""
        note = "; ".join(filter(None, [verdict, row.note]))
        print(
            f"| {row.job} | {_seconds(row.ours)} | {row.peer} | {theirs} | {ratio} | {row.target or ''} | {note} |"
        )
    sys.stdout.flush()


def _seconds(value):
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"
