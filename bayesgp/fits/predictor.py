"""`Predictor`: what a fit and a stack of fits can both do."""

import os
from abc import ABC, abstractmethod
from typing import Any, Self

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

from bayesgp._checks import check_choice, check_count, check_fraction
from bayesgp._parallel.run import as_seed
from bayesgp._types import Array
from bayesgp.fits.classes import probability_summaries
from bayesgp.fits.covariance import function_covariance
from bayesgp.fits.ensemble import Ensemble
from bayesgp.fits.predictive import Predictive, covered
from bayesgp.model.assembly import number_or_per_row
from bayesgp.model.numeric.process import Process
from bayesgp.solvers.contrasts import no_single_function

SUMMARIES = ("mean", "sd", "lower", "upper", "median")


class Predictor(ABC):
    """The predictions of a weighted mixture of GPs."""

    @property
    @abstractmethod
    def ensemble(self) -> Ensemble:
        """The mixture that predicts."""

    @property
    def terms(self) -> list[str]:
        """The mean and the kernel's terms, such as "group(subject)*matern(week)". They add up to f."""
        return list(self.ensemble.terms.values())

    def predict(
        self,
        X: Any,
        noise: Any = True,
        *,
        prob: float = 0.9,
        term: str | None = None,
        above: Any = None,
        cov: bool = False,
        exclude: Any = None,
    ) -> xr.Dataset:
        """Predict at new inputs, in y's own units. For two classes, ``mean`` is the event's probability.

        Parameters
        ----------
        X : array_like or table
            Columns are matched by name if it has names, else by position.
        noise : bool, float or array_like, default True
            True predicts a new observation. False predicts the function alone: under a transform the median
            of y, and for classes and counts the probability or expected count. Numbers are the Gaussian
            noise's standard deviation at the new rows, which a model with a noise per row needs.
        prob : float, default 0.9
            The probability between ``lower`` and ``upper``, with equal tails.
        term : str, optional
            One of `terms`, to predict alone: without noise, and before any link or transform is undone.
            The prefix of its hyperparameters will do, such as "periodic".
        above : float, array_like or label, optional
            A threshold, one or per row; for an ordinal y of words, one of them.
            Adds ``p_above``, the probability that what is predicted exceeds it:
            a new y, or with ``noise=False`` the function.
        cov : bool, default False
            Adds ``cov``, along ``row`` and ``row2``: the covariance of the function, as ``noise=False``
            predicts it, whatever `noise` is. Up to 10,000 rows.
        exclude : column label or list of them, optional
            Leave out the terms of the `kernels.Group` on this column, which `X` then need not have. That
            predicts a typical level, whose own terms are zero. For a new level, give a new label instead.

        Returns
        -------
        xarray.Dataset
            ``mean``, ``sd``, ``lower``, ``upper`` and ``median`` of the mixture over draws, along ``row``.
            Under an exponential link, ``mean`` and ``sd`` leave out a tail that no data inform. The attribute
            ``outside`` holds the positions in `X` of rows far from the data: beyond an input's range by over
            a quarter of it, in a hole, or off a correlation between inputs. No check vouches for those.
            Ordinal and categorical fits add ``probability``, along ``row`` and ``class``. In a
            categorical fit the other variables run along both too, with each class as the event in turn.
        """
        check_fraction("prob", prob)
        ensemble, X = self.ensemble.excluding(X, exclude)
        labels, chunks, term = ensemble.rows(X).labels, [], ensemble.find_term(term)
        if ensemble.components[0].process.likelihood.nominal:
            if term is not None or above is not None or cov:
                no_single_function()
            return _predict_classes(ensemble, X, noise, prob)
        joint = {"cov": (("row", "row2"), function_covariance(ensemble, X, term))} if cov else {}
        if above is not None:
            above = _threshold(ensemble.components[0].process, above) if noise is True and not term else above
            above = np.broadcast_to(number_or_per_row(above, "above", X, labels), len(labels))
        for rows, each in ensemble.predictives(X, noise, term):
            chunks.append(summarize(each, prob) + ([] if above is None else [each.above(above[rows])]))
        values = zip((*SUMMARIES, "p_above"), np.hstack(chunks), strict=False)
        variables = {name: ("row", row) for name, row in values} | joint
        # A variable or a coordinate would add a column to every caller's to_dataframe().
        attrs = {"prob": prob, "outside": np.flatnonzero(ensemble.outside(X))}
        found = xr.Dataset(
            variables, dict.fromkeys(("row", "row2")[: 1 + cov], row_coordinate(labels)), attrs
        )
        process = ensemble.components[0].process
        if process.likelihood.multiclass and term is None:
            classes = process.data.classes
            chances = np.vstack([each.probabilities(len(classes)) for _, each in ensemble.predictives(X)])
            found["probability"] = by_class(chances, classes)
        return found

    def score(
        self, X: Any, y: Any, noise: Any = True, *, prob: float = 0.9, censored: Any = None
    ) -> dict[str, float]:
        """Score the predictions on held-out rows.

        Parameters
        ----------
        X, noise, prob
            As for `predict`.
        y : array_like of shape (rows,)
        censored : array_like of shape (rows,) or False, optional
            Which y are bounds, as for `gp_model`. Such a row counts with its probability in ``nlpd``, and
            with the chance that it is inside the interval in ``coverage``. ``mse`` is then NaN.

        Returns
        -------
        dict
            ``mse`` and ``nlpd`` (negative log predictive density), both per row, and ``coverage``, the
            share of rows inside the central interval of probability `prob`. For classes, the first two are
            the Brier score and the log loss.
        """
        check_fraction("prob", prob)
        sides = self.ensemble.read_sides(X, censored)
        error, log_density, below, upto = self.ensemble.held_out(X, y, noise, sides)
        return {
            "mse": float(np.mean(error**2)),
            "nlpd": -float(log_density.mean()),
            "coverage": float(covered(below, upto, prob, sides).mean()),
        }

    def sample_functions(
        self,
        X: Any,
        noise: Any = False,
        *,
        draws: int = 100,
        seed: int | None = None,
        term: str | None = None,
        exclude: Any = None,
    ) -> xr.DataArray:
        """Draw whole functions from the posterior, jointly over the rows of `X`.

        Parameters
        ----------
        X : array_like or table
            Up to 10,000 rows.
        noise : bool, float or array_like, default False
            As for `predict`. True draws new y, as for the total or the maximum of several rows.
        draws : int, default 100
        seed : int, optional
        term, exclude : optional
            As for `predict`.

        Returns
        -------
        xarray.DataArray
            With the dimensions ``draw`` and ``row``.
        """
        check_count("draws", draws)
        if term is not None and np.any(noise):
            raise ValueError("A term has no noise. Leave out term= or noise=.")
        ensemble, X = self.ensemble.excluding(X, exclude)
        rng = np.random.default_rng(as_seed(seed))
        values = ensemble.functions(X, draws, rng, ensemble.find_term(term), noise)
        coords = {"row": row_coordinate(ensemble.rows(X).labels)}
        return xr.DataArray(values, dims=("draw", "row"), coords=coords, name="y" if np.any(noise) else "f")

    def coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the slopes of ``gp_model(linear=)`` or ``mean="linear"``, with intervals as `contrast`'s.

        Parameters
        ----------
        prob : float, default 0.9
            The probability between ``lower`` and ``upper``, with equal tails.

        Returns
        -------
        pandas.DataFrame
            ``mean``, ``sd``, ``lower``, ``upper`` and ``p_positive``: the change per unit of each input, per
            day of a date, or from a category's first level. It is in y's units or, under a link, on that
            scale, as in a GLM; the table's heading says which. Where there is no such scale, because a
            power is learned or a stack's members differ, it is the change in the expected y, averaged over
            the training rows. Under ``mean="linear"`` the kernel has a further share, which `contrast` adds.
        """
        from bayesgp.explain.coefficients import coefficients

        return coefficients(self, prob)

    def update(self, X: Any, y: Any, *, noise: Any = None, censored: Any = None) -> Self:
        """Return a new fit that has also seen these rows, without a new search.

        A point fit keeps its hyperparameters, and a stack its weights. Draws are reweighted to the posterior
        of all rows, and made again only if too few of them suit the new rows. The priors stay as they were.
        To search again on all rows, fit the result's ``model``.

        Parameters
        ----------
        X : array_like or table
            As for `predict`. A `kernels.Group` may have new labels.
        y : array_like of shape (rows,)
        noise : float or array_like, optional
            The new rows' standard deviations, for a model with a known noise per row.
        censored : array_like of shape (rows,) or False, optional
            As for `score`.

        Returns
        -------
        Fit or Stack
        """
        return self._updated(X, y, noise, censored)

    @abstractmethod
    def _updated(self, X: Any, y: Any, noise: Any, censored: Any) -> Any: ...

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it, with its training data, to one netCDF file for `load` and ``az.from_netcdf``.

        The file holds no code. If saving fails, a file that was at `path` stays whole.
        """
        from bayesgp.storage.files import save

        save(self, path)

    def __getstate__(self) -> bytes:
        # A PyMC model holds local functions, which only cloudpickle takes.
        return cloudpickle.dumps({name: value for name, value in vars(self).items() if name != "ensemble"})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


