"""`Comparison`: the table of `compare`, which shows itself as a few columns and a verdict."""

import textwrap
from functools import partial
from typing import Any

import pandas as pd

from bayesgp._text import listing
from bayesgp.assessment.verdict import CLEAR
from bayesgp.fits.summary import page

_DECIMALS = {"elpd": 1, "elpd_diff": 1, "dse": 1, "p_worse": 2, "optimism": 1, "r2": 2, "coverage": 2}
_HIDDEN = ("se", "recommended", "weight", "estimator", "elpd_plugin", "nle", "nlp_loo", "mse_loo")
_READ = {"elpd", "elpd_diff", "dse", "p_worse", "recommended", "weight", "optimism", "estimator"}


class Comparison(pd.DataFrame):
    """The DataFrame that `compare` returns. A selection, copy or rounding of it is a plain DataFrame."""

    @property
    def verdict(self) -> str:
        """Which fit to use, which tie with it, and how much each over-fitted, in words."""
        return " ".join(sentences(self))

    def __repr__(self) -> str:
        if not has_verdict(self):
            return super().__repr__()
        lines = (textwrap.fill(sentence, 100, break_on_hyphens=False) for sentence in sentences(self))
        return "\n".join([self._brief().to_string(), "", *lines])

    def _repr_html_(self) -> Any:
        if not has_verdict(self):
            return super()._repr_html_()
        first, *others = sentences(self)
        return page(first, self._brief().to_html(border=0), others)

    def _brief(self) -> pd.DataFrame:
        """Round the main columns, and keep any that the user has added."""
        shown = self.drop(columns=list(_HIDDEN), errors="ignore").dropna(axis=1, how="all")
        shown["p_worse"] = self["p_worse"].mask(self["recommended"])
        formats: dict[str, Any] = {name: partial(_number, decimals=d) for name, d in _DECIMALS.items()}
        for name, written in (formats | {"rmse": "{:.4g}".format}).items():
            if name in shown:
                shown[name] = shown[name].map(written, na_action="ignore").fillna("")
        return shown.assign(verdict=standing(self))


def has_verdict(table: Any) -> bool:
    """Whether a table still holds what a verdict is read from."""
    return isinstance(table, pd.DataFrame) and set(table.columns) >= _READ and table["recommended"].sum() == 1


def standing(table: pd.DataFrame) -> pd.Series:
    """Return a word for each row, against the recommended fit."""
    p = table["p_worse"]
    cases = [(table["recommended"], "recommended"), (p.isna(), "unknown"), (p > CLEAR, "worse")]
    return pd.Series("tie", table.index).case_when([*cases, (p < 1 - CLEAR, "better")])


def sentences(table: pd.DataFrame) -> list[str]:
    """Put a table's verdict into words."""
    words, chosen = standing(table), table.index[table["recommended"]]
    # A baseline has no weight.
    rival, said = table["weight"].isna(), [f"Use {listing(chosen)}."]
    above = (words == "tie") & (table["elpd"] > table["elpd"][table["recommended"]].iloc[0])
    if (passed := above & ~rival).any():
        said[0] += f" It scores a little below {listing(table.index[passed])}, but is the safer choice."
    texts = {
        "Tied with it, as far as these rows can tell": (words == "tie") & ~rival,
        "Clearly worse": words == "worse",
        "It does not clearly beat the baseline": (words == "tie") & rival & ~above,
        "It scores below the baseline, though not clearly": above & rival,
        "Clearly better, so the GP needs another kernel or likelihood": (words == "better") & rival,
        "Clearly better, yet clearly worse than another fit": (words == "better") & ~rival,
        "Too few rows to judge": words == "unknown",
    }
    said += [f"{text}: {listing(table.index[own], len(table))}." for text, own in texts.items() if own.any()]
    if len(optimism := table["optimism"].dropna().clip(lower=0).sort_values(ascending=False)):
        each = ", ".join(f"{name!r} {_number(value, 0)}" for name, value in optimism.items())
        said.append(f"Over-fitting, as optimism in nats: {each}.")
    if (rough := table["estimator"].astype(str).str.contains("high k")).any():
        said.append(
            f"Probably scored too kindly, which refit=True mends: {listing(table.index[rough], len(table))}."
        )
    return said


def _number(value: float, decimals: int) -> str:
    # An over-fitted score can have a dozen digits.
    return f"{value:.{decimals}f}" if abs(value) < 1e5 else f"{value:.1e}"
