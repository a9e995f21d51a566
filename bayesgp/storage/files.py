"""`save` and `load`. A stack's file has each member's groups and arrays under a prefix."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pymc as pm

from bayesgp._text import listing
from bayesgp.averaging.averaging import Averaging, pose
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.averaging.structures import Structure
from bayesgp.averaging.weighing import WEIGHINGS
from bayesgp.fits.fit import Fit
from bayesgp.storage.codec import NotStorable, decode, encode
from bayesgp.storage.container import Contents, read, write
from bayesgp.storage.loading import explaining, restore
from bayesgp.storage.saving import contents_of

_SETTINGS = ("recipe", "method", "options", "seed", "weighing")


def save(subject: Any, path: str | os.PathLike[str]) -> None:
    """Write a fit or a stack."""
    write(packed(subject), path)


def packed(subject: Fitted) -> Contents:
    """Return what is saved of a stack, or of one of its members."""
    if isinstance(subject, Fit):
        return contents_of(subject, subject.idata)
    members = [packed(member) for member in subject.fits.values()]
    groups = {f"member{i}_{key}": v for i, member in enumerate(members) for key, v in member.groups.items()}
    arrays = {f"member{i}_{key}": v for i, member in enumerate(members) for key, v in member.arrays.items()}
    names, procedure = list(subject.fits), subject.procedure
    entries = {
        "names": [name if isinstance(name, str | int) else str(name) for name in names],
        "weights": [subject.weights[name] for name in names],
        "losses": None if subject.losses is None else [subject.losses[name] for name in names],
        "compared": subject.compared,
        "averaging": None if procedure is None else _settings(procedure),
    }
    try:
        stack = encode(entries, "stack", arrays)
    except NotStorable as error:
        raise ValueError(
            f"This average was made with {error}, which a file cannot hold. Save its members, as in "
            "result.fits[name].save(path), or pickle it."
        ) from None
    return Contents(groups, {"stack": stack, "members": [m.description for m in members]}, arrays)


def _settings(procedure: Any) -> dict[str, Any]:
    return {name: getattr(procedure, name) for name in ("structures", *_SETTINGS)}


def load(
    path: str | os.PathLike[str], model: pm.Model | Mapping[str, Any] | None = None, *, gp: Any = None
) -> Any:
    """Read a fit, or a stack, that its ``save`` wrote.

    Parameters
    ----------
    path : str or path
    model : pymc.Model, optional
        The model that was fitted, built again on the same data. A file holds no code, so this is needed for
        a model of your own, and for a `gp_model` that has PyMC distributions or classes of your own in it,
        or that you have changed, as with ``pm.do`` or a ``pm.Potential``. For a stack, a mapping from
        the names of such members to their models; so too for `gp`.
    gp : pm.gp.Marginal, optional
        If `fit` was given it.

    Returns
    -------
    Fit or Stack

    Raises
    ------
    ValueError
        If the file is damaged, foreign or from a newer bayesgp, or if the model is missing or differs.
    """
    contents = read(path)
    with explaining(path):
        return _unpacked(contents, model, gp)


def _unpacked(contents: Contents, model: Any, gp: Any) -> Fitted:
    if "stack" not in contents.description:
        return restore(contents, model, gp)
    stored = decode(contents.description["stack"], contents.arrays)
    names, models, gps = stored["names"], {} if model is None else model, {} if gp is None else gp
    if not all(isinstance(given, Mapping) and set(given) <= set(names) for given in (models, gps)):
        raise ValueError(
            f"it is a stack of {listing(names, 10)}, so give model= and gp= by those names, as in "
            f"model={{{names[0]!r}: model}}."
        )
    members = {}
    for i, (name, description) in enumerate(zip(names, contents.description["members"], strict=True)):
        groups, arrays = _under(f"member{i}_", contents.groups), _under(f"member{i}_", contents.arrays)
        try:
            members[name] = _unpacked(
                Contents(groups, description, arrays, contents.version), models.get(name), gps.get(name)
            )
        except ValueError as error:
            raise ValueError(
                f"in its member {name!r}, whose model goes in model={{{name!r}: ...}}, {error}"
            ) from error
    losses = stored["losses"] and pd.Series(stored["losses"], names, float)
    mixture = Stack(members, pd.Series(stored["weights"], names, float), None, stored["compared"], losses)
    if settings := stored["averaging"]:
        if settings["weighing"] not in WEIGHINGS:
            raise ValueError(f"it is weighed by {settings['weighing']!r}, which this version does not have")
        structures = [Structure(*fields) for fields in settings["structures"]]
        data = longer.first_rows() if (longer := mixture.longer) else mixture.process.data
        problems = pose(data, settings["recipe"], structures)[1]
        procedure = Averaging(structures, problems, *(settings[name] for name in _SETTINGS))
        mixture.procedure = procedure.lengthened(longer) if longer else procedure
    return mixture


def _under[T](prefix: str, entries: Mapping[str, T]) -> dict[str, T]:
    return {key.removeprefix(prefix): value for key, value in entries.items() if key.startswith(prefix)}
