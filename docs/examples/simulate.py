"""Writes creatinine.csv, creatinine_new.csv and readmission.csv. The patients are simulated, so the truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd


def patients(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """F is 1 for women, BP is 1 for high blood pressure. Site, sodium, height and coffee have no effect."""
    d = pd.DataFrame(
        {
            "F": rng.integers(2, size=n),
            "BP": rng.integers(2, size=n),
            "BMI": rng.normal(26, 4, n).round(1),
            "age": rng.integers(20, 81, n),
            "site": rng.choice(["north", "south", "west"], n),
            "sodium": rng.normal(140, 2.5, n).round(),
            "height": rng.normal(170, 9, n).round(),
            "coffee": rng.poisson(2, n),
        }
    )
    mean = 0.6 - 0.16 * d.F + 0.01 * d.BMI + d.BP * (0.02 * d.BMI - 0.35) + 0.0001 * (d.age - 40) ** 2
    return d.assign(PCr=(mean + rng.normal(0, 0.1, n)).round(3))


def discharges(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Whether a patient came back within 30 days. Sex, ward, sodium and BMI have no effect."""
    d = pd.DataFrame(
        {
            "age": rng.integers(30, 91, n),
            "sex": rng.choice(["female", "male"], n),
            "ward": rng.choice(["cardiac", "general", "renal"], n),
            "days": 1 + rng.poisson(4, n),
            "earlier": rng.poisson(0.8, n),
            "alone": rng.choice(["no", "yes"], n, p=[0.65, 0.35]),
            "sodium": rng.normal(140, 3, n).round(),
            "BMI": rng.normal(27, 4, n).round(1),
        }
    )
    log_odds = -2.9 + 0.2 * d.days + 0.6 * d.earlier + (d.alone == "yes") * (0.6 + 0.05 * (d.age - 60))
    return d.assign(back=np.where(rng.random(n) < 1 / (1 + np.exp(-log_odds)), "yes", "no"))


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    patients(300, rng).to_csv(Path(__file__).with_name("creatinine.csv"), index=False)
    patients(100, rng).to_csv(Path(__file__).with_name("creatinine_new.csv"), index=False)
    discharges(800, rng).to_csv(Path(__file__).with_name("readmission.csv"), index=False)
