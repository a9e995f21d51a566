"""Mohammed & Cawley's (2017) claims set against a study, and the strategies that go past their paper."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from bayesgp.study.ranking import rank
from bayesgp.study.strategy import Strategy

BASELINE = "ML"


def claims(results: xr.Dataset) -> pd.DataFrame:
    """Set what a study of `seven_kernels` found beside each of the paper's claims."""
    evidence, error = rank(results, "nle"), rank(results, "mse")
    sets, wins = len(evidence.ranks), int((evidence.ranks["SEard"] == 1).sum())
    worse = error.worse_than("SEard")
    level = [name for name in error.average.index if name not in ("SEard", *worse)]
    place = int(error.average.rank(method="min")["SEard"])
    rows = {
        "SEard has the best evidence on most sets": (f"Best on {wins} of {sets}.", wins > sets / 2),
        "SEard is not clearly best on MSE": (
            f"Best on {(error.ranks['SEard'] == 1).sum()} of {sets}. Its average rank, "
            f"{error.average['SEard']:.2f}, takes place {place} of {len(error.average)}. "
            f"Not significantly worse than it: {', '.join(level) or 'none'}.",
            bool(level),
        ),
        "Only poly2 is significantly worse than SEard on MSE": (
            f"Significantly worse: {', '.join(worse) or 'none'}. poly2 trails by "
            f"{error.average['poly2'] - error.average['SEard']:.2f} ranks; the critical difference is "
            f"{error.critical_difference:.2f}.",
            worse == ["poly2"],
        ),
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["found", "agrees"]).rename_axis("claim")
    return table.assign(agrees=table["agrees"].map({True: "yes", False: "no"}))


def treatments() -> dict[str, Strategy]:
    """Return SE-ARD with its hyperparameters treated in each way, and the isotropic kernel for reference."""
    return {
        "ML, isotropic": Strategy(kernel="se", ard=False, method="ml"),
        BASELINE: Strategy(kernel="se", method="ml"),
        "LOO": Strategy(kernel="se", method="loo-nlp"),
        "MAP": Strategy(kernel="se", method="map"),
        # Enough for the mean and variance of a prediction, though not for the tails of the posterior.
        "NUTS": Strategy(kernel="se", method="nuts", options={"chains": 1, "draws": 200}),
    }


def against_baseline(studies: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """Tabulate each treatment's mean MSE over type-II ML's, and its NLPD less that, by size and data set."""
    parts = {}
    for size, results in studies.items():
        mse, nlpd = rank(results, "mse"), rank(results, "nlpd").means
        part = {
            "mse_ratio": mse.means.div(mse.means[BASELINE], axis=0).stack(),
            "nlpd_difference": nlpd.sub(nlpd[BASELINE], axis=0).stack(),
        }
        counts = {"train_rows": results["train_rows"].to_series(), "replications": mse.replications}
        parts[size] = pd.DataFrame(part).join(pd.DataFrame(counts), on="dataset")
    return pd.concat(parts, names=["size"]).reset_index()


def across_sets(table: pd.DataFrame) -> pd.DataFrame:
    """Reduce `against_baseline` to a geometric mean of the ratios and a median of the differences."""
    return table.groupby(["size", "strategy"], sort=False).agg(
        sets=("dataset", "size"),
        mse_ratio=("mse_ratio", lambda ratios: np.exp(np.log(ratios).mean(skipna=False))),
        better_on=("mse_ratio", lambda ratios: (ratios < 1).sum()),
        nlpd_difference=("nlpd_difference", lambda gaps: gaps.median(skipna=False)),
    )
