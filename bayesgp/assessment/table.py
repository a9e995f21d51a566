"""`Comparison`: the table of `compare`, which shows itself as a few columns and a verdict."""

import textwrap
from typing import Any

import pandas as pd

from bayesgp._text import listing
from bayesgp.assessment.verdict import CLEAR
from bayesgp.fits.summary import page

_SHOWN = {
    "elpd": "{:.1f}",
    "elpd_diff": "{:.1f}",
    "dse": "{:.1f}",
    "p_worse": "{:.2f}",
    "optimism": "{:.1f}",
    "rmse": "{:.4g}",
    "r2": "{:.2f}",
    "coverage": "{:.2f}",
}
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
        lines = (textwrap.fill(sentence, 100) for sentence in sentences(self))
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
        for name in shown.columns.intersection(list(_SHOWN)):
            shown[name] = shown[name].map(_SHOWN[name].format, na_action="ignore").fillna("")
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
    words = standing(table)
    said = [f"Use {listing(table.index[table['recommended']])}."]
    for word, text in {"tie": "Tied with it", "worse": "Clearly worse", "better": "Clearly better"}.items():
        if (words == word).any():
            said.append(f"{text}: {listing(table.index[words == word])}.")
    return said
