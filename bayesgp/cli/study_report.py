"""What a study leaves in its folder: the table of fits, the pictures, and a one-page report."""

import base64
from collections.abc import Mapping
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesgp._text import counted, spreadsheet_safe
from bayesgp.plots.canvas import save
from bayesgp.plots.study import critical_difference, relative_error
from bayesgp.study import store
from bayesgp.study.ranking import METRICS, Ranking, overfitting, rank
from bayesgp.study.results import as_table

#: All that a study may write in its folder.
FILES = (store.FILE, "results.csv", "report.html", "relative_mse.png", *(f"ranks_{m}.png" for m in METRICS))
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62em; margin: 2em auto;
  padding: 0 1em }
table { border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #ddd; vertical-align: top }
tbody th, .text th, .text td { text-align: left }
img { width: 45em; max-width: 100%; display: block; margin: 1em 0 }
"""


def write(results: xr.Dataset, folder: Path, extra: Mapping[str, pd.DataFrame]) -> str:
    """Write the files, and return a summary for the terminal. `extra` are tables to lead the report with."""
    fits = as_table(results)
    spreadsheet_safe(fits).to_csv(folder / "results.csv", index=False)
    rankings, flags = {metric: rank(results, metric) for metric in ("mse", "nlpd")}, []
    # An average of structures has no evidence to rank.
    single = results.sel(
        strategy=~(results["nle"].isnull() & (results["status"] == "ok")).any(["dataset", "replication"])
    )
    if single.sizes["strategy"]:
        rankings["nle"] = rank(single, "nle")
        flags = [
            f"A sign of over-fitting in model selection: {r}" for r in overfitting(single)["reason"] if r
        ]
    notes = [*flags, *_trouble(fits)]
    error = rankings["mse"]

    parts = ["<h1>Study report</h1>", *map(_paragraph, [_headline(results, error), *notes])]
    for title, table in extra.items():
        parts += [f"<h2>{escape(title)}</h2>", _table(table, "text")] if len(table) else []
    for metric, ranking in rankings.items():
        title = METRICS[metric]
        parts += [f"<h2>{title[0].upper()}{title[1:]}</h2>", _paragraph(ranking._verdict())]
        if not np.isnan(ranking.pvalue):
            parts.append(_image(critical_difference(ranking), folder / f"ranks_{metric}.png"))
        if metric == "mse":
            parts.append(_image(relative_error(ranking), folder / "relative_mse.png"))
        parts += [_paragraph("Mean ± standard deviation over the splits:"), _table(_means(results, ranking))]
    overall = fits.groupby("strategy", sort=False).agg(
        **{"coverage of 90% intervals": ("coverage", "mean"), "mean seconds": ("seconds", "mean")}
    )
    parts += ["<h2>Coverage and time</h2>", _table(overall.map("{:.2f}".format))]
    sizes = pd.DataFrame({name: results[name].to_series() for name in ("train_rows", "test_rows", "inputs")})
    parts += ["<h2>Data sets</h2>", _table(sizes.assign(replications=error.replications))]
    for column, title in (("error", "Failed fits"), ("warning", "Warnings")):
        if (fits[column] != "").any():
            groups = fits[fits[column] != ""].groupby(["dataset", "strategy"], sort=False)[column]
            parts += [f"<h2>{title}</h2>", _table(groups.agg(fits="size", first="first"), "text")]
    head = f'<meta charset="utf-8"><title>Study report</title><style>{_STYLE}</style>'
    page = f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n' + "\n".join(parts)
    (folder / "report.html").write_text(f"{page}\n</body></html>\n", encoding="utf-8")

    means = error.means.to_string(float_format="{:.4g}".format, na_rep="failed", index_names=False)
    shown = [repr(ranking) for metric, ranking in rankings.items() if metric != "nlpd"]
    return "\n\n".join([f"Mean test MSE\n{means}", *shown, *notes])


def _headline(results: xr.Dataset, error: Ranking) -> str:
    least, most = error.replications.min(), error.replications.max()
    splits = counted(most, "random split") if least == most else f"{least} to {most} random splits"
    best, *others = error.average.index
    tied = [name for name in others if name not in error.worse_than(best)]
    ties = f" It is not shown to beat {', '.join(tied)}." if tied else ""
    return (
        f"Best average rank by test MSE: {best}.{ties} All were fitted on the same {splits} of "
        f"{counted(len(error.ranks), 'data set')} (seed {results.attrs['seed']}, bayesgp "
        f"{results.attrs['bayesgp']}). Lower is better; a diagram's bar joins strategies that do not "
        "differ significantly."
    )


def _trouble(fits: pd.DataFrame) -> list[str]:
    failed, warned = (int((fits[column] != "").sum()) for column in ("error", "warning"))
    notes = {
        f"{failed:,} of {counted(len(fits), 'fit')} failed. On a data set where a strategy failed, it ranks "
        "below all that failed less often. The report lists the errors.": failed,
        f"{warned:,} of {counted(len(fits), 'fit')} gave a warning. The report lists them.": warned,
    }
    return [note for note, count in notes.items() if count]


def _means(results: xr.Dataset, ranking: Ranking) -> pd.DataFrame:
    """Splits share rows, so their spread over √n would not be a standard error."""
    spread = results[ranking.metric].to_series().groupby(["dataset", "strategy"]).std().unstack()
    spread = spread.reindex_like(ranking.means).map(lambda sd: "" if np.isnan(sd) else f" ± {_number(sd, 2)}")
    cells = (ranking.means.map(_number) + spread).mask(
        ranking.failures > 0, ranking.failures.map("{} failed".format)
    )
    average = ranking.average.map("{:.2f}".format).to_frame().T
    return pd.concat([cells, average])[ranking.average.index].rename_axis(index=None, columns=None)


def _number(value: float, digits: int = 4) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(table: pd.DataFrame, kind: str = "numbers") -> str:
    return table.to_html(border=0, classes=kind, escape=True, index_names=False)


def _image(ax: Axes, path: Path) -> str:
    """Save a picture and embed it too, so that the report can be sent alone."""
    save(ax, path)
    data = base64.b64encode(path.read_bytes()).decode()
    return f'<img alt="{escape(ax.get_title())}" src="data:image/png;base64,{data}">'
