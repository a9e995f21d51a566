"""A stack in one file: each member's groups and arrays under a prefix, and what made the weights."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayesgp._text import listing
from bayesgp.results.record import Record
from bayesgp.results.stacks.averaging import Structure, pose
from bayesgp.results.stacks.blend import Blend, Subject
from bayesgp.results.stacks.seasonal import averaging_by
from bayesgp.results.stacks.weighing import WEIGHINGS
from bayesgp.results.storage.codec import NotStorable, decode, encode
from bayesgp.results.storage.container import Contents, read
from bayesgp.results.storage.loading import explaining, restore
from bayesgp.results.storage.saving import contents_of

_SETTINGS = ("recipe", "method", "options", "seed", "weighing")


def packed(subject: Subject) -> Contents:
    """Return what is saved of a stack, or of one of its members."""
    if isinstance(subject, Record):
        return contents_of(subject, subject.idata)
    members = [packed(member) for member in subject.members.values()]
    groups = {f"member{i}_{key}": v for i, member in enumerate(members) for key, v in member.groups.items()}
    arrays = {f"member{i}_{key}": v for i, member in enumerate(members) for key, v in member.arrays.items()}
    names, procedure = list(subject.members), subject.procedure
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


def read_subject(path: str | os.PathLike[str], model: Any, gp: Any) -> Subject:
    """Do the work of `load`."""
    contents = read(path)
    with explaining(path):
        return _unpacked(contents, model, gp)


def _unpacked(contents: Contents, model: Any, gp: Any) -> Subject:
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
            members[name] = _unpacked(Contents(groups, description, arrays), models.get(name), gps.get(name))
        except ValueError as error:
            raise ValueError(
                f"in its member {name!r}, whose model goes in model={{{name!r}: ...}}, {error}"
            ) from error
    losses = stored["losses"] and pd.Series(stored["losses"], names, float)
    blend = Blend(members, pd.Series(stored["weights"], names, float), None, stored["compared"], losses)
    if settings := stored["averaging"]:
        if settings["weighing"] not in WEIGHINGS:
            raise ValueError(f"it is weighed by {settings['weighing']!r}, which this version does not have")
        structures = [Structure(*fields) for fields in settings["structures"]]
        problems = pose(blend.process.data, settings["recipe"], structures)[1]
        kind = averaging_by(settings["weighing"])
        blend.procedure = kind(structures, problems, *(settings[name] for name in _SETTINGS))
    return blend


def _under[T](prefix: str, entries: Mapping[str, T]) -> dict[str, T]:
    return {key.removeprefix(prefix): value for key, value in entries.items() if key.startswith(prefix)}
