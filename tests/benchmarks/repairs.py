"""Each repair on the table that needs it: the fair table, and the coverage of its leave-one-out intervals.

Run as ``python -m tests.benchmarks.repairs [METHOD]``.
"""

import os
import sys
from pathlib import Path

import pandas as pd

import bayesgp as bg

QUIET = {"cores": 1, "progressbar": False}
ROBUST, VARYING = {"likelihood": "student-t"}, {"noise": "varying"}
CASES = {
    "outliers/neal.csv": {"student-t": ROBUST, "varying": VARYING},
    "series/mcycle.csv": {"student-t": ROBUST, "varying": VARYING},
    "uci/yacht.csv": {"log": {"transform": "log"}, "box-cox": {"transform": "box-cox"}, "varying": VARYING},
}


def main(method="map"):
    for name, repairs in CASES.items():
        table = pd.read_csv(Path(os.environ["BAYESGP_TEST_DATA"], name))
        table = table[:100] if "neal" in name else table.sample(min(len(table), 150), random_state=0)
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
        models = {key: bg.gp_model(X, y, **options) for key, options in ({"plain": {}} | repairs).items()}
        fits = {key: bg.fit(model, method, seed=0, **QUIET) for key, model in models.items()}
        found = bg.compare(fits, **QUIET)[["elpd", "elpd_diff", "dse"]]
        for prob in (0.5, 0.9):
            inside = {
                key: abs(bg.loo_predict(fit, **QUIET)["pit"] - 0.5) <= prob / 2 for key, fit in fits.items()
            }
            found[f"{prob:.0%} cover"] = pd.Series({key: float(each.mean()) for key, each in inside.items()})
        print(f"\n{name}, {len(y)} rows\n{found.round(2)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
