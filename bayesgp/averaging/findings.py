"""A stack's share of what is wrong with its members."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from bayesgp._findings import Finding
from bayesgp.averaging.stack import Fitted, Stack
from bayesgp.fits.fit import Fit

#: A fault in a member with less than this share of the largest weight hardly moves the mixture.
_HEAVY = 0.5
# These are faults of the table, whichever member finds them.
_OF_THE_DATA = ("remote-value", "copied-rows", "discrete-target")


def heavy_members(subject: Fitted, name: str = "") -> Iterator[tuple[str, Fit]]:
    """Yield the fits that carry weight, heaviest first."""
    if not isinstance(subject, Stack):
        yield name, subject
        return
    weights = subject.used.sort_values(ascending=False, kind="stable")
    for member in weights.index[weights >= _HEAVY * weights.max()]:
        yield from heavy_members(subject.fits[member], f"{name}: {member}" if name else str(member))


def heaviest(subject: Fitted) -> Fit:
    """Return the fit with the most weight."""
    return next(heavy_members(subject))[1]


def member_findings(subject: Fitted, *checks: Callable[[Fit], Iterable[Finding]]) -> list[Finding]:
    """Run checks of one fit on the members that carry weight. Each fault is told once, of the heaviest."""
    found: dict[str, list[Finding]] = {}
    for name, record in heavy_members(subject):
        own: dict[str, list[Finding]] = {}
        for finding in (finding for check in checks for finding in check(record)):
            prefix = f"In {name!r}: " if name and finding.code not in _OF_THE_DATA else ""
            own.setdefault(finding.code, []).append(replace(finding, message=prefix + finding.message))
        found |= {code: findings for code, findings in own.items() if code not in found}
    return [finding for findings in found.values() for finding in findings]