def _threshold(process: Process, above: Any) -> Any:
    """Return the code of an ordinal y's word. A number would count the words that happen to occur."""
    classes, codes = process.data.classes, process.likelihood.codes
    if process.likelihood.ordered and (
        isinstance(above, str) or pd.to_numeric(classes, "coerce").tolist() != list(codes)
    ):
        check_choice("class in above", above, classes)
        return codes[classes.index(above)]
    return above


def _predict_classes(ensemble: Ensemble, X: Any, noise: Any, prob: float) -> xr.Dataset:
    """Predict each of some unordered classes as the event of two is predicted."""
    bare = isinstance(noise, bool | np.bool_) and not noise
    values = np.hstack([summarize(each, prob) for _, each in ensemble.predictives(X, bare or noise)])
    if bare:
        values[1:] = probability_summaries(ensemble, X, prob)
    classes = ensemble.components[0].process.data.classes
    return xr.Dataset(
        {name: by_class(each, classes) for name, each in zip(SUMMARIES, values, strict=True)}
        | {"probability": by_class(values[0].copy(), classes)},
        {"row": row_coordinate(ensemble.rows(X).labels)},
        {"prob": prob, "outside": np.flatnonzero(ensemble.outside(X))},
    )


def summarize(predictive: Predictive, prob: float) -> list[Any]:
    """Return the `SUMMARIES` of each row."""
    return [*predictive.moments(), *map(predictive.quantile, ((1 - prob) / 2, (1 + prob) / 2, 0.5))]


def by_class(values: Array, classes: tuple[Any, ...]) -> xr.DataArray:
    """Label an array by row and class."""
    return xr.DataArray(values, dims=("row", "class"), coords={"class": pd.Index(classes).to_numpy()})


def row_coordinate(labels: pd.Index) -> Any:
    """Return a table's row labels in a form that xarray takes."""
    return np.asarray(labels.map(str) if isinstance(labels, pd.MultiIndex) else labels)
