"""Forecasts against statsmodels' exponential smoothing: Mauna Loa's CO2, and the series that it ships."""

import argparse
import os
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

import bayesgp as bg
from bayesgp import kernels as k
from tests.benchmarks.tables import collect

QUIET = {"seed": 0, "cores": 1, "progressbar": False}
#: The first year of each forecast of CO2.
ORIGINS = (1981, 1991, 2001, 2011, 2021)
#: Rasmussen & Williams, section 5.4.3, with every parameter learned, the period too.
BOOK = k.SE() + k.SE() * k.Periodic() + k.RationalQuadratic() + k.SE()
#: Data set, column, rows a year, and horizon. Each is forecast over each of its last three horizons.
OTHERS = {
    "equipment": ("elec_equip", 0, 12, 24),
    "sea": ("elnino", None, 12, 24),
    "sunspots": ("sunspots", 1, 1, 11),
    "nile": ("nile", 1, 1, 10),
    "gdp": ("macrodata", 2, 4, 12),
    "unemployment": ("macrodata", 10, 4, 12),
    "inflation": ("interest_inflation", 2, 4, 8),
}


def series(name, origin):
    """Return the dates and values up to the end of the forecast, the rows a year, and the horizon."""
    if name == "co2":
        path = Path(os.environ["BAYESGP_TEST_DATA"], "series", "mauna_loa_co2.csv")
        table = pd.read_csv(path, parse_dates=["date"]).query("date.dt.year < @origin + 5")
        return table[["date"]], table["co2"].to_numpy(), 12, 60
    module, column, yearly, horizon = OTHERS[name]
    table = import_module(f"statsmodels.datasets.{module}").load_pandas().data
    y = (table.iloc[-30:, 1:] if column is None else table.iloc[:, column]).to_numpy(float).ravel()
    y = y[: len(y) - origin * horizon]
    dates = pd.date_range("1700-01-01", periods=len(y), freq=f"{12 // yearly}MS")
    return pd.DataFrame({"date": dates}), y, yearly, horizon


def measure(name, origin, model):
    X, y, yearly, h = series(name, origin)
    began, period = time.process_time(), np.nan
    if model == "ets":
        season = {"seasonal": "add", "seasonal_periods": yearly} if yearly > 1 else {}
        fit = ETSModel(pd.Series(y[:-h]), trend="add", **season).fit(disp=False)
        band = fit.get_prediction(len(y) - h, len(y) - 1).summary_frame(alpha=0.1).to_numpy().T
    else:
        if model == "auto":
            fit = bg.auto(X[:-h], y[:-h], **QUIET)
            period = float(fit.table["call"].str.extract(r"period=([\d.]+)").iloc[0, 0])
        else:
            fit = bg.fit(bg.gp_model(X[:-h], y[:-h], kernel=BOOK), "map", starts=1, **QUIET)
            period = fit.idata.posterior["periodic_period"].item()
        band = fit.predict(X[-h:])[["mean", "lower", "upper"]].to_dataarray().values
    return {
        "name": name,
        "origin": origin,
        "model": model,
        "period": period,
        "mse": np.mean((y[-h:] - band[0]) ** 2),
        "coverage": np.mean((band[1] <= y[-h:]) & (y[-h:] <= band[2])),
        "seconds": time.process_time() - began,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["co2", "others"])
    parser.add_argument("--log", help="a file in which finished cases are kept")
    arguments = parser.parse_args()
    if co2 := arguments.which == "co2":
        cases = [("co2", origin, model) for origin in ORIGINS for model in ("ets", "auto", "book")]
    else:
        cases = [(name, origin, model) for name in OTHERS for origin in range(3) for model in ("ets", "auto")]
    results = collect(measure, cases, arguments.log)
    for keys in (["origin", "model"], ["model"]) if co2 else (["name", "model"],):
        table = results.groupby(keys)[["period", "mse", "coverage", "seconds"]].mean()
        print(table.assign(mse=table["mse"] ** 0.5).rename(columns={"mse": "rmse"}).round(4), end="\n\n")
